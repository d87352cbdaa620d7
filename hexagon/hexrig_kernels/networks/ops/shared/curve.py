"""Any function of one value, where a table of 256 results will not do: it is drawn as straight segments.

The segments cover only the stretch in which the function bends. SiLU and its like bend near zero and are straight for
a hundred times as far, so for them the table holds f(x) / x. That is flat at both ends, and it keeps a small channel as
precise as a large one.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.kernels import wide as kernels
from hexrig_kernels.networks.codegen.kernels.wide import MIDDLE
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.shared.wide import Terms, centred_unit
from hexrig_kernels.requantize import multiply_q15

if TYPE_CHECKING:
    from hexrig_kernels.networks.ops.shared.elementwise import Map

Function = Callable[[Array], Array]

# HVX looks up 64 halfwords in one round of instructions. More segments are taken only if these are off by a step.
_FEW_SEGMENTS, _MANY_SEGMENTS = 64, 256
# Wide results have 15 bits, and are rounded more than once.
_WIDE_STEP = 8
# The shares of a function's height within which its ends may count as flat. Each is tried.
_FLATNESS = (1e-2, 1e-3, 1e-4, 1e-5, 0)
# The table spans at least this share of the input's range, so that a place fits its arithmetic.
_NARROWEST = 2.0**-11
_SAMPLES = 4096


@dataclass(frozen=True)
class Segments:
    """A function's values at even distances from `low` to `high`. It is flat beyond them."""

    low: float
    high: float
    knots: Array
    times_input: bool  # whether they are those of f(x) / x

    @property
    def unit(self) -> float:
        """The real value of one unit of the table."""
        return max(float(np.abs(self.knots).max()), 1e-30) / (MIDDLE - 1)

    def __call__(self, x: Array) -> Array:
        found = np.interp(x, np.linspace(self.low, self.high, len(self.knots)), np.rint(self.knots / self.unit))
        return np.asarray(found * self.unit * (x if self.times_input else 1))


@dataclass(frozen=True)
class Curve(Terms):
    """Stands in for a `Map`."""

    function: "Map"

    kernel = kernels.Interpolate

    def units(self, graph: Graph, layer: Layer) -> list[Array]:
        segments, source = self._segments(graph, layer), graph.quantization(layer.inputs[0])
        return [segments.unit * (centred_unit(source) * MIDDLE if segments.times_input else np.ones(()))]

    def terms(self, graph: Graph, layer: Layer, values: Sequence[Array]) -> Sequence[Array]:
        fields, (factors,), (starts, rises) = self.extras(graph, layer)
        place = np.clip((values[0] * factors + fields["place_offset"]) >> fields["place_shift"], -MIDDLE, MIDDLE - 1)
        bits = len(starts).bit_length() - 1
        segment, fraction = (place + MIDDLE) >> 16 - bits, (place << bits - 1) & MIDDLE - 1
        found = np.clip(starts[segment] + multiply_q15(fraction, rises[segment]), -MIDDLE, MIDDLE - 1)
        return [np.minimum(multiply_q15(values[0], found), MIDDLE - 1) if fields["times_input"] else found]

    def extras(self, graph: Graph, layer: Layer) -> tuple[dict[str, Any], list[Array], list[Array]]:
        segments = self._segments(graph, layer)
        density = 2 * MIDDLE / (segments.high - segments.low)
        factors = centred_unit(graph.quantization(layer.inputs[0])) * density
        shift = min(15 - math.frexp(factors.max() * 1.001)[1], 15)
        offset = round(math.ldexp(0.5 - (segments.low + segments.high) / 2 * density, shift))
        knots = np.rint(segments.knots / segments.unit)
        tables = [knots[:-1].astype(np.int16), np.clip(np.diff(knots), 1 - MIDDLE, MIDDLE - 1).astype(np.int16)]
        fields = {"place_offset": offset, "place_shift": shift, "times_input": segments.times_input}
        return fields, [np.asarray(np.rint(np.ldexp(factors, shift)), np.int16)], tables

    def describe(self, layer: Layer) -> str:
        return self.function.describe(layer)

    def _segments(self, graph: Graph, layer: Layer) -> Segments:
        return _fit(self.function, graph.quantization(layer.inputs[0]), graph.quantization(layer.output))


def samples(low: float, high: float) -> Array:
    """Points that cover a range, more closely near zero, which is not among them."""
    near_zero = np.geomspace(2.0**-16, 1, _SAMPLES)
    points = np.unique([*np.linspace(low, high, _SAMPLES), *(low * near_zero), *(high * near_zero)])
    return np.asarray(points[points != 0])


def bending_part(x: Array, y: Array, tolerance: float) -> tuple[float, float]:
    """The stretch of `x` outside which `y` stays within `tolerance` of its value at that end."""
    left, right = (np.flatnonzero(np.abs(y - end) > tolerance) for end in (y[0], y[-1]))
    if not left.size or not right.size or left[0] - 1 >= right[-1] + 1:
        return float(x[0]), float(x[-1])
    return float(x[left[0] - 1]), float(x[right[-1] + 1])


@lru_cache(256)
def _fit(op: "Map", source: Quantization, output: Quantization) -> Segments:
    x, (lowest, highest) = samples(*source.limits), output.limits
    exact = np.clip(op.results(x), lowest, highest)
    # A small input may belong to a small channel, whose steps are finer.
    steps = np.maximum(np.min(output.scales), output.scale * np.abs(x) / np.abs(x).max()) * _WIDE_STEP**output.is_wide

    def error(segments: Segments) -> float:
        return float(np.sqrt(np.mean(np.square((np.clip(segments(x), lowest, highest) - exact) / steps))))

    def best(count: int) -> Segments:
        # The corner that the output's limits make is kept outside them.
        plain = _candidates(lambda x: np.clip(op.results(x), 1.1 * lowest, 1.1 * highest), x, count, times_input=False)
        ratios = _candidates(lambda x: op.results(x + 1e-9) / (x + 1e-9), x, count, times_input=True)
        return min([*plain, *ratios], key=error)

    with np.errstate(all="ignore"):
        few = best(_FEW_SEGMENTS)
        return few if error(few) < 0.25 else min(few, best(_MANY_SEGMENTS), key=error)


def _candidates(function: Function, x: Array, count: int, *, times_input: bool) -> Iterator[Segments]:
    y = function(x)
    for flatness in _FLATNESS if np.abs(y).max() < 1e30 else ():
        low, high = bending_part(x, y, flatness * np.ptp(y))
        spare = max(_NARROWEST * np.ptp(x) - (high - low), 0) / 2
        fine = function(np.linspace(low - spare, high + spare, 2 * count + 1))
        # A chord lies to one side of its arc. Moving the knots spreads the error over both.
        sags = fine[1::2] - (fine[:-1:2] + fine[2::2]) / 2
        knots = np.concatenate([y[:1], fine[2:-1:2] + (sags[:-1] + sags[1:]) / 3, y[-1:]])
        if np.abs(knots).max() < 1e30:
            yield Segments(low - spare, high + spare, knots, times_input)
