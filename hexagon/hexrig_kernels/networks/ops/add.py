"""Add and Sub."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array, Part
from hexrig_kernels.add import kernel
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.wide import Sum


@dataclass(frozen=True)
class Add(Arithmetic):
    """The sum of two tensors, or with a sign of -1 their difference."""

    sign: int = 1

    def apply(self, a: Array, b: Array) -> Array:
        return np.asarray(a + b if self.sign > 0 else a - b)

    def expression(self, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        return a + b if self.sign > 0 else a - b

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        return np.array([sources[0].scale, self.sign * sources[1].scale]), 2 * 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        return np.asarray(centred[0] * multipliers[0] + centred[1] * multipliers[1])

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        return hl.i32(centred[0]) * multipliers[0] + hl.i32(centred[1]) * multipliers[1]

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        if addition := self._addition(graph, layer):
            return kernel.add_reference(operands[0], operands[1], addition)
        return super().integer_reference(graph, layer, operands)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        if not (addition := self._addition(lowering.graph, layer)):
            super().lower_integer(lowering, layer)
            return
        order = lowering.natural(layer.inputs[0])
        size = math.prod(lowering.stored_shape(layer.output, order))
        buffers = [*(lowering.read(tensor, order) for tensor in layer.inputs), lowering.write(layer.output, order)]
        part = Part(kernel.Add, {"channels": size, **vars(addition)})
        lowering.plan.call(layer.name, part, *(buffer.reshape(1, 1, 1, size) for buffer in buffers))

    def precise(self, layer: Layer) -> Operator:
        return Sum((1, self.sign))

    def fuse(self, graph: Graph, source: Layer, layer: Layer) -> Layer | None:
        if self.sign < 0 or source.is_clamped or not source.op.takes_residual(source):
            return None
        (other,) = (name for name in layer.inputs if name != source.output)
        fits = graph.shape(other) == graph.shape(source.output)
        return replace(source, inputs=(*source.inputs, other)) if fits else None

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return self._addition(graph, layer) is not None

    def describe(self, layer: Layer) -> str:
        return "Add" if self.sign > 0 else "Sub"

    def _addition(self, graph: Graph, layer: Layer) -> kernel.Addition | None:
        """The parameters of the faster add kernel, if it can take the layer. It does not broadcast."""
        a, b, output = map(graph.quantization, [*layer.inputs, layer.output])
        if len(set(map(graph.shape, layer.inputs))) > 1 or max(a.scale, b.scale) / output.scale > kernel.MAX_RATIO:
            return None
        ratios = a.scale / output.scale, self.sign * b.scale / output.scale
        return kernel.Addition(*ratios, a.zero, b.zero, output.zero, *graph.clamp(layer))


def _read(sign: int, node: Node) -> str:
    if node.is_constant(0):
        return affine(node.builder, node.name, node.tensor(1), sign, node.constant(0))
    if node.is_constant(1):
        return affine(node.builder, node.name, node.tensor(0), 1, sign * node.constant(1))
    return binary(node.builder, node.name, Add(sign), node.tensor(0), node.tensor(1))


ONNX = {"Add": reader(partial(_read, 1)), "Sub": reader(partial(_read, -1))}
