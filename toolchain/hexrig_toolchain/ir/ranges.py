"""The least and the greatest value that an integer expression can have."""

import itertools
import operator
from collections.abc import Callable, Collection

from hexrig_toolchain.ir.expressions import Expr

Range = tuple[int, int]

_AT_CORNERS: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("add", "widening_add", "widen_right_add"), operator.add),
    **dict.fromkeys(("sub", "widening_sub", "widen_right_sub"), operator.sub),
    **dict.fromkeys(("mul", "widening_mul", "widen_right_mul"), operator.mul),
    "min": min,
    "max": max,
    "halving_add": lambda a, b: (a + b) // 2,
    "rounding_halving_add": lambda a, b: (a + b + 1) // 2,
}
_SHIFTS: dict[str, Callable[[int, int], int]] = {
    "shift_right": operator.rshift,
    "shift_left": operator.lshift,
    "rounding_shift_right": lambda value, by: (value + (1 << by) // 2) >> by,
}


class Ranges:
    """Works out ranges from those of the types, and from what is known of some Funcs, tables and parameters."""

    def __init__(self) -> None:
        self.known: dict[object, Range] = {}  # by the `value` of a read or a parameter
        self._found: dict[Expr, Range] = {}

    def __call__(self, value: Expr) -> Range:
        if value not in self._found:
            exact = self.before_wrapping(value)
            self._found[value] = exact if exact and fits(exact, value.type.limits) else value.type.limits
        return self._found[value]

    def without(self, funcs: Collection[str]) -> "Ranges":
        """A copy that knows nothing of these Funcs, so that their names can be used again."""
        copy = Ranges()
        copy.known = {
            key: known for key, known in self.known.items() if not (isinstance(key, tuple) and key[0] in funcs)
        }
        return copy

    def never_wraps(self, value: Expr) -> bool:
        """Whether the operation gives what it would with integers of any size."""
        return bool((exact := self.before_wrapping(value)) and fits(exact, value.type.limits))

    def before_wrapping(self, value: Expr) -> Range | None:
        """The range of the operation's result with integers of any size, where that is known."""
        op = value.op
        if value.constant is not None:
            return value.constant, value.constant
        if op in ("read", "param"):
            return self.known.get(value.value)
        if op == "cast" and not value.args[0].type.is_integer:
            return _of_clamped_float(value.args[0])
        if not all(arg.type.is_integer for arg in value.args):
            return None
        operands = [self(arg) for arg in value.args]
        if op == "add" and (blend := self._of_blend(*value.args)):
            return blend
        if op in _AT_CORNERS:
            return _hull(_AT_CORNERS[op], *operands)
        if op in _SHIFTS and fits(operands[1], (0, value.type.bits - 1)):
            return _hull(_SHIFTS[op], *operands)
        if op in ("select", "mux", "lerp"):
            chosen = operands[:2] if op == "lerp" else operands[1:]
            return min(low for low, _ in chosen), max(high for _, high in chosen)
        if op in ("cast", "likely"):
            return operands[0]
        if op == "saturating_cast":
            least, greatest = value.type.limits
            return min(max(operands[0][0], least), greatest), max(min(operands[0][1], greatest), least)
        if op in ("abs", "absd"):
            return 0, max(map(abs, operands[0] if op == "abs" else _hull(operator.sub, *operands)))
        if op == "div" and operands[1][0] > 0:
            return _hull(operator.floordiv, *operands)
        if op == "div" and min(operands)[0] >= 0:
            return 0, operands[0][1]
        if op == "mod":
            return 0, max(1, *map(abs, operands[1])) - 1
        if op == "bitwise_and" and (limits := [high for low, high in operands if low >= 0]):
            return 0, min(limits)
        if op in ("bitwise_or", "bitwise_xor") and min(operands)[0] >= 0:
            return 0, (1 << max(high for _, high in operands).bit_length()) - 1
        return (0, value.type.bits) if op in ("popcount", "count_leading_zeros", "count_trailing_zeros") else None

    def _of_blend(self, first: Expr, second: Expr) -> Range | None:
        """The range of `a * (whole - weight) + b * weight`, whose terms are never both large."""
        products = [self._bare(each) for each in (first, second)]
        if any(each.op != "mul" or not self.never_wraps(each) for each in products):
            return None
        for left, right in itertools.permutations([list(map(self._bare, each.args)) for each in products]):
            for (a, rest), (b, weight) in itertools.product(
                itertools.permutations(left), itertools.permutations(right)
            ):
                if rest.op == "sub" and self._bare(rest.args[1]) is weight and self.never_wraps(rest):
                    whole = rest.args[0].constant
                    if whole is not None and fits(self(weight), (0, whole)):
                        return whole * min(self(a)[0], self(b)[0]), whole * max(self(a)[1], self(b)[1])
        return None

    def _bare(self, value: Expr) -> Expr:
        while value.op == "cast" and value.args[0].type.is_integer and self.never_wraps(value):
            value = value.args[0]
        return value


def fits(inner: Range, outer: Range) -> bool:
    """Whether one range lies within another."""
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _hull(function: Callable[[int, int], int], first: Range, second: Range) -> Range:
    values = list(itertools.starmap(function, itertools.product(first, second)))
    return min(values), max(values)


def _of_clamped_float(value: Expr) -> Range | None:
    if value.op == "max" and value.args[0].op == "min" and value.args[1].op == value.args[0].args[1].op == "const":
        ends = float(value.args[1].value), float(value.args[0].args[1].value)
        return (int(ends[0]), int(max(ends))) if max(map(abs, ends)) < 2**31 else None
    return None
