"""Div."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


@dataclass(frozen=True)
class Div(Arithmetic):
    """The quotient of two tensors. In int8 there is a multiplier for each value of the divisor."""

    def apply(self, a: Array, b: Array) -> Array:
        return np.asarray(a / b)

    def expression(self, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        return a / b

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        a, b = sources
        # A divisor that was rounded to zero is taken as the nearest value that was not.
        divisors = np.where(b.integers == b.zero, 0.5 if b.zero < 255 else -0.5, b.integers - b.zero)
        return a.scale / (divisors * b.scale), 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        return np.asarray(centred[0] * multipliers[stored[1]])

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        return hl.i32(centred[0]) * multipliers[hl.i32(stored[1])]


def _read(node: Node) -> str:
    if node.is_constant(1) and node.constant(1).all():
        return affine(node.builder, node.name, node.tensor(), 1 / node.constant(1), 0)
    return binary(node.builder, node.name, Div(), node.tensor(0), node.tensor(1))


ONNX = {"Div": reader(_read)}
