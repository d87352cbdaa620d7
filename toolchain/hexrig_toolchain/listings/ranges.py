"""How large the values of a lowered statement can be, which says whether their lanes are wider than they need."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from hexrig_toolchain.listings.expressions import Store, called, name_of, read_stores
from hexrig_toolchain.listings.statements import ALLOCATION, Statement

_INTEGER = re.compile(r"(u?)int(\d+)(?:x\d+)?")
_VARIANT = re.compile(r"^(?:widening_|widen_right_|saturating_|rounding_)+")
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
# These take their extremes where their operands do.
_MONOTONIC: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": lambda a, b: a * b if a and b else 0,
    "min": min,
    "max": max,
    "halving_add": lambda a, b: (a + b) / 2,
    "shift_right": lambda a, b: a / 2.0 ** max(min(b, 64), -64),
    "shift_left": lambda a, b: a * 2.0 ** max(min(b, 64), -64),
}


@dataclass(frozen=True)
class Range:
    """The least and the greatest value of an expression, and the bits of its type."""

    low: float = -math.inf
    high: float = math.inf
    bits: int = 0

    @property
    def is_known(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def fits_16_bits(self) -> bool:
        return self.low >= -(1 << 15) and self.high < (1 << 15 if self.low < 0 else 1 << 16)

    def as_type(self, name: str) -> "Range":
        """The range after a cast. The limits of a wide type tell nothing, so they count as unknown."""
        if not (integer := _INTEGER.fullmatch(name)):
            return Range()
        bits = int(integer[2])
        low = 0 if integer[1] else -(1 << bits - 1)
        if low <= self.low and self.high < low + (1 << bits):
            return Range(self.low, self.high, bits)
        return Range(low, low + (1 << bits) - 1, bits) if bits <= 16 else Range(bits=bits)


class Ranges:
    """The ranges of one statement's buffers. `types` names the types of its arguments, such as "uint8"."""

    def __init__(self, statement: Statement, types: Mapping[str, str]) -> None:
        self._lines = list(statement.root.within())
        allocations = filter(None, (ALLOCATION.match(line.text) for line in self._lines))
        self._types = {**types, **{found[1]: found[2] for found in allocations}}
        self._buffers: dict[str, Range] = {}

    def bits_of(self, buffer: str) -> int:
        """The width of a buffer's integers, or 0 where that is not known."""
        return Range().as_type(self._types.get(buffer, "")).bits

    def _of_buffer(self, name: str) -> Range:
        """The range of all that is stored in a buffer. One that is computed from itself may hold anything."""
        if name not in self._buffers:
            self._buffers[name] = Range().as_type(self._types.get(name, ""))
            lines = [line for line in self._lines if line.stored == name]
            if self._buffers[name].bits > 16 and 0 < len(lines) == len(stores := read_stores(lines)):
                values = [self._of(store.value, store, {}) for store in stores]
                self._buffers[name] = hull(values).as_type(self._types[name])
        return self._buffers[name]

    def wide_values(self, stores: Sequence[Store]) -> list[Range]:
        """The range of each vector with lanes of 32 bits or more on the way to these stores, addresses apart."""
        found: dict[ast.expr, Range] = {}
        try:
            for store in stores:
                self._of(store.value, store, found)
        except RecursionError:
            return []  # an unrolled chain of thousands of steps
        return [each for each in found.values() if each.bits > 16]

    def _of(self, node: ast.expr, store: Store, vectors: dict[ast.expr, Range]) -> Range:
        node = store.resolved(node)
        if re.fullmatch(r"x\d+", called(node)) and isinstance(node, ast.Call):
            scalar = self._of(node.args[0], store, {})
            return Range(scalar.low, scalar.high)
        if node not in vectors:
            vectors[node] = self._computed(node, lambda part: self._of(part, store, vectors))
        return vectors[node]

    def _computed(self, node: ast.expr, of: Callable[[ast.expr], Range]) -> Range:
        match node:
            case ast.Constant(int(number)):
                return Range(number, number)
            case ast.Constant(str(name)):
                return Range().as_type(self._types.get(name, ""))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return Range(-number, -number)
            case ast.Subscript(buffer):
                return self._of_buffer(name_of(buffer))
            case ast.BinOp(kind, ast.Pow(), value):
                return of(value).as_type(name_of(kind))
            case ast.BinOp(left, kind, right):
                return _applied(_OPERATORS.get(type(kind), ""), [of(left), of(right)])
            case ast.Call(function, [value]) if _INTEGER.fullmatch(name_of(function)):
                return of(value).as_type(name_of(function))
            case ast.Call(function, arguments):
                return _applied(_VARIANT.sub("", name_of(function)), list(map(of, arguments)))
            case ast.Compare(left, _, [right]):
                of(left), of(right)
                return Range(0, 1)
        return Range()


def _applied(function: str, operands: Sequence[Range]) -> Range:
    bits = max((each.bits for each in operands), default=0)
    if function == "select":
        return hull(operands[1:])
    if function in ("abs", "cast") and len(operands) == 1:
        return Range(0, max(-operands[0].low, operands[0].high), bits) if function == "abs" else operands[0]
    if len(operands) != 2:
        return Range(bits=bits)
    first, second = operands
    if function == "absd":
        return Range(0, max(first.high - second.low, second.high - first.low), bits)
    divides = function == "div" and second.low > 0 and second.is_known
    if not (apply := operator.truediv if divides else _MONOTONIC.get(function)):
        return Range(bits=bits)
    corners = [apply(*pair) for pair in product((first.low, first.high), (second.low, second.high))]
    if any(map(math.isnan, corners)):
        return Range(bits=bits)
    # Rounded outwards, for the forms that round.
    return Range(-_ceiling(-min(corners)), _ceiling(max(corners)), bits)


def _ceiling(value: float) -> float:
    return math.ceil(value) if math.isfinite(value) else value


def hull(ranges: Sequence[Range]) -> Range:
    """The least range that holds them all."""
    return Range(min(r.low for r in ranges), max(r.high for r in ranges), max(r.bits for r in ranges))
