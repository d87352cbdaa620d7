"""Tanh."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader


@dataclass(frozen=True)
class Tanh(Map):
    """The hyperbolic tangent."""

    def apply(self, x: Array) -> Array:
        return np.asarray(np.tanh(x))

    def expression(self, x: hl.Expr) -> hl.Expr:
        # Halide's own tanh is a scalar call. Near zero the quotient would cancel, so a series takes over.
        power, square = hl.exp(-2 * hl.abs(x)), x * x
        series = x * (1 + square * (hl.f32(-1 / 3) + square * hl.f32(2 / 15)))
        return hl.select(square < hl.f32(1 / 64), series, hl.select(x < 0, power - 1, 1 - power) / (1 + power))


ONNX = {"Tanh": reader(lambda node: node.add(Tanh()))}
