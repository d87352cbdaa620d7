"""How a tile's sums are cut into loops: the products, and the window sums that go with them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.machine import ceil_div, round_up
from hexrig_kernels.requantize import Method

# LLVM pipelines a loop of about this many products with no gap. Shorter and longer ones lose a packet a turn.
LOOP_PRODUCTS = 50
# With more scalar loads in a loop over a window, LLVM stops sharing one address register among them.
MOST_LOADS = 24
# Where several loops follow each other it never does, and each load takes a register.
MOST_STAGGERED_LOADS = 18
# In a tile of these vectors and pixels, LLVM loads weights just before their use. Its shortest loop stalls least.
STALLING_TILE = 2, 7
# The last few dot products of a shallow tile follow its loop. One pixel is then scaled beside the next one's products.
TAIL_DOTS, MOST_DOTS_WITH_TAIL = 2, 48
# From this many pixels, a slab has too few turns of a loop to repay starting it.
WIDE_TILE = 7
# The registers that hold no weight, bias, shift or sum. Other methods than the late shift need too many to gain.
_FREE_REGISTERS = 2


class DotLoop(NamedTuple):
    """A loop over some of the dot products along every run, `unrolling` of them in each turn."""

    dots: range
    unrolling: int
    vectors: float
    """How many of the tile's vectors take part in one of them, on average."""


@dataclass(frozen=True)
class Reduction:
    """Plans the loops that sum one tile."""

    tiling: Tiling

    @cached_property
    def spans(self) -> list[range]:
        """For each vector, the dots of a run in which it has weights.

        In a folded column, a vector holds only some of the pixels, and skips what only the others read.
        """
        tiling, width = self.tiling, self.tiling.dot.width
        if tiling.fold == 1 or tiling.block < tiling.column_bytes or tiling.is_deep or not tiling.dot.machine.hvx:
            return [range(tiling.run // width)] * tiling.vectors
        spans = []
        for lane in range(0, tiling.block, tiling.dot.lanes):
            ends = lane, min(lane + tiling.dot.lanes, tiling.stored) - 1
            first, last = (end % tiling.column_bytes // tiling.output.channels for end in ends)
            start, stop = first * tiling.window.x.stride, tiling.window.x.reach(last + 1)
            spans.append(
                range(start * tiling.pixel_bytes // width, ceil_div(min(stop * tiling.pixel_bytes, tiling.run), width))
            )
        return spans

    @property
    def is_staggered(self) -> bool:
        """Whether the tile's vectors read different parts of a run."""
        return len(set(self.spans)) > 1

    @property
    def stalls(self) -> bool:
        """Whether the tile is the `STALLING_TILE`."""
        return self.tiling.dot.machine.hvx and (self.tiling.vectors, self.tiling.pixels) == STALLING_TILE

    @property
    def weights(self) -> int:
        """The vectors of weights that a tile reads."""
        tiling = self.tiling
        return tiling.window.y.filter * tiling.slabs * tiling.runs * sum(map(len, self.spans))

    @property
    def holds_constants(self) -> bool:
        """Whether the weights, the biases and the shifts stay in registers from one tile to the next."""
        tiling = self.tiling
        needed = self.weights + tiling.vectors * (tiling.pixels + 2) + _FREE_REGISTERS
        return tiling.unrolled and tiling.method == Method.LATE_SHIFT and needed <= tiling.dot.registers

    @property
    def has_tail(self) -> bool:
        """Whether the last of `dot_loops` is the `TAIL_DOTS`."""
        tiling, dots = self.tiling, self.tiling.run // self.tiling.dot.width
        is_one_loop = tiling.depth == tiling.run and not (self.is_staggered or self._is_short or tiling.unrolled)
        has_registers = tiling.dot.machine.hvx and not (tiling.crowded and tiling.method == Method.PRODUCT)
        return has_registers and is_one_loop and 3 * TAIL_DOTS < dots <= MOST_DOTS_WITH_TAIL and dots % 2 == 0

    @property
    def _is_short(self) -> bool:
        """Unrolled whole, a short run lets overlapping windows share their loads, or spares a loop for each slab."""
        tiling, weights = self.tiling, sum(map(len, self.spans))
        if tiling.dot.machine.hvx and tiling.conv.is_pointwise and tiling.slabs > 1 and tiling.pixels >= WIDE_TILE:
            return True
        fits = weights + tiling.vectors * tiling.pixels < tiling.dot.registers
        return fits and weights * tiling.pixels <= 3 * LOOP_PRODUCTS

    @cached_property
    def dot_loops(self) -> list[DotLoop]:
        """The loops that sum a tile, one after another. A new one starts wherever a vector joins or leaves."""
        tiling, dots = self.tiling, self.tiling.run // self.tiling.dot.width
        if self._is_short or tiling.unrolled:
            return [DotLoop(range(dots), dots, sum(map(len, self.spans)) / dots)]
        if self.has_tail:
            tail = range(dots - TAIL_DOTS, dots)
            return [self._dot_loop(range(tail.start)), DotLoop(tail, TAIL_DOTS, tiling.vectors)]
        edges = sorted({edge for span in self.spans for edge in (span.start, span.stop)})
        dot_loops = (self._dot_loop(range(start, stop)) for start, stop in pairwise(edges))
        return [loop for loop in dot_loops if loop.vectors]

    def _dot_loop(self, dots: range) -> DotLoop:
        vectors, pixels = sum(dots.start in span for span in self.spans), self.tiling.pixels
        most = (
            4
            if self.tiling.conv.is_pointwise
            else (MOST_STAGGERED_LOADS if self.is_staggered else MOST_LOADS) // pixels
        )
        # With one vector, a short loop would spend much of its time on its first loads.
        most *= 2 if self.tiling.vectors == 1 else 1
        factors = [factor for factor in (1, 2, 3, 4) if len(dots) % factor == 0 and factor <= most]
        if self.stalls and 2 in factors:
            return DotLoop(dots, 2, vectors)
        return DotLoop(dots, min(factors, key=lambda factor: abs(factor * vectors * pixels - LOOP_PRODUCTS)), vectors)

    def turns(self, loop: DotLoop) -> tuple[int, int, int, int]:
        """The turns of a loop along a run, and of the loops round it: over runs, the filter's rows and slabs."""
        return len(loop.dots) // loop.unrolling, self.tiling.runs, self.tiling.window.y.filter, self.tiling.slabs

    @cached_property
    def lengths(self) -> list[int]:
        """The different lengths of the spans, in bytes. Each has window sums of its own."""
        return sorted({len(span) * self.tiling.dot.width for span in self.spans})

    @cached_property
    def sum_costs(self) -> dict[int, float]:
        """The packets that a row's window sums take, for each possible `sum_unit`."""
        tiling, lanes, vector = self.tiling, self.tiling.dot.lanes, self.tiling.dot.machine.vector_bytes
        lines, own_sums = tiling.window.y.filter * tiling.slabs, tiling.blocks if tiling.conv.groups > 1 else 1
        costs = {}
        if not self.is_staggered:
            loads = lines * tiling.runs * ceil_div(tiling.run, vector)
            costs[0] = round_up(tiling.columns, lanes) * (loads + 2.5) * own_sums
        if tiling.dot.machine.hvx:
            starts = [span.start * tiling.dot.width for span in self.spans]
            starts += tiling.first_inputs.tolist() if tiling.reads_part_of_a_pixel else []
            unit = math.gcd(
                tiling.column_pitch, vector // 2, (tiling.runs > 1) * tiling.run_pitch, *self.lengths, *starts
            )
            vectors = round_up(tiling.reach, unit * lanes) // vector
            summed = ceil_div(tiling.reach, vector) if tiling.reach < unit * lanes else vectors
            slides = ceil_div(tiling.columns * tiling.column_pitch // unit, lanes)
            cost = summed * lines + vectors + slides * sum(tiling.runs * length // unit + 1 for length in self.lengths)
            costs[unit] = cost if tiling.reads_part_of_a_pixel else cost * own_sums
        return costs

    @property
    def sum_unit(self) -> int:
        """The bytes in the partial sums that neighbouring windows share, or 0 if each window is summed alone."""
        return min(self.sum_costs, key=self.sum_costs.__getitem__)
