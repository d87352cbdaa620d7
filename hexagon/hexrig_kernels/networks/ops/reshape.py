"""Reshape, and the operators that are one: Flatten, Squeeze, Unsqueeze, Identity and Dropout."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hexrig import Array
from hexrig_kernels.networks.codegen.lowering import Lowering, Order
from hexrig_kernels.networks.codegen.reordering import runs_of
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader


@dataclass(frozen=True)
class Reshape(Move):
    """The same values in the same order, with the output's shape."""

    is_view = True

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return operands[0].reshape(len(operands[0]), *graph.shape(layer.output))

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        source, output = layer.inputs[0], layer.output
        before, after = map(lowering.graph.shape, (source, output))
        for order in *lowering.stored[source], lowering.plain(source):
            if (kept := _same_order(before, order, after)) is not None:
                lowering.keep(output, kept, lowering.read(source, order))
                return


def _same_order(before: Shape, order: Order, after: Shape) -> Order | None:
    """The order of the new axes in which the values lie already, if no new axis spans two that are stored apart."""
    axes = [axis for axis in order if before[axis] > 1]
    kept = [axis for axis, extent in enumerate(after) if extent == 1]
    for run in runs_of(axes, sorted(axes)):
        # An axis is known by the number of values that the axes before it make.
        first, end = math.prod(before[: run[0]]), math.prod(before[: run[-1] + 1])
        own = [axis for axis, extent in enumerate(after) if extent > 1 and first <= math.prod(after[:axis]) < end]
        if not own or (math.prod(after[: own[0]]), math.prod(after[: own[-1] + 1])) != (first, end):
            return None
        kept += own
    return tuple(kept)


def reshape(builder: Builder, name: str, source: str, shape: Iterable[int]) -> str:
    """Give a tensor this shape. No layer is added if it has it already."""
    wanted = tuple(shape)
    assert math.prod(wanted) == builder.tensors[source].size
    return source if wanted == builder.shape(source) else builder.add(name, Reshape(), [source], wanted)


def with_rank(builder: Builder, name: str, source: str, rank: int) -> str:
    """Put axes of extent 1 in front of a tensor's own, as broadcasting does."""
    shape = builder.shape(source)
    return reshape(builder, name, source, (1,) * (rank - len(shape)) + shape)


def _read(node: Node) -> str:
    if math.prod(node.shape) != math.prod(node.input_shape()):
        raise UnsupportedError(f"the shape {node.input_shape()} cannot become {node.shape}")
    return reshape(node.builder, node.name, node.tensor(), node.shape)


def _read_dropout(node: Node) -> str:
    if node.constant(2, False) and node.constant(1, 0.5):
        raise UnsupportedError("it is in training mode")
    return node.tensor()


ONNX = {
    "Reshape": reader(_read, "allowzero"),
    "Flatten": reader(_read, "axis"),
    "Squeeze": reader(_read),
    "Unsqueeze": reader(_read),
    "Identity": reader(Node.tensor),
    "Dropout": reader(_read_dropout, "seed"),
}
