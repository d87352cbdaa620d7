"""Elu."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader


@dataclass(frozen=True)
class Elu(Map):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    alpha: float = 1.0

    def apply(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * np.expm1(np.minimum(x, 0)), x)

    def expression(self, x: hl.Expr) -> hl.Expr:
        # Near zero, exp(x) - 1 loses most of its digits, so its series stands in.
        series = x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4)))
        below = hl.select(x > hl.f32(-0.1), series, hl.exp(hl.min(x, 0)) - 1)
        return hl.select(x < 0, below * hl.f32(self.alpha), x)


ONNX = {"Elu": reader(lambda node: node.add(Elu(**node.attributes)), "alpha")}
