"""How a tile's results lie in the output: a few stretches of adjacent bytes, each stored in pieces."""

from dataclasses import dataclass
from functools import cached_property

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.convolution.tiling import Tiling, start_of
from hexrig_kernels.machine import HVX_BYTES, ceil_div, round_up


@dataclass(frozen=True)
class Stretches:
    """A tile of whole columns has one stretch in each of its slabs. Other tiles have one in each column."""

    tiling: Tiling

    @property
    def whole_columns(self) -> bool:
        return self.tiling.block >= self.tiling.column_bytes

    @property
    def count(self) -> int:
        return self.tiling.stored // self.tiling.column_bytes if self.whole_columns else self.tiling.pixels

    @property
    def length(self) -> int:
        return self.tiling.pixels * self.tiling.stored // self.count

    @property
    def slab_bytes(self) -> int:
        return self.tiling.conv.output.pixels * self.tiling.output.channels

    @property
    def pitch(self) -> int:
        """From one stretch to the next."""
        return self.slab_bytes if self.whole_columns else self.tiling.column_bytes

    @property
    def overhang(self) -> int:
        """The bytes of a row's last column that lie beyond the row."""
        return self.tiling.all_columns * self.tiling.column_bytes - self.tiling.output.row

    @property
    def is_possible(self) -> bool:
        tiling = self.tiling
        smaller, larger = sorted((tiling.block, tiling.column_bytes))
        straddles_slabs = tiling.conv.blocked_output and larger % smaller
        return not straddles_slabs and (self.whole_columns or not self.overhang)

    @property
    def closes_up(self) -> bool:
        """Whether unused lanes leave gaps between the columns."""
        return self.tiling.stored < self.tiling.block

    @property
    def piece(self) -> int:
        """The bytes that are stored at once."""
        size = min(self.tiling.dot.machine.vector_bytes, self.length - self.overhang)
        # Halide 21 cannot cut a vector into whole registers and one lane.
        return size - (size % self.tiling.dot.lanes == 1 < size)

    @property
    def is_aligned(self) -> bool:
        """Whether every piece starts on a vector's boundary, or on that of its own size."""
        return all(step % self.piece == 0 for step in (self.length, self.tiling.output.row, self.pitch))

    @property
    def needs_many_masks(self) -> bool:
        """HVX stores part of a vector through a mask, which differs with its place in the vector."""
        return self._is_short and self.tiling.column_bytes % HVX_BYTES != 0

    @property
    def pieces(self) -> int:
        """In a stretch."""
        return ceil_div(self.length, self.piece)

    def piece_start(self, piece: hl.Expr, tile: hl.Expr, image: hl.Expr) -> hl.Expr:
        """Within its stretch."""
        tiling, start = self.tiling, start_of(piece, self.piece, self.length)
        if not self.overhang:
            return start
        # Only the last tile of the last band reaches the row's end.
        ends_row = tiling.band_start(image) + tiling.first_column(tile) + tiling.pixels == tiling.all_columns
        return hl.select(ends_row, hl.min(start, self.length - self.overhang - self.piece), start)

    def offset(self, stretch: hl.Expr, tile: hl.Expr, row: hl.Expr, image: hl.Expr, block: hl.Expr) -> hl.Expr:
        """Where a stretch starts in the output."""
        tiling, first = self.tiling, self.tiling.first_channel(block)
        if tiling.conv.blocked_output:
            first = first // tiling.column_bytes * self.slab_bytes + first % tiling.column_bytes
        start = tiling.output_row(row, image) + tiling.first_column(tile) * tiling.column_bytes + first
        return start + stretch * self.pitch

    @cached_property
    def order(self) -> hexrig.Array:
        """The accumulators in the output's order, as pixel x vectors + vector. A row narrows into one vector."""
        tiling, slabs = self.tiling, self.count if self.whole_columns else 1
        order = np.arange(tiling.pixels * tiling.vectors).reshape(tiling.pixels, slabs, -1).swapaxes(0, 1).ravel()
        # LLVM would take a short stretch out of a longer vector in words.
        together = tiling.vectors if self._is_short else 2
        return np.pad(order, (0, -len(order) % together), "edge").reshape(-1, together)

    @property
    def scaled_length(self) -> int:
        """From one stretch to the next, among those vectors."""
        return round_up(self.length, 2 * self.tiling.dot.lanes) if self._is_short else self.length

    @property
    def _is_short(self) -> bool:
        """Whether the stretches are columns, and each less than an HVX vector."""
        return self.tiling.dot.machine.hvx and not self.whole_columns and self.length < HVX_BYTES

    @cached_property
    def mixes(self) -> tuple[hexrig.Array, hexrig.Array]:
        """The different rows of `order`, as vectors of the block, and which of them each row is."""
        mixes, which = np.unique(self.order % self.tiling.vectors, axis=0, return_inverse=True)
        return mixes, which.ravel()
