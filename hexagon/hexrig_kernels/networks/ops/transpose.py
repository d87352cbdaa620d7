"""Transpose. It only renames the stored axes; a later layer that needs another order pays for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from hexrig import Array
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


@dataclass(frozen=True)
class Transpose(Move):
    """Axis i of the result is axis `axes[i]` of the input."""

    axes: tuple[int, ...]

    is_view = True

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return operands[0].transpose(0, *(axis + 1 for axis in self.axes))

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        for order, buffer in lowering.stored[layer.inputs[0]].items():
            lowering.keep(layer.output, tuple(map(self.axes.index, order)), buffer)


def transpose(builder: Builder, name: str, source: str, axes: Sequence[int]) -> str:
    """Reorder a tensor's axes. No layer is added if they stay as they are."""
    if list(axes) == sorted(axes):
        return source
    return builder.add(name, Transpose(tuple(axes)), [source], [builder.shape(source)[axis] for axis in axes])


def _read(node: Node) -> str:
    return transpose(node.builder, node.name, node.tensor(), node.attributes.get("perm", range(len(node.shape))[::-1]))


ONNX = {"Transpose": reader(_read, "perm")}
