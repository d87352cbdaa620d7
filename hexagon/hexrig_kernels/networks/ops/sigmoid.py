"""Sigmoid."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader


@dataclass(frozen=True)
class Sigmoid(Map):
    """The logistic function."""

    def apply(self, x: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-x)))

    def expression(self, x: hl.Expr) -> hl.Expr:
        # The power is at most 1, since Hexagon's division goes wrong near the largest floats.
        power = hl.exp(-hl.abs(x))
        return hl.select(x < 0, power, 1) / (1 + power)


ONNX = {"Sigmoid": reader(lambda node: node.add(Sigmoid()))}
