"""How a depthwise layer maps onto dot products, whatever the size of its tiles.

A word is one channel of one pixel in four rows, so one dot product sums a column of the filter. An output row is
computed flat, pixel after pixel, and each vector of it comes from four quarters of 32-bit sums.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hexrig_kernels.blocked import stored_shape
from hexrig_kernels.machine import WORD, Machine, ceil_div, round_up
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

QUARTERS = 4
# The vectors of weights that can stay in registers through a loop, and through one that only sums a quarter.
HELD_WEIGHTS = 12
HELD_FOR_A_QUARTER = 20
# The largest window whose words fit the registers.
MOST_SPAN = 5


@dataclass(frozen=True)
class Layout:
    """A depthwise layer on one machine, and how its values fall into vectors."""

    input: Shape
    window: Window
    machine: Machine
    blocked: bool = False

    @cached_property
    def output(self) -> Shape:
        """The output's shape, whatever its layout."""
        return self.input.after(self.window)

    @cached_property
    def source(self) -> Shape:
        """The shape of the buffer that holds the input."""
        return stored_shape(self.input, self.blocked)

    @cached_property
    def result(self) -> Shape:
        """The shape of the buffer that holds the output."""
        return self.source.after(self.window)

    @property
    def slabs(self) -> int:
        """How many slabs the channels fill. A dense tensor counts as one."""
        return self.source.batch // self.input.batch

    @property
    def lanes(self) -> int:
        """The bytes in a vector."""
        return self.machine.vector_bytes

    @property
    def quarter(self) -> int:
        """The 32-bit sums in a vector, which give a quarter of a vector of bytes."""
        return self.lanes // QUARTERS

    @property
    def in_registers(self) -> bool:
        """Whether the words need no scratch, as in `registers.py`. A pixel of a slab is one HVX vector of them."""
        is_small = all(axis.span <= MOST_SPAN and axis.stride <= 2 for axis in (self.window.x, self.window.y))
        # Only the first tile of a row can start in the padding.
        is_small &= self.window.x.before <= MOST_SPAN
        return self.machine.hvx and self.blocked and is_small and self.result.width >= QUARTERS

    @property
    def signed(self) -> bool:
        """Whether the words are made signed: ARM's dot product cannot mix signs."""
        return self.machine.arm

    @property
    def words(self) -> int:
        """The words under one column of the filter."""
        return ceil_div(self.window.y.filter, WORD)

    @cached_property
    def band(self) -> int:
        """The output rows that share their words: two, where the filter has room to move down within them."""
        down = self.window.y
        room = down.dilation == 1 and down.filter + down.stride <= self.words * WORD
        return 2 if room and self.result.height > 1 and 2 * self.window.x.filter <= HELD_WEIGHTS else 1

    @property
    def bands(self) -> int:
        """How many bands cover the output's height."""
        return ceil_div(self.result.height, self.band)

    @cached_property
    def spacing(self) -> int:
        """The input rows from one row of words to the next."""
        down = self.window.y
        return math.gcd(self.band * down.stride, WORD * down.dilation if self.words > 1 else 0)

    def word_row(self, band: Any, word: Any) -> Any:
        """Where a band finds one of its words, for integers and Exprs alike."""
        down = self.window.y
        return band * (self.band * down.stride // self.spacing) + word * (WORD * down.dilation // self.spacing)

    def word_rows(self, bands: int) -> int:
        """How many rows of words this many neighbouring bands cover."""
        return int(self.word_row(bands - 1, self.words - 1)) + 1

    @cached_property
    def pixel(self) -> int:
        """The lanes that are computed for an output pixel.

        With a stride, a quarter that spanned two pixels would need two loads. So a pixel of under a vector is either
        widened to whole quarters, or computed with the pixels that the stride skips.
        """
        channels = self.source.channels
        if channels >= self.lanes:
            return channels
        return min(round_up(channels, self.quarter), channels * self.window.x.stride)

    @property
    def skipped(self) -> int:
        """The words that lie between the lanes of one output pixel and those of the next."""
        return self.source.channels * self.window.x.stride - self.pixel

    @property
    def direct(self) -> bool:
        """Whether the computed vectors can be stored straight into the output."""
        return self.pixel == self.source.channels and self.result.row >= self.lanes

    @property
    def distinct(self) -> int:
        """How many quarters of a vector have weights of their own."""
        return ceil_div(self.pixel, self.quarter) if self.lanes % self.pixel == 0 else QUARTERS

    @property
    def dots(self) -> int:
        """The dot products for a quarter of a band, each with its own weights."""
        return self.words * self.band * self.window.x.filter

    @property
    def together(self) -> int:
        """The quarters that one loop can sum with its weights in registers. With 0, it takes one word at a time."""
        if self.dots * min(self.distinct, 2) > HELD_WEIGHTS:
            return int(self.dots <= HELD_FOR_A_QUARTER)
        # A whole vector needs more sums, biases and shifts.
        return QUARTERS if self.dots * self.distinct <= HELD_WEIGHTS // 2 else 2
