"""LeakyRelu."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader


@dataclass(frozen=True)
class LeakyRelu(Map):
    """Negative values are multiplied by `alpha`."""

    alpha: float = 0.01

    def apply(self, x: Array) -> Array:
        return np.where(x < 0, x * self.alpha, x)

    def expression(self, x: hl.Expr) -> hl.Expr:
        return hl.select(x < 0, x * hl.f32(self.alpha), x)


ONNX = {"LeakyRelu": reader(lambda node: node.add(LeakyRelu(**node.attributes)), "alpha")}
