"""MatMul and Gemm. Where the second factor is a constant matrix they become a Dense layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.convolution.problem import DotProduct
from hexrig_kernels.machine import WORD, Machine, round_up
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, clamp_float, sweep
from hexrig_kernels.networks.codegen.kernels.products import ColumnOffsets, Product, RowOffsets, Tile
from hexrig_kernels.networks.codegen.lowering import Lowering, Order
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.add import Add
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.dense import dense
from hexrig_kernels.networks.ops.reshape import reshape, with_rank
from hexrig_kernels.networks.ops.select import resized
from hexrig_kernels.networks.ops.shared.elementwise import binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.weighted import output_range
from hexrig_kernels.networks.ops.transpose import transpose
from hexrig_kernels.requantize import Rescale
from hexrig_kernels.requantize_reference import requantize_reference


@dataclass(frozen=True)
class MatMul(Operator):
    """The product of two tensors of one rank, at least 2. Their leading axes broadcast."""

    factor: float = 1.0  # of the result

    takes_clamp = True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return np.asarray(operands[0] @ operands[1] * self.factor)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        zeros = (graph.quantization(tensor).zero for tensor in layer.inputs)
        left, right = (np.subtract(*pair, dtype=np.float64) for pair in zip(operands, zeros, strict=True))
        return requantize_reference(
            (left @ right).astype(np.int64), self._rescale(graph, layer), output_range(graph, layer)
        )

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        inputs, output = lowering.in_plain_order(layer)
        lowering.call(layer.name, FloatMatMul(self.factor, layer.low, layer.high), *inputs, output)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph, name, rescale = lowering.graph, layer.name, self._rescale(lowering.graph, layer)
        (*batch, rows, columns), depth = graph.shape(layer.output), graph.shape(layer.inputs[0])[-1]
        left_zero, right_zero = (graph.quantization(tensor).zero for tensor in layer.inputs)
        tile = Tile(DotProduct.of(lowering.target).lanes, columns)

        padded_depth, padded_rows = round_up(depth, WORD), max(rows, tile.fewest_rows)
        left = _padded(
            lowering, f"{name}.left", layer.inputs[0], lowering.plain(layer.output), padded_rows, padded_depth
        )
        left = left.reshape(math.prod(left.shape[:-2]), padded_rows, padded_depth)
        order = lowering.natural(layer.inputs[1])
        right = _padded(lowering, f"{name}.right", layer.inputs[1], order, padded_depth, tile.padded_columns)
        right = _in_words(lowering, f"{name}.right", right, order)

        factors = np.pad(np.full(depth, right_zero, np.uint8), (0, -depth % (WORD * tile.lanes)))
        numbers = np.array([left_zero, depth * left_zero * right_zero + rescale.half.item()], np.int32)
        by_row = lowering.plan.allocate(left.shape[:2], np.int32)
        by_column = lowering.plan.allocate((right.shape[0], tile.padded_columns), np.int32)
        count = math.prod(by_row.shape)
        lowering.call(f"{name}.rows", RowOffsets(), left.reshape(count, padded_depth), factors, by_row.reshape(count))
        lowering.call(f"{name}.columns", ColumnOffsets(), right, numbers, by_column)

        rescaling = np.concatenate([rescale.shift.repeat(tile.lanes), rescale.multiplier]).astype(np.int32)
        result = lowering.plan.allocate((math.prod(batch), padded_rows, tile.padded_columns), np.uint8)
        lefts, rights = (graph.shape(tensor)[-3::-1] for tensor in layer.inputs)
        kernel = Product(lefts, rights, output_range(graph, layer))
        lowering.call(name, kernel, left, right, by_row, by_column, rescaling, result)
        result = resized(lowering, f"{name}.cut", result, (math.prod(batch), rows, columns))
        lowering.keep(layer.output, lowering.plain(layer.output), result)

    def scaled(self, factor: float) -> "MatMul":
        return replace(self, factor=self.factor * factor)

    def multiply_adds(self, graph: Graph, layer: Layer) -> int:
        return graph.tensors[layer.output].size * graph.shape(layer.inputs[0])[-1]

    def _rescale(self, graph: Graph, layer: Layer) -> Rescale:
        left, right, output = map(graph.quantization, [*layer.inputs, layer.output])
        rescale = Rescale.of(np.array([self.factor * left.scale * right.scale / output.scale]))
        rescale.require_fits(np.array([255 * 255 * graph.shape(layer.inputs[0])[-1]]))
        return rescale


def _padded(lowering: Lowering, name: str, tensor: str, order: Order, rows: int, columns: int) -> Buffer:
    """A tensor in this order, with zeros that bring its matrices to this size."""
    shape = (*lowering.graph.shape(tensor)[:-2], rows, columns)
    return resized(lowering, name, lowering.read(tensor, order), tuple(shape[axis] for axis in order))


def _in_words(lowering: Lowering, name: str, matrices: Buffer, order: Order) -> Buffer:
    """From (..., depth, column), stored in this order, to (matrix, word, column and byte of the word)."""
    *batch, depth, columns = (matrices.shape[order.index(axis)] for axis in range(len(order)))
    shape, byte = (*batch, depth // WORD, columns, WORD), len(order)
    have = [part for axis in order for part in ([axis, byte] if axis == len(batch) else [axis])]
    words = lowering.reordered(name, matrices, shape, have, range(len(shape)))
    return words.reshape(math.prod(batch), depth // WORD, columns * WORD)


def _factors(inputs: Sequence[Operand], at: Sequence[hl.Var]) -> tuple[hl.Expr, hl.Expr]:
    column, row, *batch = at
    along = hl.RDom([(0, inputs[0].extents[0])])
    # An extent of 1 would hide the reduction's variable, so the inner dimensions do not broadcast.
    left, right = ([0 if n == 1 else v for v, n in zip(batch, side.extents[2:], strict=True)] for side in inputs[:2])
    return inputs[0].func[[along.x, row, *left]], inputs[1].func[[column, along.x, *right]]


class FloatMatMul(Kernel, frozen=True):
    """The kernel that multiplies two float32 matrices."""

    factor: float
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        left, right = _factors(inputs, at)
        output.func[at] = clamp_float(hl.sum(left * right) * hl.f32(self.factor), self.low, self.high)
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
