"""Several layers that together are a function of one value. passes/chains.py finds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.kernels.base import clamp_float, decode
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.erf import Gelu
from hexrig_kernels.networks.ops.hard_sigmoid import HardSwish
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.sigmoid import Sigmoid

# What exporters spell out. A chain that gives the same values is shown by that name.
_NAMED: dict[str, Callable[[Array], Array]] = {
    "HardSwish": HardSwish().apply,
    "SiLU": lambda x: x * Sigmoid().apply(x),
    "Gelu": Gelu().apply,
    "Gelu, tanh form": Gelu("tanh").apply,
}
_SAMPLES = np.linspace(-8, 8, 65)
# Small beside any curve, and far above the rounding of doubles.
_NUDGE = 1e-7


@dataclass(frozen=True)
class Step:
    """One elementwise layer. Operand 0 is the chain's input, and operand n the result of the nth step."""

    operator: str  # as `encode` spells it
    operands: tuple[int, ...]
    constants: tuple[float, ...]
    low: float
    high: float


@dataclass(frozen=True)
class Chain(Map):
    """The result is that of the last step. In int8 the whole is one table, so nothing between is rounded."""

    steps: tuple[Step, ...]

    def apply(self, x: Array, nudged: int | None = None) -> Array:
        values = [x]
        for index, step in enumerate(self.steps):
            result = decode(step.operator).formula(*(values[each] for each in step.operands), *step.constants)
            values.append(np.clip(result * (1 + _NUDGE) if index == nudged else result, step.low, step.high))
        return values[-1]

    def expression(self, x: hl.Expr) -> hl.Expr:
        values: list[Any] = [x]
        for step in self.steps:
            operands = [*(values[each] for each in step.operands), *map(hl.f32, step.constants)]
            values.append(clamp_float(decode(step.operator).halide_formula(*operands), step.low, step.high))
        return values[-1]

    def extra_rounding(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array | None:
        """Each step rounds, and a later one may cancel all but that, as 1 + erf(x) does far below zero."""
        x = operands[0].astype(np.float64)
        exact = self.apply(x)
        moved = sum(np.abs(self.apply(x, index) - exact) for index in range(len(self.steps)))
        return np.asarray(np.nan_to_num(moved, posinf=0) / _NUDGE, np.float32)

    def describe(self, layer: Layer) -> str:
        with np.errstate(all="ignore"):
            values = self.apply(_SAMPLES)
        names = (name for name, known in _NAMED.items() if np.allclose(values, known(_SAMPLES), 1e-5, 1e-5))
        return next(names, f"Function of {len(self.steps)} steps")
