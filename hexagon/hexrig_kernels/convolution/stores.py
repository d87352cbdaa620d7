"""How a tile's results reach the output: as a few runs of adjacent bytes, each stored a vector at a time."""

from dataclasses import dataclass
from functools import cached_property

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.machine import HVX_BYTES, ceil_div, round_up


@dataclass(frozen=True)
class Stores:
    """A tile with all the channels of its columns has one run in each slab. Other tiles have one in each column."""

    tiling: Tiling

    @property
    def whole_columns(self) -> bool:
        """Whether a tile has all the channels that a column has in one slab."""
        return self.tiling.block >= self.tiling.column_bytes

    @property
    def runs(self) -> int:
        """How many runs a tile writes."""
        return self.tiling.stored // self.tiling.column_bytes if self.whole_columns else self.tiling.pixels

    @property
    def length(self) -> int:
        """The bytes in one run."""
        return self.tiling.pixels * self.tiling.stored // self.runs

    @property
    def slab_bytes(self) -> int:
        """The bytes from one slab of the output to the next."""
        return self.tiling.conv.output.pixels * self.tiling.output.channels

    @property
    def pitch(self) -> int:
        """The bytes from the start of one run to the start of the next, in the output."""
        return self.slab_bytes if self.whole_columns else self.tiling.column_bytes

    @property
    def overhang(self) -> int:
        """The bytes of a row's last column that lie beyond the row."""
        return self.tiling.all_columns * self.tiling.column_bytes - self.tiling.output.row

    @property
    def is_possible(self) -> bool:
        """Whether such a tile can be stored as runs of one length."""
        tiling = self.tiling
        smaller, larger = sorted((tiling.block, tiling.column_bytes))
        straddles_slabs = tiling.conv.blocked_output and larger % smaller
        return not straddles_slabs and (self.whole_columns or not self.overhang)

    @property
    def closes_up(self) -> bool:
        """Whether unused lanes leave gaps between the columns."""
        return self.tiling.stored < self.tiling.block

    @property
    def size(self) -> int:
        """The bytes that are stored at once."""
        size = min(self.tiling.dot.machine.vector_bytes, self.length - self.overhang)
        # Halide 21 cannot cut a vector into whole registers and one lane.
        return size - (size % self.tiling.dot.lanes == 1 < size)

    @property
    def is_aligned(self) -> bool:
        """Whether every store starts on a vector's boundary, or on that of its own size."""
        return all(each % self.size == 0 for each in (self.length, self.tiling.output.row, self.pitch))

    @property
    def needs_many_masks(self) -> bool:
        """Whether the stores need different masks. HVX has one for each place at which part of a vector can lie."""
        return self._is_short and self.tiling.column_bytes % HVX_BYTES != 0

    @property
    def per_run(self) -> int:
        """How many stores write one run."""
        return ceil_div(self.length, self.size)

    def start_in_run(self, store: hl.Expr, tile: hl.Expr, image: hl.Expr) -> hl.Expr:
        """Where a store starts within its run. The last moves back to end with the run, or with the row."""
        tiling, start = self.tiling, start_of(store, self.size, self.length)
        if not self.overhang:
            return start
        # Only the last tile of the last section reaches the row's end.
        ends_row = tiling.section_start(image) + tiling.first_column(tile) + tiling.pixels == tiling.all_columns
        return hl.select(ends_row, hl.min(start, self.length - self.overhang - self.size), start)

    def offset(self, run: hl.Expr, tile: hl.Expr, row: hl.Expr, image: hl.Expr, block: hl.Expr) -> hl.Expr:
        """Where a run starts in the output."""
        tiling, first = self.tiling, self.tiling.first_channel(block)
        if tiling.conv.blocked_output:
            first = first // tiling.column_bytes * self.slab_bytes + first % tiling.column_bytes
        start = tiling.output_row(row, image) + tiling.first_column(tile) * tiling.column_bytes + first
        return start + run * self.pitch

    @cached_property
    def order(self) -> hexrig.Array:
        """The accumulators in the output's order, each numbered pixel x vectors + vector. A row narrows into one
        vector.
        """
        tiling, slabs = self.tiling, self.runs if self.whole_columns else 1
        order = np.arange(tiling.pixels * tiling.vectors).reshape(tiling.pixels, slabs, -1).swapaxes(0, 1).ravel()
        # LLVM would take a short run out of a longer vector in words.
        together = tiling.vectors if self._is_short else 2
        return np.pad(order, (0, -len(order) % together), "edge").reshape(-1, together)

    @property
    def scaled_length(self) -> int:
        """The distance from one run to the next, among the vectors that `order` makes."""
        return round_up(self.length, 2 * self.tiling.dot.lanes) if self._is_short else self.length

    @property
    def _is_short(self) -> bool:
        """Whether the runs are columns, and each less than an HVX vector."""
        return self.tiling.dot.machine.hvx and not self.whole_columns and self.length < HVX_BYTES

    @cached_property
    def mixes(self) -> tuple[hexrig.Array, hexrig.Array]:
        """The different rows of `order`, as vectors of the block, and which of them each row is."""
        mixes, which = np.unique(self.order % self.tiling.vectors, axis=0, return_inverse=True)
        return mixes, which.ravel()
