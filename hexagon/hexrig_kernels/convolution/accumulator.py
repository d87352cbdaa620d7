"""The products of one tile: output channels in the lanes, and a few bytes of one column as the scalar operand."""

import math

import halide as hl

from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.packing import BIAS
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.prefetching import weights_fetcher
from hexrig_kernels.convolution.reduction import DotLoop, Reduction
from hexrig_kernels.convolution.rows import Rows
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import block, image, lane, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.hvx.funcs import choose, last_update
from hexrig_kernels.hvx.opaque import not_carried
from hexrig_kernels.machine import WORD

channel, pixel, tile, part = hl.vars("channel pixel tile part")
WHERE = channel, pixel, tile, row, image, block, part
# Changes from one tile to the next.
COUNTER = tile + row + block


def reloading(constants: Constants, tiling: Tiling) -> hl.Expr:
    """A 0 to add to the place of a constant. Where registers cannot hold it, it is then loaded again for each tile."""
    return hl.Expr(0) if Reduction(tiling).holds_constants else constants.nothing(COUNTER)


class Sums:
    """`func` is the bias plus the products, in 32 bits, at `WHERE` with a `part` of 0.

    Compute it for each tile, or for each task where the filter is deep. Each pass is then a `part` of the accumulator.
    """

    def __init__(self, name: str, rows: Rows, sums: WindowSums | None, constants: Constants, tiling: Tiling) -> None:
        self._rows, self._constants, self._tiling, self._reduction = rows, constants, tiling, Reduction(tiling)
        nothing = reloading(constants, tiling)
        start = constants.offsets[channel, BIAS, block + nothing]
        if sums:
            # Unsigned sums may wrap, and come right in the end.
            at = tiling.first_column(tile) + pixel + nothing
            start = hl.u32(start) - sums[at, channel // tiling.dot.lanes, row, image, block]

        accumulator = self._define(f"{name}_accumulator", hl.cast(start.type(), 0) if tiling.is_deep else start)
        accumulator.store_in(hl.MemoryType.Register)
        for loop in self._reduction.dot_loops:
            self._add_products(accumulator, loop)
        self.func = self._add_passes(name, accumulator, start) if tiling.is_deep else accumulator

    def _add_products(self, accumulator: hl.Func, loop: DotLoop) -> None:
        """Add one update: accumulator += weight * activation, over this part of every run."""
        tiling, reduction, passes = self._tiling, self._reduction, Passes(self._tiling)
        dot, down, turns = tiling.dot, tiling.window.y, reduction.turns(loop)
        extents = dot.width, loop.unrolling, *(passes.extents if tiling.is_deep else turns)
        r = hl.RDom([(0, extent) for extent in extents], "tap")
        byte, unrolled, *nest = (r[index] for index in range(len(extents)))
        turn, run, tap, slab = passes.indices(part, nest, r) if tiling.is_deep else nest
        within = loop.dots.start + turn * loop.unrolling + unrolled
        if reduction.is_staggered:
            which, own = loop.dots.start + unrolled, channel // dot.lanes
            r.where(choose(own, [(span.start <= which) & (which < span.stop) for span in reduction.spans]))

        first_byte, first_slab = tiling.first_input(block)
        along = (tiling.first_column(tile) + pixel) * tiling.column_pitch + first_byte + run * tiling.run_pitch
        along = self._share_address(along + within * dot.width + byte, turns, slab + tap + run)
        activation = self._rows[along, first_slab + slab, row * down.stride + tap * down.dilation, image]
        line = (block * tiling.slabs + slab) * down.filter + tap
        place = (line * tiling.runs + run) * (tiling.run // dot.width) + within
        weight = self._constants.weights[channel * dot.width + byte, self._reload_for_each_tile(place, turns)]
        if dot.unsigned_weights:
            accumulator[WHERE] += hl.u32(weight) * hl.u32(activation)
        else:
            accumulator[WHERE] += hl.i32(activation) * hl.i32(hl.i8(weight))

        # The bytes of a word are summed within each lane, which is the dot-product instruction.
        update = last_update(accumulator).split(channel, channel, lane, dot.lanes)
        is_tail = reduction.has_tail and loop == reduction.dot_loops[-1]
        update.reorder(byte, lane, *((channel, unrolled, pixel) if is_tail else (pixel, channel, unrolled)), *nest)
        update.atomic().vectorize(byte).vectorize(lane).unroll(pixel).unroll(channel).unroll(unrolled)
        for each in nest if tiling.unrolled else []:
            update.unroll(each)

    def _add_passes(self, name: str, accumulator: hl.Func, start: hl.Expr) -> hl.Func:
        tiling, totals = self._tiling, self._define(f"{name}_totals", start)
        each = hl.RDom([(0, Passes(tiling).count)], "passes").x
        added = accumulator[*WHERE[:-1], each]
        if tiling.dot.machine.hvx:
            fetch = weights_fetcher(f"{name}_fetch_weights", self._constants, tiling).compute_at(totals, each)
            added = added + hl.cast(start.type(), fetch[0, each, 0, 0, block])
        totals[WHERE] += added
        update = totals.update().split(channel, channel, lane, tiling.dot.lanes)
        update.reorder(lane, channel, pixel, tile, row, each).vectorize(lane).unroll(channel).unroll(pixel)
        accumulator.compute_at(totals, tile)
        return totals.store_in(hl.MemoryType.Heap)

    def _define(self, name: str, start: hl.Expr) -> hl.Func:
        func, tiling = hl.Func(name), self._tiling
        func[WHERE] = start
        func.bound(channel, 0, tiling.block).bound(pixel, 0, tiling.pixels)
        return func.split(channel, channel, lane, tiling.dot.lanes).vectorize(lane).unroll(channel).unroll(pixel)

    # Workarounds for LLVM.

    def _share_address(self, along: hl.Expr, turns: tuple[int, ...], outer: hl.Expr) -> hl.Expr:
        """If it can follow the addresses through many loops, LLVM gives each load an address register of its own."""
        tiling = self._tiling
        if tiling.dot.machine.hvx and tiling.unrolled and tiling.tiles == 1 and tiling.window.y.filter > 1:
            # Halide would carry the words from one row to the next, in a vector.
            return along + not_carried(row)
        is_nested = tiling.blocks * tiling.slabs > 1 if turns[0] > 1 else self._reduction.is_staggered
        if tiling.dot.machine.hvx and is_nested and not (tiling.conv.is_pointwise or tiling.unrolled):
            return along + self._constants.nothing(outer + COUNTER) * WORD
        return along

    def _reload_for_each_tile(self, place: hl.Expr, turns: tuple[int, ...]) -> hl.Expr:
        """Where a tile has no loop, LLVM would load the weights once for all tiles, and spill them."""
        is_reloaded = self._tiling.unrolled or math.prod(turns) == 1
        return place + reloading(self._constants, self._tiling) if is_reloaded else place
