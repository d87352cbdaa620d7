"""Float convolution with the channels last, on an input that is already padded."""

import math
from collections.abc import Sequence

import halide as hl

from hexrig_kernels.machine import Machine, ceil_div
from hexrig_kernels.networks.codegen.kernels.base import PARALLEL_WORK, Kernel, Operand, clamp_float, sweep
from hexrig_kernels.window import Window

# Enough tasks to keep a few threads level, and few enough that handing them out costs nothing.
_TASKS = 16


class FloatConv(Kernel, frozen=True):
    """Takes (channel, group, x, y, batch), weights (lane, channel, tap x, tap y, block, group), bias and a residual.

    A tile is one block of output channels by `pixels` neighbours, and stays in registers.
    """

    window: Window
    pixels: int
    weights_stay: bool  # whether one block's weights meet every pixel before the next block's are read
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, weights, bias, *residuals = inputs
        channel, group, x, y, batch = at = output.variables()
        block_size, depth, *_ = weights.extents
        taps = hl.RDom([(0, depth), (0, self.window.x.filter), (0, self.window.y.filter)])
        total = hl.Func("total")
        total[at] = bias.func[channel, group]
        total[at] += (
            weights.func[channel % block_size, taps.x, taps.y, taps.z, channel // block_size, group]
            * source.func[taps.x, group, self.window.x.source(x, taps.y), self.window.y.source(y, taps.z), batch]
        )
        output.func[at] = clamp_float(sum((term.func[at] for term in residuals), total[at]), self.low, self.high)

        block, tile, task = hl.Var("block"), hl.Var("tile"), hl.Var("task")
        func = output.func
        func.split(channel, block, channel, block_size, hl.TailStrategy.GuardWithIf)
        func.split(x, tile, x, self.pixels, hl.TailStrategy.ShiftInwards)
        loops = [tile, y, batch, block, group] if self.weights_stay else [block, group, tile, y, batch]
        func.reorder(channel, x, *loops).unroll(x)
        total.compute_at(func, loops[0]).bound_extent(channel, block_size).unroll(x)
        total.update().reorder(channel, x, taps.x, taps.y, taps.z).unroll(x)
        for stage in (func, total, total.update()):
            stage.unroll(channel) if machine.hvx else stage.vectorize(channel)
        if depth <= 4:
            total.update().unroll(taps.x)
        if math.prod(output.extents) * depth * self.window.taps >= 16 * PARALLEL_WORK:
            first, *others = loops[3:] if self.weights_stay else loops[2:]
            func.rename(first, task)
            for loop in others:
                func.fuse(task, loop, task)
            tiles = ceil_div(output.extents[2], self.pixels) * math.prod(output.extents[3:])
            func.parallel(task, 1 if self.weights_stay else ceil_div(tiles, _TASKS), hl.TailStrategy.GuardWithIf)


class FloatDepthwise(Kernel, frozen=True):
    """Takes (channel, x, y, batch), weights (channel, tap x, tap y) and bias."""

    window: Window
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, weights, bias = (operand.func for operand in inputs)
        channel, x, y, batch = at = output.variables()
        taps = hl.RDom([(0, self.window.x.filter), (0, self.window.y.filter)])
        total = hl.Func("total")
        total[at] = bias[channel]
        total[at] += (
            weights[channel, taps.x, taps.y]
            * source[channel, self.window.x.source(x, taps.x), self.window.y.source(y, taps.y), batch]
        )
        output.func[at] = clamp_float(total[at], self.low, self.high)
        sweep(output, at, machine, work=self.window.taps)
