"""Mul."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.wide import Product

# In steps of the result.
_FINEST_UNIT = 1 / 4


@dataclass(frozen=True)
class Mul(Arithmetic):
    """The product of two tensors, value by value."""

    def apply(self, a: Array, b: Array) -> Array:
        return np.asarray(a * b)

    def expression(self, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        return a * b

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        """The upper half of a 16-bit product is far cheaper, and will do unless the result's scale is very fine."""
        (unit,) = Product().units(graph, layer)
        if unit > output.scale * _FINEST_UNIT:
            return layer, output
        return Product().quantize(graph, replace(layer, op=Product()), output, means)

    def precise(self, layer: Layer) -> Operator:
        return Product()

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        return np.array([sources[0].scale * sources[1].scale]), 255 * 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        return np.asarray(centred[0] * centred[1] * multipliers[0])

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        return hl.widening_mul(*centred) * multipliers[0]


def _read(node: Node) -> str:
    for side in (0, 1):
        if node.is_constant(side):
            return affine(node.builder, node.name, node.tensor(1 - side), node.constant(side), 0)
    return binary(node.builder, node.name, Mul(), node.tensor(0), node.tensor(1))


ONNX = {"Mul": reader(_read)}
