"""The layers that stand in for a function of one value, where one table of 256 results will not do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.kernels import wide as kernels
from hexrig_kernels.networks.codegen.kernels.wide import BYTE_SHIFT, MIDDLE
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.shared.segments import Fit, Table
from hexrig_kernels.networks.ops.shared.wide import (
    FEWEST_BITS,
    MOST_BITS,
    Terms,
    centred,
    centred_unit,
    goes_by_channel,
    halves,
    int16,
    spare_bits,
)
from hexrig_kernels.requantize import multiply_q15

if TYPE_CHECKING:
    from hexrig_kernels.networks.ops.shared.elementwise import Map


@lru_cache(256)
def _fit(function: "Map", source: Quantization, output: Quantization) -> Fit:
    return Fit(function.results, source, output)


@dataclass(frozen=True)
class Curve(Terms):
    """Draws a `Map` as straight segments."""

    function: "Map"

    kernel = kernels.Interpolate

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        gate = Gate(self.function)
        is_byte = not output.is_wide and output.clamp(layer.low, layer.high) == (0, output.top)
        fits = is_byte and gate.fixed_point(graph.quantization(layer.inputs[0]), output)
        return replace(layer, op=gate) if fits else layer, output

    def units(self, graph: Graph, layer: Layer) -> list[Array]:
        table, source = self._table(graph, layer), graph.quantization(layer.inputs[0])
        return [table.unit * (centred_unit(source) * MIDDLE if table.times_input else np.ones(()))]

    def terms(self, graph: Graph, layer: Layer, values: Sequence[Array]) -> Sequence[Array]:
        fields, (factors,), (starts, rises) = self.extras(graph, layer)
        place = np.clip((values[0] * factors + fields["place_offset"]) >> fields["place_shift"], -MIDDLE, MIDDLE - 1)
        bits = len(starts).bit_length() - 1
        segment, fraction = (place + MIDDLE) >> 16 - bits, (place << bits - 1) & MIDDLE - 1
        found = np.clip(starts[segment] + multiply_q15(fraction, rises[segment]), -MIDDLE, MIDDLE - 1)
        return [np.minimum(multiply_q15(values[0], found), MIDDLE - 1) if fields["times_input"] else found]

    def extras(self, graph: Graph, layer: Layer) -> tuple[dict[str, Any], list[Array], list[Array]]:
        table = self._table(graph, layer)
        density = 2 * MIDDLE / (table.high - table.low)
        factors = centred_unit(graph.quantization(layer.inputs[0])) * density
        shift = min(15 + spare_bits(factors), 15)
        offset = round(math.ldexp(0.5 - (table.low + table.high) / 2 * density, shift))
        starts, rises = table.entries[:-1], np.clip(np.diff(table.entries), 1 - MIDDLE, MIDDLE - 1)
        fields = {"place_offset": offset, "place_shift": shift, "times_input": table.times_input}
        return fields, [int16(factors, shift)], [int16(starts, 0), int16(rises, 0)]

    def describe(self, layer: Layer) -> str:
        return self.function.describe(layer)

    def _table(self, graph: Graph, layer: Layer) -> Table:
        return _fit(self.function, graph.quantization(layer.inputs[0]), graph.quantization(layer.output)).segments


@dataclass(frozen=True)
class Gate(Operator):
    """Gives bytes of a `Map` as x * g(x), with g from a table of bytes. It takes two thirds of a `Curve`'s packets."""

    function: "Map"

    def fixed_point(self, source: Quantization, output: Quantization) -> tuple[kernels.Gate, list[Array], Array] | None:
        """Return the kernel, its factors and multipliers, and its table. None if they would be too coarse."""
        if (table := _fit(self.function, source, output).gate) is None:
            return None
        reals = centred_unit(source) * table.density, centred_unit(source) * table.unit * 256 / output.scales
        shifts = [min(spare_bits(each), MOST_BITS) for each in reals]
        place, offset = (
            round(math.ldexp(x + 0.5, n))
            for x, n in zip((-table.low * table.density, output.zero), shifts, strict=True)
        )
        if min(shifts) < FEWEST_BITS or abs(place) >= MIDDLE:
            return None
        constants = [int16(each, 15 + shift) for each, shift in zip(reals, shifts, strict=True)]
        return kernels.Gate(source.zero, place, shifts[0], offset, shifts[1]), constants, table.entries.astype(np.uint8)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        numbers, (factors, multipliers), table = self._parts(graph, layer)
        values = centred(operands[0], graph.quantization(layer.inputs[0]))
        place = np.minimum(multiply_q15(values, factors) + numbers.place_offset, MIDDLE - 1) >> numbers.place_shift
        gate = (table.astype(np.int32) << BYTE_SHIFT)[place.clip(0, 255)]
        total = np.minimum(multiply_q15(multiply_q15(values, multipliers), gate) + numbers.offset, MIDDLE - 1)
        return np.asarray((total >> numbers.shift).clip(0, 255), np.uint8)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        (kernel, constants, table), rank = self._parts(lowering.graph, layer), len(lowering.graph.shape(layer.output))
        lowering.elementwise(layer, kernel, [half for each in constants for half in halves(each, rank)], [table])

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return goes_by_channel(graph, layer)

    def describe(self, layer: Layer) -> str:
        return self.function.describe(layer)

    def _parts(self, graph: Graph, layer: Layer) -> tuple[kernels.Gate, list[Array], Array]:
        found = self.fixed_point(graph.quantization(layer.inputs[0]), graph.quantization(layer.output))
        assert found is not None
        return found
