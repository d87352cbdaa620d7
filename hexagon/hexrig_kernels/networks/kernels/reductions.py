"""Softmax, the product of two tensors, and float pooling."""

import math
from collections.abc import Sequence

import halide as hl

from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.graph import Pool
from hexrig_kernels.networks.kernels.base import PARALLEL_WORK, Kernel, Operand, clamp_float, sweep
from hexrig_kernels.requantize import OutputRange, requantize

# The integer softmax has powers and probabilities of this many bits, which float32 holds exactly.
PROBABILITY_BITS = 24
RECIPROCAL_BITS = 62
RESCALE_BITS = 14


class Softmax(Kernel, frozen=True):
    """Along the middle of three dimensions. Bytes come with a table of powers, and for bytes out a rescaling."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        inner, index, outer = at = output.variables()
        source, along = inputs[0].func, hl.RDom([(0, output.extents[1])])
        peak, power, total, factor = (hl.Func(name) for name in ("peak", "power", "total", "factor"))
        peak[inner, outer] = source[inner, 0, outer]
        peak[inner, outer] = hl.max(peak[inner, outer], source[inner, along.x, outer])
        if inputs[0].is_float:
            power[at] = hl.exp(source[at] - peak[inner, outer])
            total[inner, outer] += hl.f64(power[inner, along.x, outer])
            factor[inner, outer] = 1 / hl.f32(total[inner, outer])
            output.func[at] = power[at] * factor[inner, outer]
        else:
            power[at] = hl.u64(hl.u32(inputs[1].func[hl.i32(peak[inner, outer] - source[at])]))
            total[inner, outer] += power[inner, along.x, outer]
            factor[inner, outer] = (hl.u64(1) << RECIPROCAL_BITS) / total[inner, outer]
            share = hl.rounding_shift_right(power[at] * factor[inner, outer], RECIPROCAL_BITS - PROBABILITY_BITS)
            if output.is_float:
                output.func[at] = hl.f32(hl.i32(share)) * hl.f32(2.0**-PROBABILITY_BITS)
            else:
                multiplier, zero = (hl.u64(inputs[2].func[position]) for position in range(2))
                steps = hl.rounding_shift_right(share * multiplier, PROBABILITY_BITS + RESCALE_BITS)
                output.func[at] = hl.u8(hl.min(steps + zero, 255))
        output.func.reorder(index, inner, outer)
        for func in (peak, total, factor):
            func.compute_at(output.func, inner)
        if output.extents[2] > 1 and math.prod(output.extents) >= PARALLEL_WORK:
            output.func.parallel(outer)
        machine.place(output.func)


def _factors(inputs: Sequence[Operand], at: Sequence[hl.Var]) -> tuple[hl.Expr, hl.Expr]:
    column, row, *batch = at
    along = hl.RDom([(0, inputs[0].extents[0])])
    # An extent of 1 would hide the reduction's variable, so the inner dimensions do not broadcast.
    left, right = ([0 if n == 1 else v for v, n in zip(batch, side.extents[2:], strict=True)] for side in inputs[:2])
    return inputs[0].func[[along.x, row, *left]], inputs[1].func[[column, along.x, *right]]


class FloatMatMul(Kernel, frozen=True):
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        left, right = _factors(inputs, at)
        output.func[at] = clamp_float(hl.sum(left * right), self.low, self.high)
        sweep(output, at, machine, work=inputs[0].extents[0])


class FixedMatMul(Kernel, frozen=True):
    """The operands, then their two zero points and the `half`, `shift` and `multiplier` of a `Rescale`."""

    result: OutputRange

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        left, right = _factors(inputs, at)
        left_zero, right_zero, half, shift, multiplier = (inputs[2].func[index] for index in range(5))
        total = hl.sum(hl.widening_mul(hl.i16(left) - hl.i16(left_zero), hl.i16(right) - hl.i16(right_zero)))
        output.func[at] = requantize(total + half, shift, hl.i16(multiplier), self.result)
        sweep(output, at, machine, work=inputs[0].extents[0])


class FloatPool(Kernel, frozen=True):
    pool: Pool

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        channel, x, y, batch = at = output.variables()
        window, (_, width, height, _) = self.pool.window, inputs[0].extents
        taps = hl.RDom([(0, window.x.filter), (0, window.y.filter)])
        column, row = window.x.source(x, taps.x), window.y.source(y, taps.y)
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        value = inputs[0].func[channel, hl.clamp(column, 0, width - 1), hl.clamp(row, 0, height - 1), batch]
        if self.pool.kind == "max":
            output.func[at] = hl.maximum(hl.select(inside, value, hl.Float(32).min()))
        else:
            output.func[at] = hl.sum(hl.select(inside, value, 0.0)) / hl.f32(hl.sum(hl.i32(inside)))
        sweep(output, at, machine, work=window.taps)
