"""Max and Min."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.clip import clip
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic, binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


@dataclass(frozen=True)
class Max(Arithmetic):
    """The larger of two tensors, value by value, or the smaller."""

    smaller: bool = False

    def apply(self, a: Array, b: Array) -> Array:
        return np.asarray(np.minimum(a, b) if self.smaller else np.maximum(a, b))

    def expression(self, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        return hl.min(a, b) if self.smaller else hl.max(a, b)

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        return np.array([sources[0].scale, sources[1].scale]), 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        return self.apply(centred[0] * multipliers[0], centred[1] * multipliers[1])

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        return self.expression(hl.i32(centred[0]) * multipliers[0], hl.i32(centred[1]) * multipliers[1])

    def describe(self, layer: Layer) -> str:
        return "Min" if self.smaller else "Max"


def _read(op: Max, node: Node) -> str:
    first, *others = sorted(range(len(node.inputs)), key=node.is_constant)
    result = node.tensor(first)
    for index in others:
        keeps_rank = len(node.input_shape(index)) <= len(node.builder.shape(result))
        if node.is_constant(index) and node.constant(index).size == 1 and keeps_rank:
            limit = float(node.constant(index).item())
            result = clip(node.builder, node.name, result, *((-math.inf, limit) if op.smaller else (limit, math.inf)))
        else:
            result = binary(node.builder, node.name, op, result, node.tensor(index))
    return result


ONNX = {"Max": reader(partial(_read, Max())), "Min": reader(partial(_read, Max(smaller=True)))}
