"""HardSigmoid, and HardSwish, which is x times one."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader


@dataclass(frozen=True)
class HardSigmoid(Map):
    """A straight line, kept between 0 and 1."""

    alpha: float = 0.2
    beta: float = 0.5

    def apply(self, x: Array) -> Array:
        return np.clip(x * self.alpha + self.beta, 0, 1)

    def expression(self, x: hl.Expr) -> hl.Expr:
        return hl.clamp(x * hl.f32(self.alpha) + hl.f32(self.beta), 0, 1)


@dataclass(frozen=True)
class HardSwish(Map):
    """x times a line that rises from 0 at -3 to 1 at 3."""

    def apply(self, x: Array) -> Array:
        return np.asarray(x * HardSigmoid(1 / 6).apply(x))

    def expression(self, x: hl.Expr) -> hl.Expr:
        return x * HardSigmoid(1 / 6).expression(x)


ONNX = {
    "HardSigmoid": reader(lambda node: node.add(HardSigmoid(**node.attributes)), "alpha", "beta"),
    "HardSwish": reader(lambda node: node.add(HardSwish())),
}
