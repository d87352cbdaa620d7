"""Softmax. In a quantised graph it is the `softmax` workload's kernel, and gives bytes, 16-bit integers or floats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import HVX_BYTES, Machine
from hexrig_kernels.networks.codegen.kernels.base import PARALLEL_WORK, Kernel, Operand, trips_to_a_task
from hexrig_kernels.networks.codegen.lowering import Lowering, Order
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.shared.onnx_node import reader
from hexrig_kernels.softmax.arithmetic import Encoding, Logits, softmax_reference
from hexrig_kernels.softmax.kernel import classes_in_lanes, rows_in_lanes

# Float scores become 16-bit logits, which reach 32 below the largest.
_LOGIT_SCALE, _TOP = 2.0**-11, 2**16 - 1
# Longer rows are summed faster where they lie than they are transposed.
_MOST_TURNED_CLASSES = 640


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

    def takes_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def gives_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        scores = np.moveaxis(operands[0], self.axis + 1, -1)
        if graph.is_float(layer.inputs[0]):
            gaps = np.minimum((scores.max(-1, keepdims=True) - scores) / np.float32(_LOGIT_SCALE), _TOP)
            scores = _TOP - gaps.astype(np.uint16)
        return np.moveaxis(softmax_reference(scores, *_arithmetic(graph, layer)), -1, self.axis + 1)

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        order = lowering.natural(layer.inputs[0])
        lowering.call(layer.name, FloatSoftmax(), *lowering.along_axis(layer, self.axis, order))

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        source, output = lowering.along_axis(layer, self.axis, self._order(lowering, layer.inputs[0]))
        if source.dtype == np.float32:
            scores, source = source, lowering.plan.allocate(source.shape, np.uint16)
            lowering.call(f"{layer.name}.logits", FixedLogits(), scores, source)
        shape = source.shape[:2] if source.shape[2] == 1 else source.shape
        kernel = FixedSoftmax(*_arithmetic(lowering.graph, layer))
        lowering.call(
            layer.name, kernel, source.reshape(*shape), output.view(f"uint{8 * output.dtype.itemsize}", *shape)
        )

    def _order(self, lowering: Lowering, tensor: str) -> Order:
        """Either the classes or a vector's worth of rows must be adjacent."""
        order, shape = lowering.natural(tensor), lowering.graph.shape(tensor)
        if math.prod(shape[axis] for axis in order[order.index(self.axis) + 1 :]) >= HVX_BYTES:
            return order
        others, classes = [axis for axis in order if axis != self.axis], shape[self.axis]
        turns = lowering.target.hvx and classes <= _MOST_TURNED_CLASSES and math.prod(shape) >= classes * HVX_BYTES
        return (self.axis, *others) if turns else (*others, self.axis)


def _arithmetic(graph: Graph, layer: Layer) -> tuple[float, Encoding]:
    """The scale of the logits, and how they and the probabilities are stored."""
    source, output = (graph.tensors[tensor].quantization for tensor in (layer.inputs[0], layer.output))
    scale, bits = (source.scale, source.bits) if source else (_LOGIT_SCALE, 16)
    return scale, Encoding(bits, output.bits, 1 / output.scale, output.zero) if output else Encoding(bits, 32)


class FixedSoftmax(Kernel, frozen=True):
    """The kernel of a Softmax in an int8 network, on (class, row) or on (row, class, matrix)."""

    input_scale: float
    encoding: Encoding

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, (first, second, *matrices) = inputs[0].func, output.extents
        if matrices:
            rows_in_lanes(
                source, output.func, Logits(second, first, self.input_scale), self.encoding, machine, *matrices
            )
        else:
            classes_in_lanes(source, output.func, Logits(first, second, self.input_scale), self.encoding, machine)


class FixedLogits(Kernel, frozen=True):
    """Turns float scores into 16-bit logits, along the middle of three dimensions."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        peak = _peak(inputs[0], at)
        output.func[at] = _TOP - hl.u16(hl.min((peak[at[0], at[2]] - inputs[0].func[at]) * (1 / _LOGIT_SCALE), _TOP))
        _schedule(output, at, [peak], machine)


class FloatSoftmax(Kernel, frozen=True):
    """The kernel of a float32 Softmax, along the middle of three dimensions."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        inner, _, outer = at = output.variables()
        peak, powers, reciprocal = _peak(inputs[0], at), hl.Func("powers"), hl.Func("reciprocal")
        along = hl.RDom([(0, output.extents[1])])
        powers[at] = hl.exp(inputs[0].func[at] - peak[inner, outer])
        reciprocal[inner, outer] = 1 / hl.f32(hl.sum(hl.f64(powers[inner, along.x, outer])))
        output.func[at] = powers[at] * reciprocal[inner, outer]
        _schedule(output, at, [peak, powers, reciprocal], machine)


def _peak(source: Operand, at: Sequence[hl.Var]) -> hl.Func:
    peak, along = hl.Func("peak"), hl.RDom([(0, source.extents[1])])
    peak[at[0], at[2]] = hl.maximum(source.func[at[0], along.x, at[2]])
    return peak


def _schedule(output: Operand, at: Sequence[hl.Var], for_each_row: Sequence[hl.Func], machine: Machine) -> None:
    inner, index, outer = at
    output.func.reorder(index, inner, outer)
    for func in for_each_row:
        func.compute_at(output.func, inner)
    if output.extents[2] > 1 and (size := math.prod(output.extents)) >= PARALLEL_WORK:
        output.func.parallel(outer, trips_to_a_task(output.extents[2], size), hl.TailStrategy.GuardWithIf)
    machine.place(output.func)


ONNX = {"Softmax": reader(lambda node: node.add(Softmax(node.attributes.get("axis", -1) % len(node.shape))), "axis")}
