"""Softmax, the product of two tensors, and float pooling."""

import math
import operator
from collections.abc import Callable, Sequence

import halide as hl

from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div
from hexrig_kernels.networks.graph import Pool
from hexrig_kernels.networks.kernels.base import PARALLEL_WORK, Kernel, Operand, clamp_float, sweep
from hexrig_kernels.requantize import OutputRange, requantize

# The integer softmax has powers and probabilities of this many bits, which float32 holds exactly.
PROBABILITY_BITS = 24
RECIPROCAL_BITS = 62
RESCALE_BITS = 14
# A float score's gap below the largest is kept in 16 bits, which reach 32.
GAP_FRACTION_BITS = 11


class FloatSoftmax(Kernel, frozen=True):
    """Along the middle of three dimensions."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        _softmax(inputs[0], output, machine, lambda gap: hl.exp(-gap), lambda total: 1 / hl.f32(total), operator.mul)


class FixedSoftmax(Kernel, frozen=True):
    """Takes bytes or floats, tables of powers, and for bytes out a multiplier and a zero point."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, table = inputs[0], inputs[1].func

        def power(gap: hl.Expr) -> hl.Expr:
            if not source.is_float:
                return table[hl.i32(gap), 0]
            steps = hl.u16(hl.min(gap * 2**GAP_FRACTION_BITS, 2**16 - 1))
            product = hl.widening_mul(table[hl.i32(steps >> 8), 0], table[hl.i32(steps & 255), 1])
            return hl.i32(product >> PROBABILITY_BITS)

        def finish(own: hl.Expr, reciprocal: hl.Expr) -> hl.Expr:
            share = _rounding_shift(hl.i64(own) * reciprocal, RECIPROCAL_BITS - PROBABILITY_BITS)
            if output.is_float:
                return hl.f32(hl.i32(share)) * hl.f32(2.0**-PROBABILITY_BITS)
            multiplier, zero = (inputs[2].func[position] for position in range(2))
            return hl.u8(hl.min(_rounding_shift(share * multiplier, PROBABILITY_BITS + RESCALE_BITS) + zero, 255))

        _softmax(source, output, machine, power, lambda total: (hl.i64(1) << RECIPROCAL_BITS) / total, finish)


def _rounding_shift(value: hl.Expr, bits: int) -> hl.Expr:
    return (value + (hl.i64(1) << bits - 1)) >> bits


def _softmax(
    source: Operand,
    output: Operand,
    machine: Machine,
    power: Callable[[hl.Expr], hl.Expr],
    invert: Callable[[hl.Expr], hl.Expr],
    finish: Callable[[hl.Expr, hl.Expr], hl.Expr],
) -> None:
    """`power` gets a score's gap below the largest, and `finish` that power and the inverted sum of them all."""
    inner, index, outer = at = output.variables()
    along = hl.RDom([(0, output.extents[1])])
    peak, powers, reciprocal = (hl.Func(name) for name in ("peak", "powers", "reciprocal"))
    peak[inner, outer] = hl.maximum(source.func[inner, along.x, outer])
    powers[at] = power(peak[inner, outer] - source.func[at])
    reciprocal[inner, outer] = invert(hl.sum(hl.cast(powers.type().with_bits(64), powers[inner, along.x, outer])))
    output.func[at] = finish(powers[at], reciprocal[inner, outer])
    output.func.reorder(index, inner, outer)
    for func in (peak, powers, reciprocal):
        func.compute_at(output.func, inner)
    if output.extents[2] > 1 and math.prod(output.extents) >= PARALLEL_WORK:
        output.func.parallel(outer, ceil_div(output.extents[2], HVX_THREADS), hl.TailStrategy.GuardWithIf)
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
