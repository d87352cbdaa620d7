"""Layers that work on each value alone. Operands broadcast."""

import operator
from collections.abc import Sequence
from typing import Literal

import halide as hl

from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.graph import Map
from hexrig_kernels.networks.kernels.base import Kernel, Operand, clamp_float, sweep

Arithmetic = Literal["affine", "add", "sub", "mul", "div"]
_BINARY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


class FloatMap(Kernel, frozen=True):
    function: Map
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        x, alpha, beta = inputs[0].func[at], hl.f32(self.function.alpha), hl.f32(self.function.beta)
        y = {
            "clip": x,
            "leaky_relu": hl.select(x < 0, x * alpha, x),
            "sigmoid": 1 / (1 + hl.exp(hl.min(-x, 88))),  # an infinity here would be undefined
            "hard_sigmoid": hl.clamp(x * alpha + beta, 0, 1),
            "exp": hl.exp(x),
        }[self.function.kind]
        output.func[at] = clamp_float(x * y if self.function.gated else y, self.low, self.high)
        sweep(output, at, machine)


class FloatArithmetic(Kernel, frozen=True):
    kind: Arithmetic
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        a, b, *bias = (operand.broadcast(at, output, machine) for operand in inputs)
        value = a * b + bias[0] if self.kind == "affine" else _BINARY[self.kind](a, b)
        output.func[at] = clamp_float(value, self.low, self.high)
        sweep(output, at, machine)


class Lookup(Kernel, frozen=True):
    """Bytes, then a table of 256 results."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        source, table = inputs
        output.func[at] = table.func[hl.i32(source.func[at])]
        sweep(output, at, machine)


class FixedArithmetic(Kernel, frozen=True):
    """The operands, then the multipliers, offsets and numbers of a `FixedPoint`."""

    kind: Arithmetic

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        *operands, multipliers, offsets, numbers = inputs
        shift, low, high, *zeros = (numbers.func[index] for index in range(3 + len(operands)))
        values = [operand.broadcast(at, output, machine) for operand in operands]
        a, *others = (hl.i16(value) - hl.i16(zero) for value, zero in zip(values, zeros, strict=True))
        if self.kind == "affine":
            total = hl.i32(a) * multipliers.broadcast(at, output, machine) + offsets.broadcast(at, output, machine)
        elif self.kind == "mul":
            total = hl.widening_mul(a, others[0]) * multipliers.func[0] + offsets.func[0]
        elif self.kind == "div":
            total = hl.i32(a) * multipliers.func[hl.i32(values[1])] + offsets.func[0]
        else:
            total = hl.i32(a) * multipliers.func[0] + hl.i32(others[0]) * multipliers.func[1] + offsets.func[0]
        # Not u8_sat: Halide 21 would fuse it with the shift, into an instruction that only shifts by 15 or less.
        output.func[at] = hl.u8(hl.clamp(total >> hl.u32(shift), low, high))
        sweep(output, at, machine)
