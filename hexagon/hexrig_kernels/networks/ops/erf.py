"""Erf, and Gelu, which is x times the share of a normal distribution that lies below x."""

import math
from dataclasses import dataclass
from functools import cache

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader
from hexrig_kernels.networks.ops.sigmoid import Sigmoid

# This degree gives erfc to 1e-7 of its value.
_DEGREE = 10
# From here on erf rounds to 1. Further out, Halide's formula overflows.
_SATURATED = 4
# Of the tanh form of Gelu, as ONNX defines it.
_CUBIC = 0.044715


@dataclass(frozen=True)
class Erf(Map):
    """The error function."""

    def apply(self, x: Array) -> Array:
        from scipy.special import erf

        return np.asarray(erf(x))

    def expression(self, x: hl.Expr) -> hl.Expr:
        return hl.erf(hl.clamp(x, -_SATURATED, _SATURATED))


@dataclass(frozen=True)
class Gelu(Map):
    """Both forms are rearranged so that nothing cancels where x is far below zero."""

    approximate: str = "none"

    def apply(self, x: Array) -> Array:
        from scipy.special import expit, ndtr

        return np.asarray(x * (ndtr(x) if self.approximate == "none" else expit(_logit(x))))

    def expression(self, x: hl.Expr) -> hl.Expr:
        if self.approximate == "tanh":
            return x * Sigmoid().expression(x * (1 + hl.f32(_CUBIC) * x * x) * hl.f32(math.sqrt(8 / math.pi)))
        size = hl.abs(x) * hl.f32(math.sqrt(0.5))
        t, series = 2 / (2 + size), hl.f32(0)
        for coefficient in _tail_series()[::-1].tolist():
            series = series * t + hl.f32(coefficient)
        tail = t * series * hl.exp(-size * size)
        return x * hl.select(x < 0, tail, 1 - tail)


def _logit(x: Array) -> Array:
    return np.asarray(x * (1 + _CUBIC * x * x) * math.sqrt(8 / math.pi))


@cache
def _tail_series() -> Array:
    """The polynomial p for which erfc(z) / 2 = t * p(t) * exp(-z * z), where t = 2 / (2 + z)."""
    from scipy.special import erfcx

    fitted = np.polynomial.Chebyshev.interpolate(lambda t: erfcx(2 / t - 2) / t / 2, _DEGREE, [0, 1])
    return np.asarray(fitted.convert(kind=np.polynomial.Polynomial).coef)


ONNX = {
    "Erf": reader(lambda node: node.add(Erf())),
    "Gelu": reader(lambda node: node.add(Gelu(**node.attributes)), approximate=["none", "tanh"]),
}
