"""The products of one tile: output channels in the lanes, and a few bytes of one column as the scalar operand."""

from dataclasses import dataclass

import halide as hl
import os

from hexrig_kernels.convolution.packing import BIAS, ZERO
from hexrig_kernels.convolution.staging import Rows
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import block, image, lane, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.shape import Tensor

channel, pixel, tile = hl.vars("channel pixel tile")
IN_TILE = channel, pixel, tile, row, image, block


@dataclass(frozen=True)
class Constants:
    """The arrays of `packing.Packed`, and the input's zero point."""

    weights: Tensor
    offsets: Tensor
    multipliers: Tensor
    input_zero: hl.Expr

    @property
    def zero(self) -> hl.Expr:
        """A 0 that no compiler knows of."""
        return self.offsets[0, ZERO, 0]

    def unhoistable(self, index: hl.Expr, counter: hl.Expr) -> hl.Expr:
        """`index`, seeming to vary with `counter`. LLVM would load constants before the tile loop, and spill them."""
        return hl.unsafe_promise_clamped(index + (self.zero & counter), index, index)


def accumulate(name: str, rows: Rows, sums: WindowSums | None, constants: Constants, tiling: Tiling) -> hl.Func:
    """The bias plus the products, in 32 bits, indexed by `IN_TILE`. Compute it once for each tile."""
    dot, down = tiling.dot, tiling.conv.window.y
    steps = tiling.run // dot.width
    r = hl.RDom([(0, dot.width), (0, steps), (0, tiling.runs), (0, down.filter)], "tap")
    at = tiling.first_column(tile) + pixel
    along = at * tiling.step + tiling.run_start(block) + r.z * tiling.run_step + r.y * dot.width + r.x
    activation = rows[along, row * down.stride + r.w * down.dilation, image]
    step = ((block * down.filter + r.w) * tiling.runs + r.z) * steps + r.y
    weight = constants.weights[channel * dot.width + r.x, step]
    counter = tile + row + block
    bias = constants.offsets[channel, BIAS, constants.unhoistable(block, counter)]

    accumulator = hl.Func(f"{name}_accumulator")
    if sums:
        # Unsigned sums may wrap, and come right in the end.
        accumulator[IN_TILE] = hl.u32(bias) - sums[constants.unhoistable(at, counter), row, image, block]
        accumulator[IN_TILE] += hl.u32(weight) * hl.u32(activation)
    else:
        accumulator[IN_TILE] = bias
        accumulator[IN_TILE] += hl.i32(activation) * hl.i32(hl.i8(weight))

    accumulator.bound(channel, 0, tiling.block).bound(pixel, 0, tiling.pixels).store_in(hl.MemoryType.Register)
    accumulator.split(channel, channel, lane, dot.lanes).vectorize(lane).unroll(channel).unroll(pixel)
    unrolled = hl.RVar("unrolled")
    stage = accumulator.update().split(channel, channel, lane, dot.lanes)
    stage.split(r.y, r.y, unrolled, _unrolling(tiling, steps))
    stage.reorder(r.x, lane, pixel, channel, unrolled, r.y, r.z, r.w)
    stage.atomic().vectorize(r.x).vectorize(lane).unroll(pixel).unroll(channel).unroll(unrolled)
    return accumulator


def _unrolling(tiling: Tiling, steps: int) -> int:
    wanted = int(os.environ.get("U", 0)) or (1 if tiling.vectors * tiling.pixels > 24 else 2)
    return next(factor for factor in (wanted, 2, 3, 1) if steps % factor == 0)
