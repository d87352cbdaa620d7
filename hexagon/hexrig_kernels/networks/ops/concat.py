"""Concat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hexrig import Array
from hexrig_kernels.blocked import SLAB, slabs
from hexrig_kernels.convolution.problem import DotProduct
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand
from hexrig_kernels.networks.codegen.kernels.copying import Run, copying_cost, write_runs
from hexrig_kernels.networks.codegen.lowering import BLOCKED, Lowering, Order
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


@dataclass(frozen=True)
class Concat(Move):
    """Joins tensors along one axis."""

    axis: int

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return np.concatenate(operands, self.axis + 1)

    def sets_range(self) -> bool:
        return True

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        if joined_in_place(lowering.graph, layer.inputs[0]):
            return
        shapes = list(map(lowering.graph.shape, layer.inputs))

        def length(order: Order) -> int:
            return max(math.prod(shape[axis] for axis in order[order.index(self.axis) :]) for shape in shapes)

        largest = max(layer.inputs, key=lambda name: lowering.graph.tensors[name].size)
        order = lowering.order_for_runs(largest, [self.axis], length)
        rows = (
            1 if order == BLOCKED else math.prod(lowering.stored_shape(layer.output, order)[: order.index(self.axis)])
        )
        buffers = [*(lowering.read(name, order) for name in layer.inputs), lowering.write(layer.output, order)]
        lowering.call(layer.name, Join(), *(each.reshape(rows, math.prod(each.shape) // rows) for each in buffers))

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return self.axis == 1 and all(graph.shape(tensor)[1] % SLAB == 0 for tensor in layer.inputs[:-1])

    def gains_by_blocking(self, graph: Graph, layer: Layer) -> bool:
        return True

    def joins_in_place(self, graph: Graph, layer: Layer) -> bool:
        """Whether, if blocked, its inputs come from convolutions that can write them into its result."""
        makers = map(graph.maker, layer.inputs)
        return all(made and made.op.changes_layout(made) and graph.only_reader(made.output) for made in makers)

    def layout_cost(self, graph: Graph, layer: Layer, dot: DotProduct) -> float:
        """Dense tensors are joined a pixel at a time."""
        channels = graph.shape(layer.output)[1]
        pixels = graph.tensors[layer.output].size // channels
        if layer.output not in graph.blocked:
            return copying_cost([graph.shape(name)[1] for name in layer.inputs], pixels)
        return 0 if self.joins_in_place(graph, layer) else copying_cost([pixels * SLAB], slabs(channels))


def joined_in_place(graph: Graph, tensor: str) -> Layer | None:
    """The Concat into whose result the tensor is written straight away, if there is one."""
    layer = graph.only_reader(tensor) if tensor in graph.blocked else None
    return layer if layer and isinstance(layer.op, Concat) and layer.op.joins_in_place(graph, layer) else None


class Join(Kernel, frozen=True):
    """The kernel of a Concat. Every buffer is a list of rows, and the output's rows are the inputs', end to end."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        def run(source: Operand) -> Run:
            length, values = source.extents[0], Flat(source.func, source.extents)
            return Run(length, lambda within, row: values[row[0] * length + within])

        write_runs(output, inputs[0].func.type(), list(map(run, inputs)), output.extents[1:], machine)


def _read(node: Node) -> str:
    sources = [node.tensor(index) for index in range(len(node.inputs)) if math.prod(node.input_shape(index))]
    return node.add(Concat(node.attributes["axis"] % len(node.shape)), *sources)


ONNX = {"Concat": reader(_read, "axis")}
