"""Turns any values into the 8 or 16 bits of an image, without wrapping."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hexrig.model.workload import Array

_PIECE_CELLS = 1 << 18  # the work is done in floats, which must not need several copies of a large array


@dataclass(frozen=True)
class Scale:
    """A mapping of values to pixels, in which `black` and `white` are the values at the two ends of the range."""

    black: float
    white: float
    dtype: type[np.uint8] | type[np.uint16]
    has_non_finite: bool = False

    @property
    def top(self) -> int:
        """The pixel value of white."""
        return int(np.iinfo(self.dtype).max)

    def __str__(self) -> str:
        if (self.black, self.white) == (0, self.top) and not self.has_non_finite:
            return ""
        extremes = "; NaN and -inf are black, +inf is white" if self.has_non_finite else ""
        return f"{self.black} to {self.white} becomes 0 to {self.top}{extremes}"

    def apply(self, values: Array) -> Array:
        """Turn values into pixels."""
        if (self.black, self.white) == (0, self.top) and values.dtype.kind in "iu":
            return values.astype(self.dtype, copy=False)
        pixels = np.empty(values.shape, self.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            for source, target in zip(_pieces(values), _pieces(pixels), strict=True):
                target[:] = np.nan_to_num(np.clip(self._levels(source) + 0.5, 0, self.top))
        return pixels

    def _levels(self, values: Array) -> Array:
        if values.dtype == np.float32 and (self.black, self.white) == (0, 1):
            return (values * np.float32(self.top)).astype(np.float64)  # single precision, as Halide rounds it
        if values.dtype.kind == "u" and (self.black, self.white, self.top) == (0, 256**values.itemsize - 1, 65535):
            return values >> (8 * values.itemsize - 16)  # as Halide truncates it
        if values.dtype.kind in "iu":
            # Exact even in 64 bits, where neighbouring values are one float.
            steps = values.astype(np.uint64) - np.uint64(int(self.black) % 2**64)
            return steps / float(self.white - self.black) * self.top
        size = max(abs(self.black), abs(self.white))  # so that no difference overflows
        low, high = self.black / size, self.white / size
        return (values.astype(np.float64) / size - low) / (high - low) * self.top


def choose_scale(values: Array, *, deep: bool) -> Scale:
    """Choose how values become pixels.

    Integers keep their values where they fit, and floats have white at 1; anything else is stretched.

    `deep` says whether the format has 16 bits.
    """
    dtype = np.uint16 if deep and values.itemsize > 1 else np.uint8
    if values.dtype.kind == "b":
        return Scale(0, 1, dtype)
    if values.dtype.kind in "iu":
        low, high = int(values.min()), int(values.max())
        if values.itemsize > 2 and low >= 0 and high <= 255:
            dtype = np.uint8  # in 16 bits they would all look black
        top = int(np.iinfo(dtype).max)
        if low >= 0 and high <= top:
            return Scale(0, top, dtype)
        full = int(np.iinfo(values.dtype).max)
        if values.dtype.kind == "u" and high >= full // 4:
            return Scale(0, full, dtype)  # what HalideTraceDump does, and bright enough to see
        return Scale(*_stretch(low, high), dtype)
    least, most, has_non_finite = np.inf, -np.inf, False
    with np.errstate(invalid="ignore"):
        for piece in _pieces(values):
            finite = piece[np.isfinite(piece)].astype(np.float64)
            least, most = float(finite.min(initial=least)), float(finite.max(initial=most))
            has_non_finite |= len(finite) < len(piece)
    black, white = (0, 1) if least >= 0 and most <= 1 else _stretch(least, most)
    return Scale(black, white, dtype, has_non_finite)


def _stretch(low: float, high: float) -> tuple[float, float]:
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def _pieces(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (flat[start : start + _PIECE_CELLS] for start in range(0, len(flat), _PIECE_CELLS))
