"""Pow. In int8 it is 2 to the power of (exponent * log2 |base|), from tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.power import Power
from hexrig_kernels.networks.ops.shared.elementwise import Elementwise, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader

# Logarithms have this many bits after the point, and the table of their powers has 14.
_FRACTION_BITS = 8
_POWER_BITS = 14
# The logarithm of a base that was rounded to zero is taken to be this far below that of one step.
_BELOW_ONE_STEP = 4


@dataclass(frozen=True)
class Pow(Elementwise):
    """One tensor to the power of another. In int8, a negative base takes its sign from the nearest whole exponent."""

    def apply(self, base: Array, exponent: Array) -> Array:
        return np.asarray(base**exponent)

    def expression(self, base: hl.Expr, exponent: hl.Expr) -> hl.Expr:
        return hl.pow(base, exponent)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        logarithms, exponents, powers, numbers = (each.astype(np.int64) for each in _tables(graph, layer))
        shift, offset, zero, low, high = numbers.tolist()
        logarithm, exponent = logarithms[operands[0]], exponents[operands[1]]
        whole, fraction = np.divmod(((logarithm >> 1) * (exponent >> 1) >> shift) + offset, 1 << _FRACTION_BITS)
        size = ((powers[fraction] << 2 >> np.clip(_POWER_BITS + 1 - whole, 0, 31)) + 1) >> 1
        return np.asarray(np.clip(zero + np.where(logarithm & exponent & 1, -size, size), low, high), np.uint8)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        lowering.elementwise(layer, FixedPow(), whole=_tables(lowering.graph, layer))


def _tables(graph: Graph, layer: Layer) -> list[Array]:
    """By base, its logarithm; by exponent, its value; by fraction, its power of 2; and the kernel's other numbers.

    The lowest bit of the first two says whether the base is negative, and whether the exponent is odd.
    """
    base, exponent, output = map(graph.quantization, [*layer.inputs, layer.output])
    bases, exponents = (each.dequantize(each.integers).astype(np.float64) for each in (base, exponent))
    logarithms = np.log2(np.maximum(np.abs(bases), base.scale / 2**_BELOW_ONE_STEP))
    tables, shift = [], -_FRACTION_BITS
    for values, flags in (logarithms, bases < 0), (exponents, np.rint(exponents) % 2):
        bits = min(14 - math.frexp(np.abs(values).max() * 1.001)[1], 19)
        tables.append((2 * np.rint(np.ldexp(values, bits)) + flags).astype(np.int16))
        shift += bits
    # Each fraction was rounded down, so it stands for the middle of its interval.
    powers = np.rint(np.exp2(_POWER_BITS + (np.arange(1 << _FRACTION_BITS) + 0.5) / (1 << _FRACTION_BITS)))
    numbers = [max(shift, 0), round(-math.log2(output.scale) * 2**_FRACTION_BITS), output.zero, *graph.clamp(layer)]
    return [*tables, powers.astype(np.int16), np.array(numbers, np.int32)]


class FixedPow(Kernel, frozen=True):
    """The int8 kernel of a `Pow`. It takes the two operands, and then what `_tables` gives."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        logarithm, exponent = (
            table.func[hl.i32(operand.broadcast(at, output, machine))]
            for operand, table in zip(inputs[:2], inputs[2:4], strict=True)
        )
        shift, offset, zero, low, high = (inputs[5].func[index] for index in range(5))
        total = (hl.widening_mul(logarithm >> 1, exponent >> 1) >> hl.u32(shift)) + offset
        places = hl.u32(hl.clamp(_POWER_BITS + 1 - (total >> _FRACTION_BITS), 0, 31))
        size = ((hl.i32(inputs[4].func[hl.i32(hl.u8(total))]) << 2 >> places) + 1) >> 1
        output.func[at] = hl.u8(hl.clamp(zero + size * hl.i32(1 - 2 * (logarithm & exponent & 1)), low, high))
        sweep(output, at, machine)


def _read(node: Node) -> str:
    if node.is_constant(1) and np.unique(node.constant(1)).size == 1 and node.input_shape() == node.shape:
        return node.add(Power(float(node.constant(1).flat[0])))
    return binary(node.builder, node.name, Pow(), node.tensor(0), node.tensor(1))


ONNX = {"Pow": reader(_read)}
