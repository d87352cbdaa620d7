"""Gather, and Expand and Tile, which repeat indices."""

from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.embedding import Embedding
from hexrig_kernels.networks.ops.reshape import reshape, with_rank
from hexrig_kernels.networks.ops.select import slice_along
from hexrig_kernels.networks.ops.shared.across import with_long_rows
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader


@dataclass(frozen=True)
class Gather(Move):
    """Along one axis, output i is input `indices[i]`."""

    axis: int
    indices: tuple[int, ...]

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return operands[0].take(self.indices, self.axis + 1)

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        source, output = with_long_rows(lowering, layer, self.axis)
        lowering.call(layer.name, TakeRows(), source, np.array(self.indices, np.int32), output)


class TakeRows(Kernel, frozen=True):
    """Takes (inner, axis, outer), and then the place on the axis of each row of the result."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        inner, index, outer = at = output.variables()
        source, indices = inputs
        row = hl.unsafe_promise_clamped(indices.func[index], 0, source.extents[1] - 1)
        output.func[at] = source.func[inner, row, outer]
        sweep(output, at, machine, only_copies=True)


def gather(builder: Builder, name: str, source: str, axis: int, indices: Array) -> str:
    """Take these places along an axis. If they are evenly spaced, that is a slice."""
    strides = np.unique(np.diff(indices)).tolist() or [1]
    if len(strides) == 1 and strides[0]:
        return slice_along(builder, name, source, axis, int(indices[0]), len(indices), strides[0])
    shape = builder.shape(source)
    op = Gather(axis, tuple(indices.tolist()))
    return builder.add(name, op, [source], (*shape[:axis], len(indices), *shape[axis + 1 :]))


def _read_embedding(node: Node) -> str:
    table, stored = node.constant(0), node.values.integers[node.inputs[1]]
    if node.attributes.get("axis", 0) % table.ndim or table.dtype.kind != "f" or (stored.scale, stored.zero) != (1, 0):
        raise UnsupportedError("indices that vary can only pick rows of floats")
    rows = table.reshape(len(table), -1)
    result = node.builder.add(
        node.name, Embedding(), [node.tensor(1)], (*node.input_shape(1), rows.shape[1]), weights=rows
    )
    return reshape(node.builder, node.name, result, node.shape)


def _read(node: Node) -> str:
    if node.inputs[1] in node.values.integers:
        return _read_embedding(node)
    axis, indices = node.attributes.get("axis", 0) % len(node.input_shape()), node.constant(1).ravel()
    extent = node.input_shape()[axis]
    if (outside := indices[(indices < -extent) | (indices >= extent)]).size:
        raise UnsupportedError(f"its index {outside[0]} lies outside an axis of {extent}")
    taken = gather(node.builder, node.name, node.tensor(), axis, indices % extent)
    return reshape(node.builder, node.name, taken, node.shape)


def _read_repeated(node: Node) -> str:
    result = with_rank(node.builder, node.name, node.tensor(), len(node.shape))
    for axis, (extent, count) in enumerate(zip(node.builder.shape(result), node.shape, strict=True)):
        result = gather(node.builder, node.name, result, axis, np.arange(count) % extent)
    return result


ONNX = {"Gather": reader(_read, "axis"), "Expand": reader(_read_repeated), "Tile": reader(_read_repeated)}
