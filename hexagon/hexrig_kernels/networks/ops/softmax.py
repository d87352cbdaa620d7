"""Softmax.

In a quantised graph it takes bytes or floats, and gives probabilities of 24 bits, so that a classifier's small ones
survive. The `softmax` workload's kernel gives 256ths, which is too coarse for that.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import PARALLEL_WORK, Kernel, Operand, trips_to_a_task
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.shared.onnx_node import reader

# The integer softmax has powers and probabilities of this many bits, which float32 holds exactly.
_PROBABILITY_BITS = 24
_RECIPROCAL_BITS = 62
_RESCALE_BITS = 14
# A float score's gap below the largest is kept in 16 bits, which reach 32.
_GAP_FRACTION_BITS = 11


def softmax(scores: Array, axis: int) -> Array:
    """Turn scores into probabilities along one axis, in NumPy."""
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


@dataclass(frozen=True)
class Softmax(Operator):
    """Turns scores into probabilities along one axis."""

    axis: int

    saturates = True
    gives_probabilities = True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return softmax(operands[0], self.axis + 1)

    def can_give_floats(self, graph: Graph, layer: Layer) -> bool:
        return True

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        scores, axis, tables = operands[0], self.axis + 1, _powers(graph, layer).astype(np.int64)
        gaps = scores.max(axis, keepdims=True) - scores
        if graph.is_float(layer.inputs[0]):
            high, low = np.divmod(np.minimum(gaps * 2**_GAP_FRACTION_BITS, 2**16 - 1).astype(np.int32), 256)
            powers = tables[0, high] * tables[1, low] >> _PROBABILITY_BITS
        else:
            powers = tables[0, gaps]
        reciprocal = (1 << _RECIPROCAL_BITS) // powers.sum(axis, keepdims=True)
        shares = _rounded(powers * reciprocal, _RECIPROCAL_BITS - _PROBABILITY_BITS)
        if graph.is_float(layer.output):
            return np.asarray(np.ldexp(shares.astype(np.float32), -_PROBABILITY_BITS))
        multiplier, zero = _rescaling(graph, layer).tolist()
        scaled = _rounded(shares * multiplier, _PROBABILITY_BITS + _RESCALE_BITS)
        return np.asarray(np.minimum(scaled + zero, 255), np.uint8)

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        lowering.call(layer.name, FloatSoftmax(), *lowering.along_axis(layer, self.axis))

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph, (source, output) = lowering.graph, lowering.along_axis(layer, self.axis)
        rescaling = [] if graph.is_float(layer.output) else [_rescaling(graph, layer)]
        lowering.call(layer.name, FixedSoftmax(), source, _powers(graph, layer), *rescaling, output)


def _powers(graph: Graph, layer: Layer) -> Array:
    """By a score's gap below the largest: one table for bytes, or for floats one for each byte of the gap."""
    source = graph.tensors[layer.inputs[0]].quantization
    scales = [source.scale] if source else [2.0 ** (8 - _GAP_FRACTION_BITS), 2.0**-_GAP_FRACTION_BITS]
    return np.asarray(np.rint(np.ldexp(np.exp(-np.outer(scales, np.arange(256))), _PROBABILITY_BITS)), np.int32)


def _rescaling(graph: Graph, layer: Layer) -> Array:
    """The multiplier and the zero point, where the probabilities are bytes."""
    output = graph.quantization(layer.output)
    return np.array([min(round(2**_RESCALE_BITS / output.scale), 2**31 - 1), output.zero], np.int32)


def _rounded(values: Array, bits: int) -> Array:
    return np.asarray(values + (1 << bits - 1) >> bits)


class FloatSoftmax(Kernel, frozen=True):
    """The kernel of a float32 Softmax, along the middle of three dimensions."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        _define(inputs[0], output, machine, lambda gap: hl.exp(-gap), lambda total: 1 / hl.f32(total), operator.mul)


class FixedSoftmax(Kernel, frozen=True):
    """The kernel of a Softmax in an int8 network.

    It takes bytes or floats, tables of powers, and for bytes out a multiplier and a zero point.
    """

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, table = inputs[0], inputs[1].func

        def power(gap: hl.Expr) -> hl.Expr:
            if not source.is_float:
                return table[hl.i32(gap), 0]
            fixed = hl.u16(hl.min(gap * 2**_GAP_FRACTION_BITS, 2**16 - 1))
            product = hl.widening_mul(table[hl.i32(fixed >> 8), 0], table[hl.i32(fixed & 255), 1])
            return hl.i32(product >> _PROBABILITY_BITS)

        def finish(own: hl.Expr, reciprocal: hl.Expr) -> hl.Expr:
            share = _rounding_shift(hl.i64(own) * reciprocal, _RECIPROCAL_BITS - _PROBABILITY_BITS)
            if output.is_float:
                return hl.f32(hl.i32(share)) * hl.f32(2.0**-_PROBABILITY_BITS)
            multiplier, zero = (inputs[2].func[position] for position in range(2))
            return hl.u8(hl.min(_rounding_shift(share * multiplier, _PROBABILITY_BITS + _RESCALE_BITS) + zero, 255))

        _define(source, output, machine, power, lambda total: (hl.i64(1) << _RECIPROCAL_BITS) / total, finish)


def _rounding_shift(value: hl.Expr, bits: int) -> hl.Expr:
    return (value + (hl.i64(1) << bits - 1)) >> bits


def _define(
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
    if output.extents[2] > 1 and (size := math.prod(output.extents)) >= PARALLEL_WORK:
        output.func.parallel(outer, trips_to_a_task(output.extents[2], size), hl.TailStrategy.GuardWithIf)
    machine.place(output.func)


ONNX = {"Softmax": reader(lambda node: node.add(Softmax(node.attributes.get("axis", -1) % len(node.shape))), "axis")}
