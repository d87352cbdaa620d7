"""Max."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


@dataclass(frozen=True)
class Max(Arithmetic):
    """The larger of two tensors, value by value."""

    def apply(self, a: Array, b: Array) -> Array:
        return np.asarray(np.maximum(a, b))

    def expression(self, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        return hl.max(a, b)

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        return np.array([sources[0].scale, sources[1].scale]), 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        return np.asarray(np.maximum(centred[0] * multipliers[0], centred[1] * multipliers[1]))

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        return hl.max(hl.i32(centred[0]) * multipliers[0], hl.i32(centred[1]) * multipliers[1])


def _read(node: Node) -> str:
    largest = node.tensor(0)
    for index in range(1, len(node.inputs)):
        largest = binary(node.builder, node.name, Max(), largest, node.tensor(index))
    return largest


ONNX = {"Max": reader(_read)}
