"""The products of one tile: output channels in the lanes, and a few bytes of one column as the scalar operand."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.packing import BIAS, ZERO
from hexrig_kernels.convolution.problem import WORD
from hexrig_kernels.convolution.staging import Rows
from hexrig_kernels.convolution.stretches import Stretches
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import block, image, lane, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.machine import require_dense

channel, pixel, tile = hl.vars("channel pixel tile")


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
    dot, down = tiling.dot, tiling.window.y
    turns = tiling.run // dot.width // tiling.unrolling
    extents = dot.width, tiling.unrolling, turns, tiling.runs, down.filter, tiling.slabs
    r = hl.RDom([(0, extent) for extent in extents], "tap")
    byte, unrolled, turn, run, tap, slab = (r[index] for index in range(len(extents)))
    first_byte, first_slab = tiling.first_input(block)
    at, counter = tiling.first_column(tile) + pixel, tile + row + block
    within = turn * tiling.unrolling + unrolled
    along = at * tiling.step + first_byte + run * tiling.run_step + within * dot.width + byte
    if dot.machine.hvx and tiling.blocks * tiling.slabs > 1 and turns > 1 and not tiling.conv.is_pointwise:
        # In a deep nest of loops whose addresses it can follow, LLVM gives every load an address register of its own.
        along += constants.nothing(slab + tap + run + counter) * WORD
    activation = rows[along, first_slab + slab, row * down.stride + tap * down.dilation, image]
    line = (block * tiling.slabs + slab) * down.filter + tap
    step = (line * tiling.runs + run) * turns * tiling.unrolling + within
    if tiling.depth == dot.width * tiling.unrolling:
        step += constants.nothing(counter)
    weight = constants.weights[channel * dot.width + byte, step]
    bias = constants.offsets[channel, BIAS, block + constants.nothing(counter)]

    accumulator = hl.Func(f"{name}_accumulator")
    where = channel, pixel, tile, row, image, block
    if sums:
        # Unsigned sums may wrap, and come right in the end.
        accumulator[where] = hl.u32(bias) - sums[at + constants.nothing(counter), row, image, block]
        accumulator[where] += hl.u32(weight) * hl.u32(activation)
    else:
        accumulator[where] = bias
        accumulator[where] += hl.i32(activation) * hl.i32(hl.i8(weight))

    accumulator.bound(channel, 0, tiling.block).bound(pixel, 0, tiling.pixels).store_in(hl.MemoryType.Register)
    accumulator.split(channel, channel, lane, dot.lanes).vectorize(lane).unroll(channel).unroll(pixel)
    stage = accumulator.update().split(channel, channel, lane, dot.lanes)
    stage.reorder(byte, lane, pixel, channel, unrolled, turn, run, tap, slab)
    stage.atomic().vectorize(byte).vectorize(lane).unroll(pixel).unroll(channel).unroll(unrolled)
    return accumulator
