"""Computes each integer in the fewest bits that give the same value, so that a vector holds more of them."""

import numpy as np

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.expressions import BOOL, I8, I16, I32, I64, U8, U16, U32, Expr, Type
from hexrig_toolchain.ir.ranges import Range, Ranges, fits

# Signed comes first from 16 bits up, since HVX multiplies, accumulates and saturates those in more ways.
_TYPES = (U8, I8, I16, U16, I32, U32, I64, Type("uint", 64))
_RING = ("add", "sub", "mul")
_WIDENING = {f"{prefix}_{op}": op for prefix in ("widening", "widen_right") for op in _RING}


def type_for(*ranges: Range, least_bits: int = 8) -> Type:
    """The narrowest type that holds all of these."""
    hull = min(low for low, _ in ranges), max(high for _, high in ranges)
    return next((type for type in _TYPES if type.bits >= least_bits and fits(hull, type.limits)), _TYPES[-2])


class Narrower:
    """Rewrites expressions into equal ones of narrower types."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._exact: dict[Expr, Expr] = {}
        self._wrapped: dict[tuple[Expr, Type], Expr] = {}

    def same(self, value: Expr) -> Expr:
        """The same value in the same type."""
        return self.wrapped(value, value.type) if _is_number(value) else self.exact(value)

    def narrowest(self, value: Expr) -> Expr:
        """The same value, in the type in which it is best stored."""
        if not _is_number(value):
            return ir.cast(U8, self.exact(value)) if value.type == BOOL else self.exact(value)
        return self.wrapped(value, type_for(self._ranges(value)))

    def exact(self, value: Expr) -> Expr:
        """The same value, in whichever type it is cheapest."""
        if value not in self._exact:
            self._exact[value] = self._compute_exact(value)
        return self._exact[value]

    def wrapped(self, value: Expr, type: Type) -> Expr:
        """What a cast to `type` gives. The low bits of sums and products need only the low bits of their operands."""
        if (value, type) not in self._wrapped:
            self._wrapped[value, type] = self._compute_wrapped(value, type)
        return self._wrapped[value, type]

    def _compute_wrapped(self, value: Expr, type: Type) -> Expr:
        ranges, op, args = self._ranges, _WIDENING.get(value.op, value.op), value.args
        if value.constant is not None or not value.variables or not value.has_reads:
            return ir.cast(type, self._as_factor(self.exact(value)))
        keeps_bits = type.bits <= value.type.bits or ranges.never_wraps(value)
        if op == "cast" and type.bits < value.type.bits < args[0].type.bits and args[0].op not in _RING:
            return ir.cast(type, self.wrapped(value, value.type))
        if op == "cast" and _is_number(args[0]) and keeps_bits:
            return self.wrapped(args[0], type)
        if op in _RING and keeps_bits:
            own = type_for(ranges(value), least_bits=16)
            has_product = any(each.op == "mul" for each in (value, *args))
            # HVX has no product of bytes that stays a byte, and a signed sum of 32 bits must not overflow.
            work = I16 if type.bits == 16 or (type.bits == 8 and has_product) else type
            work = U32 if work == I32 and not all(fits(ranges(each), I32.limits) for each in (value, *args)) else work
            if own.bits >= work.bits:
                return self._converted(ir.make(op, work, *(self.wrapped(arg, work) for arg in args)), value, type)
        if op == "likely":
            return ir.make(op, type, self.wrapped(args[0], type))
        if op in ("select", "mux") and type.bits <= type_for(ranges(value)).bits:
            return ir.make(op, type, self.same(args[0]), *(self.wrapped(arg, type) for arg in args[1:]))
        return self._converted(self.exact(value), value, type)

    def _converted(self, made: Expr, value: Expr, type: Type) -> Expr:
        """Cast `made`, which equals `value`, to the type in the cheapest way.

        HVX shifts and saturates in one step, but truncates in a further one, except for the upper half.
        """
        is_plain_shift = made.op == "div" and made.type.code == "int" and _shift_of(made) not in (None, type.bits)
        is_shift = is_plain_shift or made.op == "rounding_shift_right"
        if is_shift and made.type.bits > type.bits and fits(self._ranges(value), type.limits):
            return ir.make("saturating_cast", type, made)
        return ir.cast(type, made)

    def _compute_exact(self, value: Expr) -> Expr:
        ranges, op, args = self._ranges, _WIDENING.get(value.op, value.op), value.args
        if op == "read":
            return value.with_args(map(self._index, args))
        if value.constant is not None and value.type != BOOL:
            return ir.const(value.constant, type_for(ranges(value)))
        if not value.has_reads or not value.variables:
            return self._scalar(value)
        if op in ir.COMPARISONS and _is_number(args[0]):
            return ir.binary(op, *self._alike(*args))
        if not _is_number(value) or not all(arg.type.is_integer for arg in args):
            return value.with_args(map(self.same, args))
        own = type_for(ranges(value))
        if op == "cast" and ranges.never_wraps(value):
            return self.exact(args[0]) if _is_number(args[0]) else ir.cast(U8, self.exact(args[0]))
        if op in _RING and ranges.never_wraps(value):
            return self.wrapped(value, type_for(ranges(value), least_bits=16))
        if op in (*_RING, "cast") and _is_number(args[0]):
            return self.wrapped(value, value.type)
        if op in ("select", "mux", "likely"):
            return self.wrapped(value, own)
        if saturated := self._saturated(value):
            return saturated
        if op in ("min", "max", "bitwise_and", "bitwise_or", "bitwise_xor", "halving_add", "rounding_halving_add"):
            a, b = self._alike(*args)
            return ir.make(op, a.type, a, b)
        if op in ("abs", "absd"):
            operands = self._alike(*args[0].args) if self._is_difference(value) else self._alike(*args)
            is_signed = len(operands) == 2 or operands[0].type.code == "int"
            name = "absd" if len(operands) == 2 else "abs"
            return ir.make(name, Type("uint", operands[0].type.bits), *operands) if is_signed else operands[0]
        if op == "div" and (args[1].constant or 0) > 0:
            return self._quotient(value)
        if op == "mod" and (bits := _shift_of(value)) is not None:
            low = self.wrapped(args[0], Type("uint", own.bits))
            return low if bits == own.bits else ir.binary("bitwise_and", low, (1 << bits) - 1)
        if op in ("div", "mod", "shift_right") and ranges(args[1])[0] >= 0:
            a, b = self._alike(*args, least_bits=16)
            if op != "shift_right" or ranges(args[1])[1] < a.type.bits:
                return ir.make(op, a.type, a, b)
        return value.with_args(map(self.same, args))

    def _scalar(self, value: Expr) -> Expr:
        """Narrow only the reads within a position or a scalar."""
        if value.has_reads:
            return value.with_args(map(self._index if value.op == "read" else self._scalar, value.args))
        return value

    def _as_factor(self, scalar: Expr) -> Expr:
        """A scalar factor in the narrowest type that holds it.

        HVX multiplies a vector fastest by a scalar that is plainly a byte or a halfword.
        """
        while scalar.op == "cast" and _is_number(scalar.args[0]) and self._ranges.never_wraps(scalar):
            scalar = scalar.args[0]
        fitting = (type for type in (I8, U8, I16) if _is_number(scalar) and fits(self._ranges(scalar), type.limits))
        return ir.cast(next(fitting, scalar.type), scalar)

    def _index(self, position: Expr) -> Expr:
        """Narrow the index of a look-up, and keep it within its range.

        Halide must see how far an index can reach, and lanes beyond a row's end hold anything.
        """
        if not position.has_reads or not position.variables:
            return position
        if position.op == "add" and not all(arg.has_reads for arg in position.args) and position.type == I32:
            # What is the same for all lanes chooses where the table starts.
            return ir.node("add", I32, tuple(map(self._index, position.args)), None)
        low, high = self._ranges(position)
        if (low, high) == I32.limits:
            return self.same(position)
        narrow = self.exact(position)
        is_plain = narrow.type.limits == (low, high) or (narrow.op == "max" and narrow.args[0].op == "min")
        return ir.cast(I32, narrow if is_plain else ir.clamp(narrow, low, high))

    def _alike(self, *values: Expr, least_bits: int = 8) -> list[Expr]:
        type = type_for(*map(self._ranges, values), least_bits=least_bits)
        # Operands that are wider already are not narrowed one by one, where their result can be.
        made = [self.exact(value) for value in values if value.variables and value.has_reads]
        if made and min(each.type.bits for each in made) > type.bits:
            type = type_for(*map(self._ranges, values), least_bits=min(each.type.bits for each in made))
        return [self.wrapped(value, type) for value in values]

    def _is_difference(self, value: Expr) -> bool:
        return value.op == "abs" and value.args[0].op == "sub" and self._ranges.never_wraps(value.args[0])

    def _saturated(self, value: Expr) -> Expr | None:
        """A clamp to the limits of a narrower type, as one saturation."""
        inner, (low, high) = value, (-(2**64), 2**64)
        if value.op == "saturating_cast":
            inner, (low, high) = value.args[0], value.type.limits
        while inner.op in ("min", "max") and (limit := inner.args[1].constant) is not None:
            if not low <= limit <= high:
                break
            low, high = (low, limit) if inner.op == "min" else (limit, high)
            inner = inner.args[0]
        least, greatest = self._ranges(inner)
        for type in (U8, I8, I16, U16):
            bottom, top = type.limits
            if (max(low, least), min(high, greatest)) == (
                max(bottom, least),
                min(top, greatest),
            ) and inner is not value:
                exact = self.exact(inner)
                return exact if exact.type == type else ir.make("saturating_cast", type, exact)
        return None

    def _quotient(self, value: Expr) -> Expr:
        dividend, by, bits = value.args[0], value.args[1].constant or 1, _shift_of(value)
        added, (low, high) = False, self._ranges(dividend)
        if bits and fits((low - by // 2, high), dividend.type.limits) and (rest := _without(dividend, by // 2)):
            dividend, added = rest, True
        if bits == 1 and dividend.op == "add" and self._ranges.never_wraps(dividend):
            a, b = self._alike(*dividend.args)
            if a.type.bits < type_for(self._ranges(value.args[0]), least_bits=16).bits:
                return ir.make("rounding_halving_add" if added else "halving_add", a.type, a, b)
        low, high = self._ranges(dividend)
        type = type_for((low, high), (0, by), least_bits=16)
        exact = self.wrapped(dividend, type)
        if added:
            return ir.make("rounding_shift_right", type, exact, ir.const(bits or 0, Type("uint", type.bits)))
        if bits is None and type == I16 and low >= 0:
            # One multiplication that keeps the upper half is enough wherever it gives every quotient.
            factor, every = -(-(1 << 15) // by), np.arange(high + 1)
            if np.array_equal(every * factor >> 15, every // by):
                return ir.make("mul_shift_right", I16, exact, ir.const(factor, I16), ir.const(15, U16))
        unsigned = Type("uint", type.bits) if bits is None and low >= 0 else type
        return ir.cast(unsigned, exact) // by


def _is_number(value: Expr) -> bool:
    return value.type.is_integer and value.type != BOOL


def _shift_of(value: Expr) -> int | None:
    by = value.args[1].constant
    return by.bit_length() - 1 if by and by > 0 and not by & by - 1 else None


def _without(total: Expr, constant: int) -> Expr | None:
    """A sum without this constant, if it is one of its terms."""
    if total.op == "cast" and total.args[0].type == I32 and (rest := _without(total.args[0], constant)):
        return ir.cast(total.type, rest)
    if total.op not in ("add", "sub"):
        return None
    a, b = total.args
    if total.op == "add" and constant in (a.constant, b.constant):
        return a if b.constant == constant else b
    if rest := _without(a, constant):
        return total.with_args([rest, b])
    return total.with_args([a, rest]) if total.op == "add" and (rest := _without(b, constant)) else None
