"""A depthwise layer's constants, in the order of its lanes."""

from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.depthwise.arithmetic import MIDDLE, Filters
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.tiling import choose_tiling
from hexrig_kernels.machine import WORD

BIAS, SHIFT, MULTIPLIER = SCALES = range(3)


class Packed(NamedTuple):
    """A depthwise layer's constants in the kernel's order, which holds for one target."""

    weights: hexrig.Array  # int8 (column of a slab, dot product of a quarter, row of a word in a lane)
    scales: hexrig.Array  # int32 (column of a slab, one of `SCALES`, lane)


def packed_extents(layout: Layout) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The extents of both tables of `Packed`, in Halide's order."""
    columns = layout.slabs * len(_column_starts(layout))
    return (layout.lanes, layout.distinct * layout.dots, columns), (layout.lanes, len(SCALES), columns)


def pack(layout: Layout, filters: Filters) -> Packed:
    """Lay out a layer's constants in the order of the kernel's lanes."""
    shape = layout.window.y.filter, layout.window.x.filter, layout.input.channels
    if filters.weights.shape != shape:
        raise hexrig.UsageError(f"The layer takes {shape} weights by y, x and channel, not {filters.weights.shape}.")
    filters, channels = filters.with_channels(layout.slabs * layout.source.channels), _channels(layout)
    bias = filters.bias + filters.rescale.half
    if layout.signed:
        bias += MIDDLE * filters.weights.sum(axis=(0, 1))
    scales = np.stack([bias, filters.rescale.shift, filters.rescale.operands])[:, channels].swapaxes(0, 1)
    weights = _by_dot_product(layout, filters.weights[..., channels[:, : layout.distinct * layout.quarter]])
    return Packed(np.ascontiguousarray(weights), np.ascontiguousarray(scales, np.int32))


def _column_starts(layout: Layout) -> hexrig.Array:
    if layout.in_registers:
        return np.zeros(1, int)
    tiling = choose_tiling(layout)
    return np.maximum(np.arange(tiling.columns) * layout.lanes - tiling.overlap, 0)


def _channels(layout: Layout) -> hexrig.Array:
    """The channel in each lane of each column."""
    stored = layout.source.channels
    within = (_column_starts(layout)[:, None] + np.arange(layout.lanes)) % layout.pixel % stored
    return np.concatenate([slab * stored + within for slab in range(layout.slabs)])


def _by_dot_product(layout: Layout, weights: hexrig.Array) -> hexrig.Array:
    """From (y, x, column, lane). Each row of a band has the filter further down its words, with zeros around it."""
    down, taps = layout.window.y, layout.window.x.filter
    spare = layout.words * WORD - down.filter
    tops = range(0, layout.band * down.stride, down.stride)
    moved = np.stack([np.pad(weights, [(top, spare - top), (0, 0), (0, 0), (0, 0)]) for top in tops])
    split = moved.reshape(layout.band, layout.words, WORD, taps, -1, layout.distinct, layout.quarter)
    # To (column, quarter, word, row of the band, x, lane, row of the word).
    return split.transpose(4, 5, 1, 0, 3, 6, 2).reshape(packed_extents(layout)[0][::-1])
