"""How a convolution is walked: rows of columns, each column a few runs of adjacent bytes.

A tile is `vectors` registers of output channels by `pixels` columns. A dense tensor counts as one slab of all its
channels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.blocked import SLAB
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.machine import WORD, ceil_div, round_up
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

# Shares of a 512 KiB L2 cache: the weights that all four threads read, and each thread's strip of input.
WEIGHT_BYTES = 300 * 1024
STRIP_BYTES = 52 * 1024


@dataclass(frozen=True)
class Tiling:
    conv: Convolution
    dot: DotProduct
    fold: int
    """Neighbouring output pixels that form one column. Folding fills the lanes when channels are few."""
    vectors: int
    pixels: int
    columns: int
    """In a row. A pointwise convolution cuts its pixels into rows of any length, and others a wide map into bands."""
    strip: int = 0
    """The rows of a task, or 0 to leave it to the rule."""

    @cached_property
    def input(self) -> Shape:
        """One slab of the input, as it is walked."""
        shape, channels = self.conv.input, self.conv.source.channels
        if not self.conv.is_pointwise:
            return Shape(channels, shape.width, shape.height, shape.batch)
        width = self.columns * self.fold
        return Shape(channels, width, ceil_div(self.conv.output.pixels, width))

    @cached_property
    def window(self) -> Window:
        """Over that input."""
        return Window() if self.conv.is_pointwise else self.conv.window

    @cached_property
    def output(self) -> Shape:
        """One slab of the output, as it is walked."""
        return Shape(self.conv.result.channels, *self.input.after(self.window).extents[1:])

    @property
    def rows(self) -> int:
        return self.output.height

    @property
    def all_columns(self) -> int:
        """In all bands. The last may hang over the end of the output's row."""
        return ceil_div(self.output.width, self.fold)

    @property
    def bands(self) -> int:
        return ceil_div(self.all_columns, self.columns)

    @property
    def images(self) -> int:
        """Each band of each image is walked as an image of its own."""
        return self.input.batch * self.bands

    @property
    def tiles(self) -> int:
        """In a row."""
        return ceil_div(self.columns, self.pixels)

    @property
    def column_bytes(self) -> int:
        """Of one slab of the output."""
        return self.fold * self.output.channels

    @property
    def channels(self) -> int:
        """Of a column, slab after slab."""
        return self.column_bytes * self.conv.result.batch // self.conv.output.batch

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
    def first_channels(self) -> hexrig.Array:
        """Of every block."""
        return np.minimum(np.arange(self.blocks) * self.block, self.channels - self.stored)

    @property
    def taps_are_adjacent(self) -> bool:
        """Whether one run holds a whole row of the filter. Zero weights cover any gaps in it."""
        return not self.reads_part_of_a_pixel and (self.window.x.dilation == 1 or self.fold > 1)

    @property
    def reads_part_of_a_pixel(self) -> bool:
        return self.conv.groups > 1 and not self.conv.blocked_input

    @cached_property
    def pixel_bytes(self) -> int:
        """Channels are padded where a run would otherwise start inside a word."""
        channels = self.input.channels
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
        """In bytes."""
        if self.taps_are_adjacent:
            return round_up(self.window.x.reach(self.fold) * self.pixel_bytes, WORD)
        return self.pixel_bytes if self.conv.blocked_input else self.inputs_read

    @property
    def all_slabs(self) -> int:
        """Of the input."""
        return self.conv.source.batch // self.conv.input.batch

    @property
    def slabs(self) -> int:
        """Those that one block reads."""
        return self.inputs_read // SLAB if self.conv.blocked_input else 1

    @property
    def _grain(self) -> int:
        """A block reads the input channels of its groups, in whole words or whole slabs."""
        return SLAB if self.conv.blocked_input else WORD

    @cached_property
    def inputs_read(self) -> int:
        """The input channels that one block reads."""
        conv, firsts = self.conv, self.first_channels
        if conv.groups == 1:
            return round_up(conv.input.channels, self._grain)
        last = np.minimum(firsts + self.stored, conv.out_channels) - 1
        first = self.group_start(np.minimum(firsts, last)) // self._grain * self._grain
        return round_up(int(np.max(self.group_start(last) - first)) + conv.weights_shape[-1], self._grain)

    def group_start(self, channel: Any) -> Any:
        """The first input channel of an output channel's group, for arrays and Exprs alike."""
        conv = self.conv
        return channel // (conv.out_channels // conv.groups) * (conv.input.channels // conv.groups)

    @cached_property
    def first_inputs(self) -> hexrig.Array:
        """The first input channel that each block reads."""
        return np.asarray(self._first_input(self.first_channels, np.minimum))

    def first_input(self, block: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
        """That channel as a byte of a pixel, and a slab."""
        none, first = hl.Expr(0), self._first_input(self.first_channel(block), hl.min)
        if self.conv.groups == 1:
            return none, none
        return (none, first // SLAB) if self.conv.blocked_input else (first, none)

    def _first_input(self, channel: Any, least: Any) -> Any:
        last = ceil_div(self.conv.input.channels - self.inputs_read, self._grain)
        return least(self.group_start(channel) // self._grain, last) * self._grain

    @property
    def depth(self) -> int:
        """The bytes that a column reads for one block."""
        return self.slabs * self.window.y.filter * self.runs * self.run

    @property
    def block_bytes(self) -> int:
        """Of weights."""
        return self.block * self.depth

    @property
    def is_deep(self) -> bool:
        """Whether they are too many for the cache."""
        return self.block_bytes > WEIGHT_BYTES

    def reach_of(self, columns: int) -> int:
        """The bytes that so many columns read from a padded row of a slab."""
        last_run = self.run if self.taps_are_adjacent else self.pixel_bytes
        return (columns - 1) * self.step + (self.runs - 1) * self.run_step + last_run

    @property
    def reach(self) -> int:
        return self.reach_of(self.columns)

    @cached_property
    def is_staged(self) -> bool:
        """Whether the rows must be copied, to pad them or to start each on a word."""
        shape, across, down = self.input, self.window.x, self.window.y
        beyond = self.reach_of(self.all_columns) > shape.row or down.reach(self.rows) > shape.height
        return bool(across.before or down.before or beyond or self.copies_pixels or shape.row % WORD)

    @property
    def copies_pixels(self) -> bool:
        """Whether they are copied a pixel at a time."""
        return self.pixel_bytes != self.input.channels or self.conv.skips_pixels

    @property
    def source_row(self) -> int:
        """The bytes of a slab of the input from one row of the walk to the next."""
        return self.conv.input.pixels * self.input.channels // (self.input.height * self.input.batch)

    @property
    def row_bytes(self) -> int:
        """What one row of the walk brings into the cache."""
        return self.all_slabs * (max(self.reach, self.source_row) if self.bands == 1 else self.reach)

    @property
    def weights_extents(self) -> tuple[int, int]:
        return self.dot.width * self.block, self.depth // self.dot.width * self.blocks

    def first_channel(self, block: hl.Expr) -> hl.Expr:
        return start_of(block, self.stored, self.channels)

    def first_column(self, tile: hl.Expr) -> hl.Expr:
        """Within its band."""
        return start_of(tile, self.pixels, self.columns)

    def band_start(self, image: hl.Expr) -> hl.Expr:
        """The band's first column."""
        return start_of(image % self.bands, self.columns, self.all_columns)

    def input_offset(self, row: hl.Expr, slab: hl.Expr, image: hl.Expr, pixel: hl.Expr | int = 0) -> hl.Expr:
        """Where a pixel of a whole row lies in the input."""
        conv, shape = self.conv, self.input
        if conv.is_pointwise:
            place = conv.listed_pixel(start_of(row, shape.width, conv.output.pixels) + pixel)
        else:
            place = (image // self.bands * shape.height + row) * shape.width + pixel
        return (slab * conv.input.pixels + place) * shape.channels

    def output_row(self, row: hl.Expr, image: hl.Expr) -> hl.Expr:
        """Where a band's row lies in a slab of the output."""
        shape = self.output
        start = start_of(image // self.bands * self.rows + row, shape.row, self.conv.output.pixels * shape.channels)
        return start + self.band_start(image) * self.column_bytes


def start_of(index: hl.Expr, length: int, total: int) -> hl.Expr:
    """Where one of the pieces that cover `total` starts. The last moves back to end with it."""
    return index * length if total % length == 0 else hl.min(index * length, total - length)
