"""The kernels that work value by value on 16 bits. Each input and the output may be bytes or wide.

    result = clamp((term * multiplier + ... + offset) >> shift, low, high)

Terms and multipliers are int16. The multipliers and the offsets broadcast, so every channel can have its own scale.
"""

from collections.abc import Sequence
from typing import ClassVar

import halide as hl

from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand
from hexrig_kernels.networks.codegen.kernels.streaming import stream
from hexrig_kernels.requantize import scale

# A byte less its zero point, shifted this far, fills an int16.
BYTE_SHIFT = 7
# The zero point with which all of a wide value's bits fit an int16. With any other, the last bit is dropped.
MIDDLE = 1 << 15
# The HVX packets for a vector of results.
_COST, _SCALE_COST, _BYTE_COST = 12, 4, 2


class Terms(Kernel, frozen=True):
    """Takes the layer's inputs, each term's multipliers, the offsets, and what else its `terms` need."""

    streams: ClassVar[bool] = True

    zeros: tuple[int, ...]
    shift: int
    low: int
    high: int
    top: int

    def terms(
        self, centred: Sequence[hl.Expr], constants: Sequence[hl.Expr], tables: Sequence[Operand]
    ) -> list[hl.Expr]:
        """Make the terms from the inputs less their zero points. `constants` are those that follow the offsets."""
        return list(centred)

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        spread = len(inputs) - self.tables()
        stream(inputs[:spread], output, machine, lambda values: self._result(values, inputs[spread:]), _COST)

    def _result(self, values: Sequence[hl.Expr], tables: Sequence[Operand]) -> hl.Expr:
        count = len(self.zeros)
        centred = [_centred(value, zero) for value, zero in zip(values, self.zeros, strict=False)]
        terms = self.terms(centred, values[count + 2 :], tables)
        total = values[count + len(terms)]
        for term, multiplier in zip(terms, values[count:], strict=False):
            total += hl.widening_mul(term, multiplier)
        kind = hl.UInt(self.top.bit_length())
        result = hl.saturating_cast(kind, total >> self.shift)
        result = hl.max(result, hl.cast(kind, self.low)) if self.low else result
        return hl.min(result, hl.cast(kind, self.high)) if self.high < self.top else result

    def tables(self) -> int:
        """How many of the last inputs do not broadcast."""
        return 0


def _shifted(byte: hl.Expr) -> hl.Expr:
    """A product, since the table's lookups keep the unit that shifts busy."""
    return hl.i16(hl.widening_mul(byte, hl.u8(1 << BYTE_SHIFT)))


def _joined(upper: hl.Expr, lower: hl.Expr) -> hl.Expr:
    return _shifted(upper) + hl.i16(lower)


def _centred(value: hl.Expr, zero: int) -> hl.Expr:
    if value.type().bits() == 8:
        return _shifted(value) - (zero << BYTE_SHIFT)
    return hl.i16(value ^ MIDDLE) if zero == MIDDLE else hl.i16(value >> 1) - (zero >> 1)


class Multiply(Terms, frozen=True):
    """Its one term is the upper half of the product of two inputs."""

    def terms(
        self, centred: Sequence[hl.Expr], constants: Sequence[hl.Expr], tables: Sequence[Operand]
    ) -> list[hl.Expr]:
        return [scale(*centred)]


class Interpolate(Terms, frozen=True):
    """Its one term is read from a table of straight segments, and if `times_input` is then multiplied by the input.

    After the offsets it takes the factors that turn the input into a place in the table, and each segment's start and
    rise. A place is an int16, which spans the table.
    """

    place_offset: int
    place_shift: int
    times_input: bool

    def terms(
        self, centred: Sequence[hl.Expr], constants: Sequence[hl.Expr], tables: Sequence[Operand]
    ) -> list[hl.Expr]:
        (value,), (factor,), (starts, rises) = centred, constants, tables
        bits = starts.extents[0].bit_length() - 1
        place = hl.u16(hl.i16_sat((self.place_offset + hl.widening_mul(value, factor)) >> self.place_shift)) ^ MIDDLE
        segment, fraction = hl.i32(place >> 16 - bits), hl.i16(place << bits - 1 & MIDDLE - 1)
        found = hl.saturating_add(starts.func[segment], scale(rises.func[segment], fraction))
        return [scale(value, found) if self.times_input else found]

    def tables(self) -> int:
        return 2


class Gate(Kernel, frozen=True):
    """Gives bytes of x * g(x), where g is the nearest entry in a table of bytes. All of it fits 16 bits.

    It takes the input, the factors that turn it into a place in the table, the multipliers, and the table. Factors and
    multipliers each come as their upper 8 bits and their lower 7. Made from bytes, their lanes need no shuffling.
    """

    streams: ClassVar[bool] = True

    zero: int
    place_offset: int
    place_shift: int
    offset: int
    shift: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        *operands, table = inputs
        stream(operands, output, machine, lambda values: self._result(table, *values), _COST)

    def _result(self, table: Operand, source: hl.Expr, *halves: hl.Expr) -> hl.Expr:
        factor, multiplier = _joined(*halves[:2]), _joined(*halves[2:])
        value = _centred(source, self.zero)
        place = hl.u8_sat(hl.saturating_add(scale(value, factor), hl.i16(self.place_offset)) >> self.place_shift)
        gate = _shifted(table.func[hl.i32(place)])
        total = hl.saturating_add(scale(scale(value, multiplier), gate), hl.i16(self.offset))
        return hl.u8_sat(total >> self.shift)


class Scale(Kernel, frozen=True):
    """Gives bytes of a product whose second factor broadcasts, so that its share of the arithmetic is done once.

    It takes the two factors, and the multipliers in the two parts that `Gate` takes.
    """

    streams: ClassVar[bool] = True

    zeros: tuple[int, int]
    offset: int
    shift: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        stream(inputs, output, machine, self._result, _SCALE_COST)

    def _result(self, values: Sequence[hl.Expr]) -> hl.Expr:
        value, factor = map(_centred, values, self.zeros)
        total = hl.saturating_add(scale(value, scale(factor, _joined(*values[2:]))), hl.i16(self.offset))
        return hl.u8_sat(total >> self.shift)


class TakeByte(Kernel, frozen=True):
    """Gives the upper or the lower byte of each wide value."""

    upper: bool

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        stream(inputs, output, machine, lambda values: hl.u8(values[0] >> 8 * self.upper), _BYTE_COST)
