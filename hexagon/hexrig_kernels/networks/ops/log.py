"""Log."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader


@dataclass(frozen=True)
class Log(Map):
    """The natural logarithm."""

    def apply(self, x: Array) -> Array:
        return np.asarray(np.log(x))

    def expression(self, x: hl.Expr) -> hl.Expr:
        return hl.log(x)


ONNX = {"Log": reader(lambda node: node.add(Log()))}
