"""Where a buffer's cells lie: its region, its strides, and the file that holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.model.workload import Array

# One range for each dimension, in Halide's order.
Region = tuple[range, ...]
Origin = tuple[int, ...]  # the coordinates of a buffer's first cell

VECTOR_BYTES = 128
MOST_CHANNELS = 4  # a side that is longer is not taken for an image's channels


def round_up(value: int, multiple: int) -> int:
    """The smallest multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def region_of(extents: Sequence[int]) -> Region:
    """The region that has these extents and starts at zero."""
    return tuple(range(extent) for extent in extents)


def shape_of(region: Region) -> tuple[int, ...]:
    """The shape of an array that covers the region. It is in NumPy's order, the reverse of Halide's."""
    return tuple(len(side) for side in reversed(region))


def spell(region: Region) -> str:
    """Spell a region's extents for a message, such as 1920x1080."""
    return "x".join(str(len(side)) for side in region) or "a scalar"


def spell_start(region: Region) -> str:
    """Spell the coordinates of a region's first cell, such as (-1, 0)."""
    return f"({', '.join(str(side.start) for side in region)})"


def origin_of(region: Region) -> Origin:
    """The coordinates of the region's first cell."""
    return tuple(side.start for side in region)


def moved(region: Region, origin: Sequence[int]) -> Region:
    """The same extents, from another first cell."""
    return tuple(range(start, start + len(side)) for start, side in zip(origin, region, strict=True))


def span_of(extents: Sequence[int], strides: Sequence[int]) -> int:
    """How many cells lie from a buffer's first to its last, gaps included."""
    return 1 + sum((extent - 1) * stride for extent, stride in zip(extents, strides, strict=True))


def overlap(extents: Sequence[int], strides: Sequence[int]) -> tuple[int, int] | None:
    """A dimension whose stride is too short for what lies within it, and the least that would do; or None."""
    span = 1
    for stride, dimension in sorted((stride, dimension) for dimension, stride in enumerate(strides)):
        if stride < span and extents[dimension] > 1:
            return dimension, span
        span += (extents[dimension] - 1) * stride
    return None


def contains(outer: Region, inner: Region) -> bool:
    """Whether every cell of `inner` lies in `outer`."""
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner, strict=True))


def union(first: Region, second: Region) -> Region:
    """The smallest region that holds both."""
    return tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def dense_strides(region: Region) -> tuple[int, ...]:
    """The strides of a buffer that holds the region with no gaps, in cells."""
    return tuple(math.prod(len(side) for side in region[:dimension]) for dimension in range(len(region)))


def crop(array: Array, region: Region, wanted: Region) -> Array:
    """Cut the `wanted` region out of an array whose last axes cover `region`."""
    sides = [slice(b.start - a.start, b.stop - a.start) for a, b in zip(region, wanted, strict=True)]
    return array[(..., *reversed(sides))]


def extend(array: Array, region: Region, wanted: Region) -> Array:
    """Widen an array that covers `region` to cover `wanted`, by repeating its edges."""
    if region == wanted:
        return array
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(region, wanted, strict=True)]
    return np.pad(array, [(0, 0)] * (array.ndim - len(region)) + margins[::-1], mode="edge")


@dataclass(frozen=True)
class Layout:
    """Where a buffer's cells lie in memory. With `items`, it is a stack of such buffers, one for each call."""

    region: Region
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    items: int | None = None  # where each call has a buffer of its own

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the NumPy array that holds all the cells, with the items first."""
        return (*([] if self.items is None else [self.items]), *shape_of(self.region))

    @property
    def item_bytes(self) -> int:
        """The size of one call's buffer, with its gaps and the padding after it."""
        span = span_of([len(side) for side in self.region], self.strides)
        return round_up(span * self.dtype.itemsize, 8 if self.items is None else VECTOR_BYTES)

    @property
    def bytes(self) -> int:
        """The size of the memory that holds every item."""
        return self.item_bytes * (self.items or 1)

    @property
    def spare_cells(self) -> int:
        """How many more cells the memory has room for than the buffer holds."""
        return self.bytes // self.dtype.itemsize - math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether it is one buffer with no gaps between its cells."""
        return self.items is None and self.strides == dense_strides(self.region)

    def view(self, memory: Array) -> Array:
        """Show the cells in this memory as an array, without copying them."""
        strides = [stride * self.dtype.itemsize for stride in reversed(self.strides)]
        stacked = [] if self.items is None else [self.item_bytes]
        return np.ndarray(self.shape, self.dtype, memory, strides=(*stacked, *strides))

    def write(self, array: Array, path: Path) -> None:
        """Write an array to a file, with each cell where this layout has it."""
        if self.is_dense and array.flags.c_contiguous and array.dtype == self.dtype:
            with path.open("wb") as file:
                file.write(array.reshape(-1).view(np.uint8).data)
                file.truncate(self.bytes)
        else:
            memory = np.zeros(self.bytes, np.uint8)
            self.view(memory)[...] = array
            memory.tofile(path)

    def spare_cells_hold(self, memory: Array, byte: int) -> bool:
        """Whether the bytes between rows and items are all still `byte`."""
        if self.is_dense:
            return bool((memory[math.prod(self.shape) * self.dtype.itemsize :] == byte).all())
        changed = memory != byte
        self.view(changed.view(np.uint8))[...] = 0
        return not changed.any()
