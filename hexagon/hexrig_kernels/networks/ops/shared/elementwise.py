"""Operators whose every result depends on the operands at the same place alone. The operands broadcast."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, clamp_float, decode, encode, sweep
from hexrig_kernels.networks.codegen.kernels.moves import Lookup
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.reshape import Reshape, with_rank
from hexrig_kernels.networks.ops.shared.curve import Curve

# One unit of an operand then moves the result across its whole range, so a larger multiplier would change nothing.
_LARGEST_MULTIPLIER = 2.0**12


@dataclass(frozen=True)
class Elementwise(Operator):
    """An operator that works value by value, given by one formula in NumPy and the same one in Halide."""

    takes_clamp = True

    apply: ClassVar[Callable[..., Array]]
    """The formula in NumPy: a method with one parameter for each operand."""
    expression: ClassVar[Callable[..., hl.Expr]]
    """The same formula in Halide."""

    def constants(self, layer: Layer) -> list[Array]:
        """The arrays that follow the layer's inputs as operands."""
        return []

    def formula(self, *operands: Array) -> Array:
        """Compute the operator in NumPy."""
        return self._part("apply", "float reference")(*operands)  # type: ignore[no-any-return]

    def halide_formula(self, *operands: hl.Expr) -> hl.Expr:
        """Compute the operator in Halide."""
        return self.expression(*operands)

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return self.formula(*operands, *self.constants(layer))

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        self._part("expression", "float32 lowering")
        lowering.elementwise(layer, FloatElementwise(encode(self), layer.low, layer.high), self.constants(layer))

    def _part(self, method: str, part: str) -> Any:
        if not hasattr(self, method):
            raise self.lacks(part, method)
        return getattr(self, method)


class FloatElementwise(Kernel, frozen=True):
    """Applies an `Elementwise` operator's formula."""

    operator: str
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        value = decode(self.operator).halide_formula(*(operand.broadcast(at, output, machine) for operand in inputs))
        output.func[at] = clamp_float(value, self.low, self.high)
        sweep(output, at, machine)


@dataclass(frozen=True)
class Map(Elementwise):
    """A function of one value. In int8 it is a table, so `apply` and `expression` are all that it needs."""

    saturates = True

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        changes_nothing = np.array_equal(self._table(graph, layer, output), output.integers)
        return Layer(layer.name, Reshape(), layer.inputs, layer.output) if changes_nothing else layer, output

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return self._table(graph, layer, graph.quantization(layer.output)).take(operands[0])

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph = lowering.graph
        lowering.elementwise(layer, Lookup(), whole=[self._table(graph, layer, graph.quantization(layer.output))])

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return True

    def _table(self, graph: Graph, layer: Layer, output: Quantization) -> Array:
        source = graph.quantization(layer.inputs[0])
        with np.errstate(all="ignore"):
            return output.quantize(np.clip(self.results(source.dequantize(source.integers)), layer.low, layer.high))

    def results(self, x: Array) -> Array:
        """The function's values, all finite. A range may reach outside its domain, as zero does for a logarithm."""
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(self.formula(x)))

    def precise(self, layer: Layer) -> Operator:
        return Curve(self)


@dataclass(frozen=True)
class Arithmetic(Elementwise):
    """An operator that combines several operands value by value, with integer arithmetic in int8.

    The result is then clamp((total + offset) >> shift), where the total is made of products with multipliers.

    `integer_total` and `total_expression` get the operands as they are stored, the operands less their zero points,
    and the multipliers.
    """

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        """Return the real multipliers, and the most that the integers which they multiply can add up to."""
        raise self.lacks("quantisation rule", "factors")

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        """Compute the total in NumPy."""
        raise self.lacks("integer reference", "integer_total")

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        """Compute the total in Halide. The multipliers are a Func, or an Expr if the operator has `constants`."""
        raise self.lacks("int8 lowering", "total_expression")

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        multipliers, offsets, numbers = self._fixed_point(graph, layer)
        shift, low, high, *zeros = numbers.tolist()
        centred = [values.astype(np.int64) - zero for values, zero in zip(operands, zeros, strict=True)]
        total = self.integer_total(operands, centred, multipliers)
        return np.asarray(np.clip((total + offsets) >> shift, low, high), np.uint8)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        arrays, broadcast = self._fixed_point(lowering.graph, layer), len(self.constants(layer))
        lowering.elementwise(
            layer, FixedArithmetic(encode(self), broadcast > 0), arrays[:broadcast], arrays[broadcast:]
        )

    def _fixed_point(self, graph: Graph, layer: Layer) -> list[Array]:
        """The multipliers, the offsets, and a list of the shift, the clamp and the operands' zero points."""
        sources, output = list(map(graph.quantization, layer.inputs)), graph.quantization(layer.output)
        factors, reach = self.factors(layer, sources)
        factors = np.clip(factors / output.scale, -_LARGEST_MULTIPLIER, _LARGEST_MULTIPLIER)
        largest = reach * np.abs(factors).max() + 256
        offsets = layer.bias.astype(np.float64) if layer.bias.size else np.zeros(1)
        offsets = np.clip(offsets / output.scale + output.zero + 0.5, -largest, largest)
        shift = 30 - math.ceil(math.log2(largest))
        numbers = np.array([shift, *graph.clamp(layer), *(source.zero for source in sources)], np.int32)
        return [*(np.rint(np.ldexp(values, shift)).astype(np.int32) for values in (factors, offsets)), numbers]


class FixedArithmetic(Kernel, frozen=True):
    """The int8 kernel of an `Arithmetic` operator.

    It takes the operands, the multipliers, the offsets and the other numbers.
    """

    operator: str
    broadcasts: bool  # whether the multipliers and the offsets do, as operands

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        *operands, multipliers, offsets, numbers = inputs
        shift, low, high, *zeros = (numbers.func[index] for index in range(3 + len(operands)))
        stored = [operand.broadcast(at, output, machine) for operand in operands]
        centred = [hl.i16(value) - hl.i16(zero) for value, zero in zip(stored, zeros, strict=True)]
        factors = multipliers.broadcast(at, output, machine) if self.broadcasts else multipliers.func
        offset = offsets.broadcast(at, output, machine) if self.broadcasts else offsets.func[0]
        total = decode(self.operator).total_expression(stored, centred, factors) + offset
        # Not u8_sat: Halide 21 would fuse it with the shift, into an instruction that only shifts by 15 or less.
        output.func[at] = hl.u8(hl.clamp(total >> hl.u32(shift), low, high))
        sweep(output, at, machine)


def binary(builder: Builder, name: str, op: Elementwise, left: str, right: str) -> str:
    """Add a layer of two operands, which are first given the same rank."""
    shape = np.broadcast_shapes(builder.shape(left), builder.shape(right))
    return builder.add(name, op, [with_rank(builder, name, side, len(shape)) for side in (left, right)], shape)
