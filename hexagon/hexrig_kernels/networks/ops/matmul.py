"""MatMul and Gemm. Where the second factor is a constant matrix they become a Dense layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, clamp_float, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.add import Add
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.dense import dense
from hexrig_kernels.networks.ops.reshape import reshape, with_rank
from hexrig_kernels.networks.ops.shared.elementwise import binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.weighted import output_range
from hexrig_kernels.networks.ops.transpose import transpose
from hexrig_kernels.requantize import OutputRange, Rescale, requantize, requantize_reference


@dataclass(frozen=True)
class MatMul(Operator):
    """The product of two tensors of one rank, at least 2. Their leading axes broadcast."""

    takes_clamp = True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return np.asarray(operands[0] @ operands[1])

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        zeros = (graph.quantization(tensor).zero for tensor in layer.inputs)
        left, right = (np.subtract(*pair, dtype=np.float64) for pair in zip(operands, zeros, strict=True))
        return requantize_reference((left @ right).astype(np.int64), _rescale(graph, layer), output_range(graph, layer))

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        inputs, output = lowering.in_plain_order(layer)
        lowering.call(layer.name, FloatMatMul(layer.low, layer.high), *inputs, output)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph, rescale = lowering.graph, _rescale(lowering.graph, layer)
        zeros = [graph.quantization(tensor).zero for tensor in layer.inputs]
        numbers = np.concatenate([zeros, rescale.half, rescale.shift, rescale.multiplier]).astype(np.int32)
        inputs, output = lowering.in_plain_order(layer)
        lowering.call(layer.name, FixedMatMul(output_range(graph, layer)), *inputs, numbers, output)

    def multiply_adds(self, graph: Graph, layer: Layer) -> int:
        return graph.tensors[layer.output].size * graph.shape(layer.inputs[0])[-1]


def _rescale(graph: Graph, layer: Layer) -> Rescale:
    left, right, output = map(graph.quantization, [*layer.inputs, layer.output])
    rescale = Rescale.of(np.array([left.scale * right.scale / output.scale]), with_residual=False)
    rescale.require_fits(np.array([255 * 255 * graph.shape(layer.inputs[0])[-1]]))
    return rescale


def _factors(inputs: Sequence[Operand], at: Sequence[hl.Var]) -> tuple[hl.Expr, hl.Expr]:
    column, row, *batch = at
    along = hl.RDom([(0, inputs[0].extents[0])])
    # An extent of 1 would hide the reduction's variable, so the inner dimensions do not broadcast.
    left, right = ([0 if n == 1 else v for v, n in zip(batch, side.extents[2:], strict=True)] for side in inputs[:2])
    return inputs[0].func[[along.x, row, *left]], inputs[1].func[[column, along.x, *right]]


class FloatMatMul(Kernel, frozen=True):
    """The kernel that multiplies two float32 matrices."""

    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        left, right = _factors(inputs, at)
        output.func[at] = clamp_float(hl.sum(left * right), self.low, self.high)
        sweep(output, at, machine, work=inputs[0].extents[0])


class FixedMatMul(Kernel, frozen=True):
    """The kernel that multiplies two quantised matrices.

    It takes the factors, then their two zero points and the `half`, `shift` and `multiplier` of a `Rescale`.
    """

    result: OutputRange

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        left, right = _factors(inputs, at)
        left_zero, right_zero, half, shift, multiplier = (inputs[2].func[index] for index in range(5))
        total = hl.sum(hl.widening_mul(hl.i16(left) - hl.i16(left_zero), hl.i16(right) - hl.i16(right_zero)))
        output.func[at] = requantize(total + half, shift, hl.i16(multiplier), self.result)
        sweep(output, at, machine, work=inputs[0].extents[0])


def _product(node: Node, left: str, transposed: bool = False) -> str:
    builder, name = node.builder, node.name
    if node.is_constant(1) and len(node.input_shape(1)) == 2:
        weights = node.constant(1) if transposed else np.ascontiguousarray(node.constant(1).T)
        return dense(builder, name, left, weights, weight_scales=node.weight_scales(1, 0 if transposed else 1))
    right = transpose(builder, name, node.tensor(1), (1, 0)) if transposed else node.tensor(1)
    if len(builder.shape(right)) == 1:
        right = reshape(builder, name, right, (*builder.shape(right), 1))
    rank = max(len(builder.shape(left)), len(builder.shape(right)))
    sides = [with_rank(builder, name, side, rank) for side in (left, right)]
    first, second = map(builder.shape, sides)
    shape = (*np.broadcast_shapes(first[:-2], second[:-2]), first[-2], second[-1])
    return reshape(builder, name, builder.add(name, MatMul(), sides, shape), node.shape)


def _read_gemm(node: Node) -> str:
    builder, name = node.builder, node.name
    alpha, beta = node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)
    axes = list(range(len(node.input_shape())))
    left = transpose(
        builder, name, node.tensor(), axes[:-2] + axes[-2:][::-1] if node.attributes.get("transA") else axes
    )
    result = _product(node, left, bool(node.attributes.get("transB")))
    if not node.has(2) or not beta or node.is_constant(2):
        return affine(builder, name, result, alpha, beta and beta * node.constant(2, 0.0))
    terms = [affine(builder, name, term, factor, 0) for term, factor in ((result, alpha), (node.tensor(2), beta))]
    return binary(builder, name, Add(), *terms)


ONNX = {
    "Gemm": reader(_read_gemm, "alpha", "beta", "transA", "transB"),
    "MatMul": reader(lambda node: _product(node, node.tensor())),
}
