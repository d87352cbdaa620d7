"""How a depthwise layer's rows are cut into vectors, and its constants in that order."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.blocked import stored_shape
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

# In units of one output vector: loading a column's constants, and starting its loop along a row.
COLUMN_COST = 1.5
ROW_COST = 0.6
UNALIGNED_COST = 1.1


@dataclass(frozen=True)
class Layout:
    """A flat output row is cut into steps of whole pixels, and a step into columns of one vector each.

    A column has the same channels in every step, so its weights stay in registers. The last step of a row and the last
    column of a step move back to end with them.
    """

    input: Shape
    window: Window
    machine: Machine
    blocked: bool = False

    @cached_property
    def output(self) -> Shape:
        return self.input.after(self.window)

    @cached_property
    def source(self) -> Shape:
        """The shape of the input's buffer."""
        return stored_shape(self.input, self.blocked)

    @cached_property
    def result(self) -> Shape:
        """The shape of the output's buffer."""
        return self.source.after(self.window)

    @property
    def slabs(self) -> int:
        return self.source.batch // self.input.batch

    @property
    def lanes(self) -> int:
        return self.machine.vector_bytes

    @property
    def skip(self) -> int:
        """The input pixels to an output pixel. Where a vector spans pixels, they are dealt into planes to make it 1."""
        return self.window.x.stride if self.source.channels >= self.lanes else 1

    @cached_property
    def step(self) -> int:
        """The values in a step: enough to fill its columns, and few enough to repay loading their constants."""
        rows, row, channels = ceil_div(self.result.height, HVX_THREADS), self.result.row, self.source.channels

        def cost(step: int) -> float:
            vector = 1 if self.is_aligned(step) else UNALIGNED_COST
            return ceil_div(step, self.lanes) * (COLUMN_COST + rows * (ROW_COST + ceil_div(row, step) * vector))

        if self.skip > 1:
            return channels
        steps = range(channels, min(row, channels * self.lanes) + 1, channels)
        return min((step for step in steps if step >= self.lanes), key=cost, default=row)

    def is_aligned(self, step: int) -> bool:
        """Whether the taps are whole vectors, or pieces of the same few."""
        channels = self.source.channels
        taps_share_vectors = channels % self.lanes == 0 or 2 * channels <= self.lanes
        return taps_share_vectors and step % self.lanes == 0 and self.result.row % self.lanes == 0

    @property
    def last_column(self) -> int:
        """Where it starts in its step. In a row shorter than a vector, it runs past the end."""
        return max(self.step - self.lanes, 0)

    @property
    def steps(self) -> int:
        return ceil_div(self.result.row, self.step)

    @property
    def columns(self) -> int:
        return ceil_div(self.step, self.lanes)


class Packed(NamedTuple):
    weights: hexrig.Array  # int8 (column, tap, lane)
    scales: hexrig.Array  # uint8 (column, byte of `Filters.scales`, lane) if narrow, else int32 (column, row, lane)


def pack(layout: Layout, filters: Filters) -> Packed:
    if filters.weights.shape != (shape := (layout.window.taps, layout.input.channels)):
        raise hexrig.UsageError(f"The layer takes {shape} weights by tap and channel, not {filters.weights.shape}.")
    starts = np.minimum(np.arange(layout.columns) * layout.lanes, layout.last_column)
    within = (starts[:, None] + np.arange(layout.lanes)) % layout.source.channels
    channels = np.concatenate([slab * layout.source.channels + within for slab in range(layout.slabs)])
    filters = filters.with_channels(layout.slabs * layout.source.channels)
    scales = filters.scales
    if filters.narrow:
        scales = np.stack([half for row in scales for half in (row, row >> 8)]).astype(np.uint8)
    tables = filters.weights, scales
    return Packed(*(np.ascontiguousarray(table[:, channels].swapaxes(0, 1)) for table in tables))
