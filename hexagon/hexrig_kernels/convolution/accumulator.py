"""The products of one tile: output channels in the lanes, and a few bytes of one column as the scalar operand."""

import math
from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.packing import BIAS, ZERO
from hexrig_kernels.convolution.problem import WORD
from hexrig_kernels.convolution.reduction import MOST_LOADS, Reduction, Stage
from hexrig_kernels.convolution.staging import Rows
from hexrig_kernels.convolution.stretches import Stretches
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import block, image, lane, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.gather import choose
from hexrig_kernels.machine import require_dense
from hexrig_kernels.rows import last_update

channel, pixel, tile = hl.vars("channel pixel tile")
WHERE = channel, pixel, tile, row, image, block


@dataclass(frozen=True)
class Constants:
    """The arrays of `packing.Packed`, and the input's zero point."""

    weights: hl.ImageParam
    offsets: hl.ImageParam
    multipliers: hl.ImageParam
    input_zero: hl.Expr

    def require_layout(self, tiling: Tiling) -> None:
        require_dense(self.weights, tiling.weights_extents)
        require_dense(self.offsets, (tiling.block, ZERO + 1, tiling.blocks))
        require_dense(self.multipliers, (2 * tiling.dot.lanes, len(Stretches(tiling).pairs[0]), tiling.blocks))

    @property
    def zero(self) -> hl.Expr:
        """A 0 that no compiler knows of."""
        return self.offsets[0, ZERO, 0]

    def nothing(self, counter: hl.Expr) -> hl.Expr:
        """A 0 that seems to vary with `counter`. LLVM would load constants before the tile loop, and spill them."""
        return hl.unsafe_promise_clamped(self.zero & counter, 0, 0)


def accumulate(name: str, rows: Rows, sums: WindowSums | None, constants: Constants, tiling: Tiling) -> hl.Func:
    """The bias plus the products, in 32 bits, by channel, pixel, tile, row, image and block."""
    at, counter = tiling.first_column(tile) + pixel, tile + row + block
    bias = constants.offsets[channel, BIAS, block + constants.nothing(counter)]
    accumulator = hl.Func(f"{name}_accumulator")
    if sums:
        # Unsigned sums may wrap, and come right in the end.
        which = channel // tiling.dot.lanes
        accumulator[WHERE] = hl.u32(bias) - sums[at + constants.nothing(counter), which, row, image, block]
    else:
        accumulator[WHERE] = bias
    accumulator.bound(channel, 0, tiling.block).bound(pixel, 0, tiling.pixels).store_in(hl.MemoryType.Register)
    accumulator.split(channel, channel, lane, tiling.dot.lanes).vectorize(lane).unroll(channel).unroll(pixel)
    reduction = Reduction(tiling)
    for stage in reduction.stages:
        _add_products(accumulator, rows, constants, reduction, stage)
    return accumulator


def _add_products(accumulator: hl.Func, rows: Rows, constants: Constants, reduction: Reduction, stage: Stage) -> None:
    tiling, counter = reduction.tiling, tile + row + block
    dot, down, turns = tiling.dot, tiling.window.y, len(stage.steps) // stage.unrolling
    extents = dot.width, stage.unrolling, turns, tiling.runs, down.filter, tiling.slabs
    r = hl.RDom([(0, extent) for extent in extents], "tap")
    byte, unrolled, turn, run, tap, slab = (r[index] for index in range(len(extents)))
    within = stage.steps.start + turn * stage.unrolling + unrolled
    if reduction.is_staggered:
        start, stop = (
            choose(channel // dot.lanes, edges) for edges in zip(*((s.start, s.stop) for s in reduction.spans))
        )
        r.where((start <= stage.steps.start + unrolled) & (stage.steps.start + unrolled < stop))

    first_byte, first_slab = tiling.first_input(block)
    along = (tiling.first_column(tile) + pixel) * tiling.step + first_byte + run * tiling.run_step
    along = along + within * dot.width + byte
    is_deep = tiling.blocks * tiling.slabs > 1 if turns > 1 else stage.unrolling * tiling.pixels > MOST_LOADS
    if dot.machine.hvx and is_deep and not tiling.conv.is_pointwise:
        # In a deep nest of loops whose addresses it can follow, LLVM gives every load an address register of its own.
        along += constants.nothing(slab + tap + run + counter) * WORD
    activation = rows[along, first_slab + slab, row * down.stride + tap * down.dilation, image]
    line = (block * tiling.slabs + slab) * down.filter + tap
    step = (line * tiling.runs + run) * (tiling.run // dot.width) + within
    if math.prod(extents[2:]) == 1:
        step += constants.nothing(counter)
    weight = constants.weights[channel * dot.width + byte, step]
    if dot.unsigned_weights:
        accumulator[WHERE] += hl.u32(weight) * hl.u32(activation)
    else:
        accumulator[WHERE] += hl.i32(activation) * hl.i32(hl.i8(weight))

    update = last_update(accumulator).split(channel, channel, lane, dot.lanes)
    update.reorder(byte, lane, pixel, channel, unrolled, turn, run, tap, slab)
    update.atomic().vectorize(byte).vectorize(lane).unroll(pixel).unroll(channel).unroll(unrolled)
