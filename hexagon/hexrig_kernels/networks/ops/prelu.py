"""PRelu."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.leaky_relu import LeakyRelu
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


@dataclass(frozen=True)
class PRelu(Arithmetic):
    """The negative values of one tensor are multiplied by another, which has the slopes."""

    def apply(self, x: Array, slope: Array) -> Array:
        return np.where(x < 0, x * slope, x)

    def expression(self, x: hl.Expr, slope: hl.Expr) -> hl.Expr:
        return hl.select(x < 0, x * slope, x)

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        x, slope = sources
        return np.array([x.scale, x.scale * slope.scale]), 255 * 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        x, slope = centred
        return np.asarray(x * np.where(x < 0, slope * multipliers[1], multipliers[0]))

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        x, slope = centred
        return hl.i32(x) * hl.select(hl.i32(x) < 0, hl.i32(slope) * multipliers[1], multipliers[0])


def _read(node: Node) -> str:
    if node.is_constant(1) and np.unique(node.constant(1)).size == 1:
        return node.add(LeakyRelu(float(node.constant(1).flat[0])))
    return binary(node.builder, node.name, PRelu(), node.tensor(0), node.tensor(1))


ONNX = {"PRelu": reader(_read)}
