"""Files without a header, as cameras give them: plain values, MIPI-packed Bayer and 4:2:0 frames."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hexrig.model.extents import spell_numbers
from hexrig.model.layouts import overlap, span_of
from hexrig.model.workload import Array

# The bits of a value, and the values in a group. A group has each value's top eight bits, and then one byte with
# the remaining bits of all, the first value's lowest. These are MIPI CSI-2's, and Android's RAW10 and RAW12.
PACKED = {"raw10": (10, 4), "raw12": (12, 2)}
YUV = ("nv12", "nv21", "i420")
TYPES = (
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")),
    *("float16", "float32", "float64", "bool"),
)
FORMATS = (*TYPES, *PACKED, *YUV)
_PLANE_NAMES = {"y": "y", "luma": "y", "u": "u", "cb": "u", "v": "v", "cr": "v"} | dict.fromkeys(
    ("uv", "vu", "cbcr", "chroma"), "uv"
)
SUFFIXES = (".raw", ".bin", ".yuv", *(f".{name}" for name in (*PACKED, *YUV)))


def plane_named(name: str) -> str | None:
    """The plane that a buffer's name stands for, such as `y` for `src_y` and `uv` for `chroma`."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return next((_PLANE_NAMES[word] for word in reversed(words) if word in _PLANE_NAMES), None)


def is_raw(path: Path) -> bool:
    """Whether the file's suffix, in any letter case, is that of a raw file."""
    return path.suffix.lower() in SUFFIXES


@dataclass(frozen=True)
class Frame:
    """How a raw file holds its values. Strides count values, or bytes where the values are packed."""

    format: str
    extents: tuple[int, ...]
    strides: Mapping[int, int]  # by dimension; those that are left out leave no gap
    offset: int = 0  # bytes before the first value
    trailer: int = 0  # bytes after the last row
    scanlines: int | None = None  # the rows from the start of a 4:2:0 frame's Y plane to that of the next

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type that is stored, which is bytes for a packed format."""
        return np.dtype(self.format if self.format in TYPES else "uint8").newbyteorder("<")

    @property
    def stored_extents(self) -> tuple[int, ...]:
        """The extents of the first plane as it is stored. A packed row ends with a whole group."""
        if self.format not in PACKED:
            return self.extents
        group = PACKED[self.format][1]
        return (-(-self.extents[0] // group) * (group + 1), *self.extents[1:])

    @property
    def all_strides(self) -> tuple[int, ...]:
        """The first plane's stride in each dimension."""
        strides, span = [], 1
        for dimension, extent in enumerate(self.stored_extents):
            strides.append(self.strides.get(dimension, span))
            span = strides[-1] * extent
        return tuple(strides)

    @property
    def chroma_stride(self) -> int:
        """The bytes from one row of U or V to the next."""
        halved = -(-self.all_strides[1] // 2)
        return halved if self.format == "i420" else self.strides.get(1, 2 * halved)

    def planes(self) -> dict[str, tuple[int, tuple[int, ...], tuple[int, ...]]]:
        """For each plane, where it starts after the offset, its extents and its strides, all counted as stored."""
        first = {"y": (0, self.stored_extents, self.all_strides)}
        if self.format not in YUV:
            return first
        rows, row = self.scanlines or self.extents[1], self.chroma_stride
        start, halves = rows * self.all_strides[1], tuple(-(-extent // 2) for extent in self.extents)
        step, apart = (1, row * -(-rows // 2)) if self.format == "i420" else (2, 1)
        u, v = (start + apart, start) if self.format == "nv21" else (start, start + apart)
        return first | {"u": (u, halves, (step, row)), "v": (v, halves, (step, row))}

    @property
    def lengths(self) -> list[int]:
        """The sizes that its file may have, in bytes. The padding after the last row may be missing."""
        start, extents, strides = max(self.planes().values())
        least = start + span_of(extents, strides)
        # The second of a pair of U and V starts one byte into their row.
        start -= self.format in ("nv12", "nv21")
        order = sorted(zip(strides, extents, strict=True))
        ends = [
            start + stride * extent + sum((more - 1) * outer for outer, more in order[index + 1 :])
            for index, (stride, extent) in enumerate(order)
        ]
        ends += [start + strides[1] * -(-self.scanlines // 2)] if self.scanlines else []
        return sorted({self.offset + max(end, least) * self.dtype.itemsize + self.trailer for end in ends})

    def views(self, memory: Array) -> dict[str, Array]:
        """Each plane within the bytes of a file, in NumPy's order."""
        size = self.dtype.itemsize
        return {
            name: np.ndarray(
                extents[::-1], self.dtype, memory, self.offset + start * size, [s * size for s in steps[::-1]]
            )
            for name, (start, extents, steps) in self.planes().items()
        }

    def __str__(self) -> str:
        strides = f" with a stride of {spell_numbers(self.strides.values())}" if self.strides else ""
        return f"{spell_numbers(self.extents)} {self.format}{strides}"

    def alternatives(self, length: int) -> Iterator[tuple[str, str]]:
        """Other settings, one change at a time, that account for a file of this many bytes."""
        for key, value, frame in self._neighbours(length):
            extents, strides = frame.stored_extents, frame.all_strides
            if frame != self and length in frame.lengths and overlap(extents, strides) is None:
                yield key, value

    def _neighbours(self, length: int) -> Iterator[tuple[str, str, "Frame"]]:
        data, usual = length - self.offset - self.trailer, self.lengths[-1] - self.offset - self.trailer
        if data <= 0:
            return
        row = max(self.strides, default=1)
        if len(self.strides) < 2 and row < len(self.extents):
            guess = self.all_strides[row] * data // usual
            # Without the last row's padding, the stride is longer than that.
            rows = math.prod(self.extents[row:])
            tight = self.all_strides[row] + (data - usual) // self.dtype.itemsize // max(rows - 1, 1)
            for stride in {guess, guess + 1, tight} - {0}:
                yield "stride", str(stride), replace(self, strides={row: stride})
        for name in ("uint8", "uint16", "float32", *(FORMATS[len(TYPES) :] if len(self.extents) == 2 else ())):
            yield "format", name, replace(self, format=name)
        guess = self.extents[-1] * data // usual
        for last in range(max(guess - 1, 1), guess + 2):
            if self.format in YUV and last > self.extents[1]:
                yield "scanlines", str(last), replace(self, scanlines=last)
            extents = (*self.extents[:-1], last)
            yield "extents", spell_numbers(extents), replace(self, extents=extents)
        if data > usual:
            yield "offset", str(self.offset + data - usual), replace(self, offset=self.offset + data - usual)
            yield "trailer", str(self.trailer + data - usual), replace(self, trailer=self.trailer + data - usual)


def unpack(stored: Array, name: str, width: int) -> Array:
    """The values of packed rows, as uint16."""
    bits, group = PACKED[name]
    groups, low = stored.reshape(*stored.shape[:-1], -1, group + 1), bits - 8
    rest = (groups[..., group:] >> np.arange(0, 8, low, dtype=np.uint8)) & (1 << low) - 1
    return np.ascontiguousarray(
        (groups[..., :group].astype(np.uint16) << low | rest).reshape(len(stored), -1)[:, :width]
    )


def pack(values: Array, name: str) -> Array:
    """The packed bytes of rows of values. Values that do not fit raise ValueError."""
    bits, group = PACKED[name]
    if values.ndim != 2 or values.dtype.kind not in "iu" or values.min() < 0 or int(values.max()) >> bits:
        raise ValueError(f"{name} holds two dimensions of whole numbers from 0 to {(1 << bits) - 1}")
    groups, low = np.pad(values, [(0, 0), (0, -values.shape[1] % group)]).reshape(len(values), -1, group), bits - 8
    rest = ((groups & (1 << low) - 1) << np.arange(0, 8, low, dtype=np.uint8)).sum(axis=-1, keepdims=True)
    return np.concatenate([(groups >> low).astype(np.uint8), rest.astype(np.uint8)], axis=-1).reshape(len(values), -1)


def encode(frame: Frame, planes: Mapping[str, Array]) -> Array:
    """The bytes of a file that holds these planes as they are stored, with zeros between the rows."""
    memory = np.zeros(max(frame.lengths), np.uint8)
    for name, view in frame.views(memory).items():
        view[...] = planes[name]
    return memory
