"""How a convolution is walked: rows of columns, each column a few runs of adjacent bytes.

A tile is `vectors` registers of output channels by `pixels` columns.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.convolution.problem import WORD, Convolution, DotProduct
from hexrig_kernels.machine import ceil_div, round_up
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

# LLVM pipelines a loop of about this many products with no gap. Shorter and longer ones lose a packet a turn.
LOOP_PRODUCTS = 50
# With more scalar loads in a loop, LLVM stops sharing one address register among them.
MOST_LOADS = 24


@dataclass(frozen=True)
class Tiling:
    conv: Convolution
    dot: DotProduct
    fold: int
    """Neighbouring output pixels that form one column. Folding fills the lanes when channels are few."""
    vectors: int
    pixels: int
    columns: int
    """In a row. A pointwise convolution cuts its pixels into rows of any length."""
    strip: int = 0
    """The rows of a task, or 0 to leave it to the rule."""

    @cached_property
    def input(self) -> Shape:
        """The input as it is walked."""
        shape = self.conv.input
        if not self.conv.is_pointwise:
            return shape
        width = self.columns * self.fold
        return Shape(shape.channels, width, ceil_div(self.conv.output_pixels, width))

    @cached_property
    def window(self) -> Window:
        """Over that input."""
        return Window() if self.conv.is_pointwise else self.conv.window

    @property
    def rows(self) -> int:
        return self.input.height if self.conv.is_pointwise else self.conv.output.height

    @property
    def tiles(self) -> int:
        """In a row."""
        return ceil_div(self.columns, self.pixels)

    @property
    def channels(self) -> int:
        """Of a column."""
        return self.fold * self.conv.out_channels

    @property
    def block(self) -> int:
        """The channels that a tile computes."""
        return self.vectors * self.dot.lanes

    @property
    def stored(self) -> int:
        """Those of them that exist."""
        return min(self.block, self.channels)

    @property
    def blocks(self) -> int:
        return ceil_div(self.channels, self.block)

    @property
    def taps_are_adjacent(self) -> bool:
        """Whether one run holds a whole row of the filter. Zero weights cover any gaps in it."""
        return self.conv.groups == 1 and (self.window.x.dilation == 1 or self.fold > 1)

    @cached_property
    def pixel_bytes(self) -> int:
        """Channels are padded where a run would otherwise start inside a word."""
        channels = self.conv.input.channels
        between_runs = self.fold * self.window.x.stride * channels if self.taps_are_adjacent else channels
        return round_up(channels, WORD) if between_runs % WORD else channels

    @property
    def step(self) -> int:
        """The bytes from one column to the next."""
        return self.fold * self.window.x.stride * self.pixel_bytes

    @property
    def runs(self) -> int:
        """In one row of the filter."""
        return 1 if self.taps_are_adjacent else self.window.x.filter

    @property
    def run_step(self) -> int:
        return self.window.x.dilation * self.pixel_bytes

    @cached_property
    def run(self) -> int:
        """In bytes. With groups it holds the input channels that one block needs."""
        conv = self.conv
        if self.taps_are_adjacent:
            return round_up(self.window.x.reach(self.fold) * self.pixel_bytes, WORD)
        ends = self.group_start(self.first_channels + self.stored - 1) + conv.input.channels // conv.groups
        return round_up(int(np.max(ends - self.group_start(self.first_channels) // WORD * WORD)), WORD)

    @property
    def first_channels(self) -> hexrig.Array:
        """Of every block."""
        return np.minimum(np.arange(self.blocks) * self.block, self.channels - self.stored)

    @cached_property
    def run_starts(self) -> hexrig.Array:
        """The first input channel that each block reads."""
        words: hexrig.Array = self.group_start(self.first_channels) // WORD * WORD
        return np.minimum(words, max(self.pixel_bytes - self.run, 0))

    def group_start(self, channel: Any) -> Any:
        """The first input channel of an output channel's group, for arrays and Exprs alike."""
        conv = self.conv
        return channel // (conv.out_channels // conv.groups) * (conv.input.channels // conv.groups)

    @property
    def depth(self) -> int:
        """The bytes that a column reads for one block."""
        return self.window.y.filter * self.runs * self.run

    @property
    def reach(self) -> int:
        """The bytes that a row of columns reads from a padded row."""
        last_run = self.run if self.taps_are_adjacent else self.pixel_bytes
        return (self.columns - 1) * self.step + (self.runs - 1) * self.run_step + last_run

    @cached_property
    def is_staged(self) -> bool:
        """Whether the rows must be copied, to pad them or to start each on a word."""
        shape, across, down = self.input, self.window.x, self.window.y
        padded = across.before or down.before or self.reach > shape.row or down.reach(self.rows) > shape.height
        return bool(padded or self.copies_pixels or shape.row % WORD)

    @property
    def copies_pixels(self) -> bool:
        """Whether they are copied a pixel at a time."""
        return self.pixel_bytes != self.conv.input.channels or self.conv.skips_pixels

    @property
    def source_row(self) -> int:
        """The bytes of the input that one row of the walk spans."""
        return self.conv.input.size // (self.input.height * self.input.batch)

    @property
    def weights_extents(self) -> tuple[int, int]:
        return self.dot.width * self.block, self.depth // self.dot.width * self.blocks

    @property
    def is_dense(self) -> bool:
        """Whether a tile's results are adjacent in the output, so that a vector may hold several columns."""
        return self.block == self.channels or self.closes_up

    @property
    def closes_up(self) -> bool:
        """Whether the gaps that unused lanes leave between columns are removed, to spare many short stores."""
        is_short = self.channels < self.dot.machine.vector_bytes or self.channels % self.dot.lanes == 1
        return self.channels < self.block and is_short

    @property
    def piece(self) -> int:
        """The bytes of output that a tile stores at once."""
        size = min(self.dot.machine.vector_bytes, self.pixels * self.stored) if self.is_dense else self.stored
        # Halide 21 cannot cut a vector into whole registers and one lane.
        return size - (size % self.dot.lanes == 1 < size)

    @property
    def pieces(self) -> int:
        return ceil_div(self.pixels * self.stored, self.piece) if self.is_dense else self.pixels

    def piece_start(self, piece: hl.Expr) -> hl.Expr:
        """Counted in the tile's results, column after column."""
        return _start(piece, self.piece, self.pixels * self.stored) if self.is_dense else piece * self.block

    @property
    def table_width(self) -> int:
        """A row of per-channel constants repeats itself, for the pieces that run on into the next column."""
        vector = self.dot.machine.vector_bytes
        return round_up(self.block, vector) + (vector if self.is_dense else 0)

    @property
    def unrolling(self) -> int:
        """The steps in one turn of the innermost loop."""
        steps, products = self.run // self.dot.width, self.vectors * self.pixels
        # Unrolled whole, a short run lets overlapping windows share their loads.
        if steps * self.vectors + products < self.dot.registers and steps * products <= 3 * LOOP_PRODUCTS:
            return steps
        factors = [factor for factor in (1, 2, 3, 4) if steps % factor == 0 and factor * self.pixels <= MOST_LOADS]
        return min(factors, key=lambda factor: abs(factor * products - LOOP_PRODUCTS))

    @cached_property
    def sum_costs(self) -> dict[int, float]:
        """The packets that a row's window sums take, by `sum_unit`."""
        vector, taps_down = self.dot.machine.vector_bytes, self.window.y.filter
        loads = taps_down * self.runs * ceil_div(self.run, vector)
        own_sums = self.blocks if self.conv.groups > 1 else 1
        costs = {0: round_up(self.columns, self.dot.lanes) * (loads + 2.5) * own_sums}
        if self.dot.machine.hvx:
            starts = [*self.run_starts.tolist(), (self.runs > 1) * self.run_step]
            unit = math.gcd(self.step, self.run, vector // 2, *starts)
            vectors = round_up(self.reach, unit * self.dot.lanes) // vector
            slides = ceil_div(self.columns * self.step // unit, self.dot.lanes)
            costs[unit] = vectors * (taps_down + 1.0) + slides * (self.runs * self.run // unit + 1)
        return costs

    @property
    def sum_unit(self) -> int:
        """The bytes in the partial sums that neighbouring windows share, or 0 if each window is summed alone."""
        return min(self.sum_costs, key=self.sum_costs.__getitem__)

    def first_channel(self, block: hl.Expr) -> hl.Expr:
        return _start(block, self.stored, self.channels)

    def first_column(self, tile: hl.Expr) -> hl.Expr:
        return _start(tile, self.pixels, self.columns)

    def input_offset(self, row: hl.Expr, image: hl.Expr, pixel: hl.Expr | int = 0) -> hl.Expr:
        """Where a pixel of a row lies in the input."""
        shape = self.input
        if not self.conv.is_pointwise:
            return ((image * shape.height + row) * shape.width + pixel) * shape.channels
        return self.conv.listed_pixel(_start(row, shape.width, self.conv.output_pixels) + pixel) * shape.channels

    def output_row(self, row: hl.Expr, image: hl.Expr) -> hl.Expr:
        return _start(image * self.rows + row, self.columns * self.channels, self.conv.output.size)

    def run_start(self, block: hl.Expr) -> hl.Expr:
        """`run_starts`, for a loop."""
        if self.conv.groups == 1:
            return hl.Expr(0)
        return hl.min(self.group_start(self.first_channel(block)) // WORD, (self.pixel_bytes - self.run) // WORD) * WORD


def _start(index: hl.Expr, length: int, total: int) -> hl.Expr:
    """Where one of the pieces that cover `total` starts. The last moves back to end with it."""
    return index * length if total % length == 0 else hl.min(index * length, total - length)
