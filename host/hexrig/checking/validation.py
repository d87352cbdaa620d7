"""Compares outputs with what they should be."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hexrig.model.layouts import Region
from hexrig.model.results import Mismatch, Value
from hexrig.model.workload import Array, Tolerance
from hexrig_toolchain.errors import UsageError

# Small enough that the temporaries of a comparison never amount to another copy of the data.
_CHUNK_CELLS = 1 << 18
_SAMPLE_CELLS = 1 << 16
# By bits of the type: room for another order of summation, fused multiply-adds and Halide's fast exp and log.
_FLOAT_ROUNDING = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_SATURATED_SHARE = 0.99


def _sample(array: Array) -> Array:
    """Cells from all over the array. A fixed step could fall on one column."""
    if array.size <= _SAMPLE_CELLS:
        return np.asarray(array).reshape(-1)
    return np.asarray(array.flat[np.random.default_rng(0).integers(0, array.size, _SAMPLE_CELLS)])


def tolerance_for(asked: float | Tolerance | None, dtype: np.dtype[Any], expected: Array) -> Tolerance:
    if asked is not None:
        parts = (asked.absolute, asked.relative) if isinstance(asked, Tolerance) else (asked, 0.0)
        if not all(isinstance(part, int | float | np.number) and part >= 0 for part in parts):
            raise UsageError(f"A tolerance must be a number that is not negative, unlike {asked!r}.")
        return Tolerance(*map(float, parts))
    if dtype.kind in "biu":
        return Tolerance()
    # A value near zero may be the difference of typical ones, and inherits their error.
    magnitudes = np.abs(_sample(expected).astype(np.float64))
    magnitudes = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    relative = _FLOAT_ROUNDING[dtype.itemsize * 8]
    return Tolerance(relative / 10 * float(np.median(magnitudes)) if magnitudes.size else 0.0, relative)


def wrong_cells(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    wrong: Array = np.asarray(actual != expected)
    exact = tolerance == Tolerance() and actual.dtype.kind in "biu"
    if exact or not wrong.any():
        return wrong
    # A float64 would round the low bits of a 64-bit integer away.
    wide = np.longdouble if actual.dtype.kind in "iu" and actual.itemsize == 8 else np.float64
    close = np.isclose(
        actual.astype(wide), expected.astype(wide), tolerance.relative, tolerance.absolute, equal_nan=True
    )
    return np.asarray(wrong & ~close)


def _chunks(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    flags: Any = ["external_loop", "buffered"]
    yield from np.nditer(arrays, flags=flags, order="C", buffersize=_CHUNK_CELLS)


def compare(
    name: str, actual: Array, expected: Array, tolerance: Tolerance, region: Region, unwritten: Array | None = None
) -> Mismatch | None:
    """`unwritten` marks cells that are wrong whatever they hold."""
    never_written = np.broadcast_to(False if unwritten is None else unwritten, actual.shape)
    count, first, seen, largest = 0, 0, 0, 0.0
    for got, wanted, missing in _chunks(actual, expected, never_written):
        wrong = wrong_cells(got, wanted, tolerance)
        if unwritten is not None:
            wrong |= missing
        if not count:
            first = seen + int(wrong.argmax())
        count += int(np.count_nonzero(wrong))
        with np.errstate(invalid="ignore", over="ignore"):
            differences = np.abs(got[wrong].astype(np.float64) - wanted[wrong].astype(np.float64))
        largest = float(differences.max(initial=largest, where=np.isfinite(differences)))
        seen += got.size
    if not count:
        return None
    index = np.unravel_index(first, actual.shape)
    starts = [side.start for side in region] + [0] * (actual.ndim - len(region))
    coordinate = [int(position) + start for position, start in zip(index[::-1], starts, strict=True)]
    missing_count = 0 if unwritten is None else int(np.count_nonzero(unwritten))
    values = _plain(actual[index]), _plain(expected[index])
    return Mismatch(name, count, actual.size, coordinate, *values, missing_count, largest or None)


def _plain(value: Any) -> Value:
    return value.item() if value.dtype.kind in "biu" else float(value)


def describe_mismatch(mismatch: Mismatch) -> str:
    place = f"({', '.join(map(str, mismatch.first))})"
    text = f"{mismatch.count:,} of {mismatch.total:,} values of '{mismatch.output}' are wrong."
    if mismatch.unwritten == mismatch.count:
        return f"{text} They were never written. The first is at {place}."
    unwritten = f" {mismatch.unwritten:,} were never written." if mismatch.unwritten else ""
    largest = f" The largest difference is {mismatch.largest:g}." if mismatch.largest and not unwritten else ""
    first = f"The first is at {place}: {mismatch.actual}, where {mismatch.expected} is expected."
    return f"{text}{unwritten} {first}{largest}"


def weakness(name: str, output: Array) -> str | None:
    """Why agreement on this output says little."""
    values = _sample(output)
    if values.size < 2:
        return None
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        useless, what = (values == limits.min) | (values == limits.max), "saturated"
    else:
        useless, what = ~np.isfinite(values), "NaN or infinite"
    if useless.mean() < _SATURATED_SHARE:
        if (values != values[0]).any():
            return None
        what = f"{values[0]}"
    return f"Nearly every value of '{name}' is {what}, so the check proves nothing. Give inputs that spread the output."


def wrong_mask(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    return np.concatenate([wrong_cells(got, wanted, tolerance) for got, wanted in _chunks(actual, expected)]).reshape(
        actual.shape
    )
