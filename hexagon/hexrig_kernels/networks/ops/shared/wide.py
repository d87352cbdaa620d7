"""The layers that stand in for elementwise ones where a tensor has 16 bits, or a scale for each channel.

They exist only in quantised graphs. codegen/kernels/wide.py gives their arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.kernels import wide as kernels
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.reshape import Reshape
from hexrig_kernels.requantize import multiply_q15

# One unit of a term then moves the result across a quarter of the widest range.
_LARGEST_MULTIPLIER = 2.0**14
# The bits after the point that a byte needs before it is rounded, and that 16 bits have room for.
FEWEST_BITS, MOST_BITS = 2, 7


def centred(values: Array, source: Quantization) -> Array:
    """A tensor's integers less their zero point, so scaled that they fit an int16."""
    values = values.astype(np.int32)
    if not source.is_wide:
        return np.asarray((values - source.zero) << kernels.BYTE_SHIFT)
    return values - source.zero if source.zero == kernels.MIDDLE else (values >> 1) - (source.zero >> 1)


def centred_unit(source: Quantization) -> Array:
    """The real value of one unit of what `centred` gives."""
    share = 2.0**-kernels.BYTE_SHIFT if not source.is_wide else 1 if source.zero == kernels.MIDDLE else 2
    return np.asarray(source.scales, np.float64) * share


def spare_bits(values: Array) -> int:
    """How often the values can be doubled and stay below 1."""
    return -math.frexp(values.max() * 1.001)[1]


def int16(values: Array, bits: int) -> Array:
    """Round values to so many bits after the point."""
    return np.asarray(np.rint(np.ldexp(values, bits)), np.int16)


def halves(values: Array, rank: int) -> list[Array]:
    """Positive int16 values as their upper 8 bits and their lower 7, which is how some kernels take them."""
    return [np.array(half, np.uint8, ndmin=rank) for half in divmod(values, 1 << kernels.BYTE_SHIFT)]


def goes_by_channel(graph: Graph, layer: Layer) -> bool:
    """Whether the layer works on maps, and whatever it broadcasts differs by channel at most."""
    if len(shape := graph.shape(layer.output)) != 4:
        return False
    scales = [graph.quantization(name).scales for name in (*layer.inputs, layer.output)]
    by_channel = all(each.size <= 1 or each.size == each.shape[1] for each in (*scales, layer.weights))
    return by_channel and {graph.shape(name) for name in layer.inputs} <= {shape, (*shape[:2], 1, 1)}


@dataclass(frozen=True)
class Terms(Operator):
    """An operator whose result is a sum of int16 terms, each with its multipliers, and the layer's bias if any."""

    kernel: ClassVar[type[kernels.Terms]] = kernels.Terms

    def units(self, graph: Graph, layer: Layer) -> list[Array]:
        """What one unit of each term adds to the result, in real values."""
        raise self.lacks("quantisation rule", "units")

    def terms(self, graph: Graph, layer: Layer, values: Sequence[Array]) -> Sequence[Array]:
        """Compute the terms in NumPy, from the centred inputs."""
        return values

    def extras(self, graph: Graph, layer: Layer) -> tuple[dict[str, Any], list[Array], list[Array]]:
        """The kernel's further fields, its further constants that broadcast, and its tables."""
        return {}, [], []

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        multipliers, total, shift = self._fixed_point(graph, layer)
        values = [centred(each, graph.quantization(name)) for each, name in zip(operands, layer.inputs, strict=True)]
        for term, multiplier in zip(self.terms(graph, layer, values), multipliers, strict=True):
            total = total + term * multiplier
        return np.asarray(np.clip(total >> shift, *graph.clamp(layer)), graph.quantization(layer.output).dtype)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph = lowering.graph
        (multipliers, offsets, shift), (fields, constants, tables) = (
            self._fixed_point(graph, layer),
            self.extras(graph, layer),
        )
        zeros, top = tuple(graph.quantization(name).zero for name in layer.inputs), graph.quantization(layer.output).top
        kernel, rank = self.kernel(zeros, shift, *graph.clamp(layer), top, **fields), len(graph.shape(layer.output))
        arrays = [np.array(each, ndmin=rank) for each in (*multipliers, offsets, *constants)]
        lowering.elementwise(layer, kernel, arrays, tables)

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return goes_by_channel(graph, layer)

    def _fixed_point(self, graph: Graph, layer: Layer) -> tuple[list[Array], Array, int]:
        """The multipliers and the offsets, with as many bits after the point as keep the sum within 32."""
        output = graph.quantization(layer.output)
        factors = [
            np.clip(unit / output.scales, -_LARGEST_MULTIPLIER, _LARGEST_MULTIPLIER)
            for unit in self.units(graph, layer)
        ]
        largest = [float(np.abs(each).max()) for each in factors]
        reach = sum(largest) * kernels.MIDDLE + output.top
        offsets = layer.bias.astype(np.float64) / output.scales if layer.bias.size else 0
        offsets = np.clip(offsets + output.zero + 0.5, -reach, reach)
        most = max(max(largest) * 2**16, reach + np.abs(offsets).max())
        shift = max(31 - math.frexp(most * 1.001)[1], 0)
        multipliers = [np.asarray(np.rint(np.ldexp(each, shift)), np.int16) for each in factors]
        return multipliers, np.asarray(np.ldexp(offsets, shift), np.int32), shift


@dataclass(frozen=True)
class Sum(Terms):
    """Adds its inputs, each with its sign. The layer's weights, if it has any, multiply them."""

    signs: tuple[int, ...] = (1,)

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        only_clamps = self.signs == (1,) and not layer.weights.size and graph.quantization(layer.inputs[0]) == output
        changes_nothing = only_clamps and output.clamp(layer.low, layer.high) == (0, output.top)
        return Layer(layer.name, Reshape(), layer.inputs, layer.output) if changes_nothing else layer, output

    def units(self, graph: Graph, layer: Layer) -> list[Array]:
        weights = layer.weights if layer.weights.size else 1
        sources = map(graph.quantization, layer.inputs)
        return [sign * weights * centred_unit(source) for sign, source in zip(self.signs, sources, strict=True)]

    def describe(self, layer: Layer) -> str:
        if len(self.signs) > 1:
            return "Add" if min(self.signs) > 0 else "Sub"
        return "Affine" if layer.weights.size else "Clip"


@dataclass(frozen=True)
class Product(Terms):
    """Multiplies its two inputs."""

    kernel = kernels.Multiply

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        large, small = sorted(layer.inputs, key=lambda name: -graph.tensors[name].size)
        scaling = replace(layer, op=Scaling(), inputs=(large, small))
        is_byte = not output.is_wide and output.clamp(layer.low, layer.high) == (0, output.top)
        fits = is_byte and graph.tensors[small].size < graph.tensors[large].size
        return scaling if fits and _scaling_shift(graph, scaling, output) >= FEWEST_BITS else layer, output

    def units(self, graph: Graph, layer: Layer) -> list[Array]:
        left, right = (centred_unit(graph.quantization(name)) for name in layer.inputs)
        return [left * right * kernels.MIDDLE]

    def terms(self, graph: Graph, layer: Layer, values: Sequence[Array]) -> Sequence[Array]:
        return [np.minimum(multiply_q15(*values), kernels.MIDDLE - 1)]

    def describe(self, layer: Layer) -> str:
        return "Mul"


@dataclass(frozen=True)
class Scaling(Operator):
    """Gives bytes of a `Product` whose second input broadcasts, as a gate does. It takes a third of the packets."""

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        numbers, multipliers = self._fixed_point(graph, layer)
        values, factors = map(centred, operands, map(graph.quantization, layer.inputs))
        total = multiply_q15(values, multiply_q15(factors, multipliers)) + numbers.offset
        return np.asarray((np.minimum(total, kernels.MIDDLE - 1) >> numbers.shift).clip(0, 255), np.uint8)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        kernel, multipliers = self._fixed_point(lowering.graph, layer)
        lowering.elementwise(layer, kernel, halves(multipliers, len(lowering.graph.shape(layer.output))))

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return goes_by_channel(graph, layer)

    def describe(self, layer: Layer) -> str:
        return "Mul"

    def _fixed_point(self, graph: Graph, layer: Layer) -> tuple[kernels.Scale, Array]:
        output, (values, factors) = graph.quantization(layer.output), map(graph.quantization, layer.inputs)
        shift = _scaling_shift(graph, layer, output)
        kernel = kernels.Scale((values.zero, factors.zero), round(math.ldexp(output.zero + 0.5, shift)), shift)
        return kernel, int16(_scaling_multipliers(graph, layer, output), 15 + shift)


def _scaling_multipliers(graph: Graph, layer: Layer, output: Quantization) -> Array:
    return np.asarray(Product().units(graph, layer)[0] / output.scales)


def _scaling_shift(graph: Graph, layer: Layer, output: Quantization) -> int:
    return min(spare_bits(_scaling_multipliers(graph, layer, output)), MOST_BITS)


@dataclass(frozen=True)
class Byte(Operator):
    """One byte of each wide value. A layer that is linear can take the two bytes apart, and add its results."""

    upper: bool

    def of(self, source: Quantization) -> Quantization:
        """The quantisation with which the two bytes add up to the value."""
        zero = divmod(source.zero, 256)[not self.upper]
        return Quantization(source.scale * 256**self.upper, zero, gains=source.gains)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return (operands[0] >> 8 * self.upper).astype(np.uint8)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        lowering.elementwise(layer, kernels.TakeByte(self.upper))

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return True

    def describe(self, layer: Layer) -> str:
        return "Upper byte" if self.upper else "Lower byte"
