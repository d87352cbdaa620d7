"""A power with a constant exponent: Sqrt, Reciprocal, and most uses of Pow."""

from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader

# Up to this exponent, multiplying is faster than `hl.pow`.
_MOST_FACTORS = 8


@dataclass(frozen=True)
class Power(Map):
    """x to the power of `exponent`."""

    exponent: float

    def apply(self, x: Array) -> Array:
        return np.asarray(x**self.exponent)

    def expression(self, x: hl.Expr) -> hl.Expr:
        size = abs(self.exponent)
        if size == 0.5:
            result = hl.sqrt(x)
        elif size % 1 == 0 and size <= _MOST_FACTORS:
            result = hl.pow(x, int(size))
        else:
            return hl.pow(x, hl.f32(self.exponent))
        return result if self.exponent >= 0 else 1 / result


ONNX = {
    "Sqrt": reader(lambda node: node.add(Power(0.5))),
    "Reciprocal": reader(lambda node: node.add(Power(-1.0))),
}
