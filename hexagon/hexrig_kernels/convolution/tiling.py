"""How a convolution is walked: rows of columns, where a column reads a few runs of adjacent bytes.

docs/internals/convolution.md draws these terms. A dense tensor counts as one slab of all its channels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.blocked import SLAB
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.machine import HVX_BYTES, L1_SHARE_BYTES, WEIGHT_BYTES, WORD, ceil_div, round_up
from hexrig_kernels.requantize import Method
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

ROOMY_ACCUMULATORS = 16


@dataclass(frozen=True)
class Tiling:
    """The size of a tile, which is the results that are summed in registers at once, and all that follows from it."""

    conv: Convolution
    dot: DotProduct
    fold: int
    """Neighbouring output pixels that form one column. Folding fills the lanes when channels are few."""
    vectors: int
    """The registers of output channels that a tile has for each of its columns."""
    pixels: int
    """The columns of a tile."""
    columns: int
    """The columns in a row of one section. A pointwise convolution cuts its list of pixels into rows of any length."""
    strip: int = 0
    """The rows of a task, or 0 to leave it to the rule."""
    unrolled: bool = False
    """Whether a tile has no loop. LLVM then overlaps its products with the scaling of the tile before."""
    crowded: bool = False
    """Whether a residual or a wide output needs registers too."""
    method: Method = Method.PRODUCT

    @cached_property
    def input(self) -> Shape:
        """The shape of one slab of the input. A pointwise layer's pixels are regrouped into rows of `columns`."""
        shape, channels = self.conv.input, self.conv.source.channels
        if not self.conv.is_pointwise:
            return Shape(channels, shape.width, shape.height, shape.batch)
        width = self.columns * self.fold
        return Shape(channels, width, ceil_div(self.conv.output.pixels, width))

    @cached_property
    def window(self) -> Window:
        """The window that slides over `input`."""
        return Window() if self.conv.is_pointwise else self.conv.window

    @cached_property
    def output(self) -> Shape:
        """The shape of one slab of the output, in the same rows as `input`."""
        return Shape(self.conv.result.channels, *self.input.after(self.window).extents[1:])

    @property
    def rows(self) -> int:
        """The output rows of one image."""
        return self.output.height

    @property
    def all_columns(self) -> int:
        """The columns in a whole row, over all its sections. The last may hang over the row's end."""
        return ceil_div(self.output.width, self.fold)

    @property
    def sections(self) -> int:
        """How many sections lie side by side in a row."""
        return ceil_div(self.all_columns, self.columns)

    @property
    def images(self) -> int:
        """How many images are walked. Each section of each image counts as one."""
        return self.input.batch * self.sections

    @property
    def tiles(self) -> int:
        """How many tiles cover a row of one section."""
        return ceil_div(self.columns, self.pixels)

    @property
    def column_bytes(self) -> int:
        """The bytes that one column has in one slab of the output."""
        return self.fold * self.output.channels

    @property
    def channels(self) -> int:
        """The output channels of one column, over all its folded pixels and all slabs."""
        return self.column_bytes * self.conv.result.batch // self.conv.output.batch

    @property
    def block(self) -> int:
        """The channels that a tile computes, with any unused lanes."""
        return self.vectors * self.dot.lanes

    @property
    def stored(self) -> int:
        """The channels that a tile stores, which leaves out the unused lanes."""
        return min(self.block, self.channels)

    @property
    def blocks(self) -> int:
        """How many blocks cover a column's channels."""
        return ceil_div(self.channels, self.block)

    @property
    def first_channels(self) -> hexrig.Array:
        """The first channel of every block. The last block moves back to end with the column."""
        return np.minimum(np.arange(self.blocks) * self.block, self.channels - self.stored)

    @property
    def taps_are_adjacent(self) -> bool:
        """Whether one run holds a whole row of the filter. Zero weights cover any gaps in it."""
        return not self.reads_part_of_a_pixel and (self.window.x.dilation == 1 or self.fold > 1)

    @property
    def reads_part_of_a_pixel(self) -> bool:
        """Whether a block reads only some of each pixel's bytes, as with groups in a dense tensor."""
        return self.conv.groups > 1 and not self.conv.blocked_input

    @cached_property
    def pixel_bytes(self) -> int:
        """The bytes of an input pixel, with its channels padded where a run would otherwise start inside a word."""
        channels = self.input.channels
        between_runs = self.fold * self.window.x.stride * channels if self.taps_are_adjacent else channels
        return (round_up(channels, WORD) if between_runs % WORD else channels) + self.gap

    @cached_property
    def gap(self) -> int:
        """Unread bytes after each copied pixel, where a tile's pixels would otherwise crowd a few sets of L1.

        That hurts when all threads are at the same channel, as they are while they wait for the same weights.
        """
        conv = self.conv
        streams = conv.is_pointwise and conv.groups == self.fold == 1 and conv.out_channels * conv.depth > WEIGHT_BYTES
        crowds = self.input.channels % (L1_SHARE_BYTES // 4) == 0 and self.pixels > 2
        return HVX_BYTES * (self.dot.machine.hvx and streams and crowds)

    @property
    def column_pitch(self) -> int:
        """The input bytes from one column to the next."""
        return self.fold * self.window.x.stride * self.pixel_bytes

    @property
    def runs(self) -> int:
        """How many runs make up one row of the filter."""
        return 1 if self.taps_are_adjacent else self.window.x.filter

    @property
    def run_pitch(self) -> int:
        """The input bytes from one tap to the next along a row."""
        return self.window.x.dilation * self.pixel_bytes

    @cached_property
    def run(self) -> int:
        """The bytes in one run of the input."""
        if self.taps_are_adjacent:
            spare = max(SLAB - self.conv.input.channels, 0) * self.conv.blocked_input
            return round_up(self.window.x.reach(self.fold) * self.pixel_bytes - self.gap - spare, WORD)
        return self.pixel_bytes if self.conv.blocked_input else self.inputs_read

    @property
    def all_slabs(self) -> int:
        """How many slabs the input has."""
        return self.conv.source.batch // self.conv.input.batch

    @property
    def slabs(self) -> int:
        """How many of the input's slabs one block reads."""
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
        """Where a block's first input channel lies: its byte within a pixel, and its slab."""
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
        """The bytes of one block's weights."""
        return self.block * self.depth

    @property
    def has_spare_registers(self) -> bool:
        """Whether the constants of the clamp and of a residual can stay in registers through the loop over tiles."""
        return self.unrolled and self.vectors * self.pixels <= ROOMY_ACCUMULATORS

    @property
    def is_deep(self) -> bool:
        """Whether one block's weights overflow the cache, so that the filter is taken in passes."""
        return self.block_bytes > WEIGHT_BYTES

    def reach_of(self, columns: int) -> int:
        """The bytes that so many columns read from a padded row of a slab."""
        last_run = self.run if self.taps_are_adjacent else self.pixel_bytes
        return (columns - 1) * self.column_pitch + (self.runs - 1) * self.run_pitch + last_run

    @property
    def reach(self) -> int:
        """The bytes that a whole row of one section reads from a padded row of a slab."""
        return self.reach_of(self.columns)

    @cached_property
    def is_copied(self) -> bool:
        """Whether the rows must be copied, to pad them or to start each on a word."""
        shape, across, down = self.input, self.window.x, self.window.y
        beyond = self.reach_of(self.all_columns) > shape.row or down.reach(self.rows) > shape.height
        return bool(across.before or down.before or beyond or self.copies_pixels or shape.row % WORD)

    @property
    def copies_pixels(self) -> bool:
        """Whether rows are copied a pixel at a time, to pad the channels or to leave out skipped pixels."""
        return self.pixel_bytes != self.input.channels or self.conv.skips_pixels

    @property
    def source_row(self) -> int:
        """The bytes of a slab of the input from one row of the walk to the next."""
        return self.conv.input.pixels * self.input.channels // (self.input.height * self.input.batch)

    @property
    def row_bytes(self) -> int:
        """What one row of the walk brings into the cache."""
        return self.all_slabs * (max(self.reach, self.source_row) if self.sections == 1 else self.reach)

    @property
    def weights_extents(self) -> tuple[int, int]:
        """The extents of the packed weights: the bytes of one dot product of a block, and all dot products."""
        return self.dot.width * self.block, self.depth // self.dot.width * self.blocks

    @property
    def offsets_extents(self) -> tuple[int, int, int]:
        """The extents of the packed offsets: a block's channels, their three kinds, and the blocks."""
        return self.block, 3, self.blocks

    def first_channel(self, block: hl.Expr) -> hl.Expr:
        """The first output channel of a block."""
        return start_of(block, self.stored, self.channels)

    def first_column(self, tile: hl.Expr) -> hl.Expr:
        """The first column of a tile, within its section."""
        return start_of(tile, self.pixels, self.columns)

    def section_start(self, image: hl.Expr) -> hl.Expr:
        """The first column of the section that is walked as this image."""
        return start_of(image % self.sections, self.columns, self.all_columns)

    def input_offset(self, row: hl.Expr, slab: hl.Expr, image: hl.Expr, pixel: hl.Expr | int = 0) -> hl.Expr:
        """Where a pixel of a whole row lies in the input."""
        conv, shape = self.conv, self.input
        if conv.is_pointwise:
            place = conv.listed_pixel(start_of(row, shape.width, conv.output.pixels) + pixel)
        else:
            place = (image // self.sections * shape.height + row) * shape.width + pixel
        return (slab * conv.input.pixels + place) * shape.channels

    def output_row(self, row: hl.Expr, image: hl.Expr) -> hl.Expr:
        """Where a section's row lies in a slab of the output."""
        shape = self.output
        start = start_of(image // self.sections * self.rows + row, shape.row, self.conv.output.pixels * shape.channels)
        return start + self.section_start(image) * self.column_bytes
