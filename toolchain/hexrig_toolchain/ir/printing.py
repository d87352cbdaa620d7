"""Spells expressions in Halide's Python API."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir.expressions import BOOL, I32, Expr, Type, node, walk

# Each operator with how tightly it binds in Python.
_OPERATORS = {
    "eq": ("==", 1),
    "ne": ("!=", 1),
    "lt": ("<", 1),
    "le": ("<=", 1),
    "or": ("|", 2),
    "bitwise_or": ("|", 2),
    "bitwise_xor": ("^", 3),
    "and": ("&", 4),
    "bitwise_and": ("&", 4),
    "shift_left": ("<<", 5),
    "shift_right": (">>", 5),
    "add": ("+", 6),
    "sub": ("-", 6),
    "mul": ("*", 7),
    "div": ("/", 7),
    "mod": ("%", 7),
}
_TIGHTEST = 8
_FUNCTIONS = frozenset(
    """abs absd acos acosh asin asinh atan atan2 atanh ceil cos cosh count_leading_zeros count_trailing_zeros
    div_round_to_zero exp fast_inverse fast_inverse_sqrt floor halving_add halving_sub is_finite is_inf is_nan lerp
    likely log max min mod_round_to_zero mul_shift_right popcount pow round rounding_halving_add
    rounding_mul_shift_right rounding_shift_left rounding_shift_right saturating_add saturating_sub sin sinh sqrt tan
    tanh trunc unsafe_promise_clamped widen_right_add widen_right_mul widen_right_sub widening_add widening_mul
    widening_shift_left widening_shift_right widening_sub""".split()  # noqa: SIM905
)
_LONGEST = 70  # characters of an operand, beyond which it gets a name


def spell_type(type: Type) -> str:
    """A type in Halide's Python API, such as `hl.UInt(8)`."""
    names = {"int": "Int", "uint": "UInt", "float": "Float"}
    if type.code == "handle":
        return "hl.Handle()"
    if type.code not in names:
        raise UsageError(f"The algorithm uses the type {type.code}, which hexrig cannot schedule.")
    return "hl.Bool()" if type == BOOL else f"hl.{names[type.code]}({type.bits})"


class Printer:
    """Collects lines of Python. An expression that is shared or long is given a name on a line of its own."""

    def __init__(self, spell_name: Callable[[str], str]) -> None:
        self.lines: list[str] = []
        self.funcs: dict[str, int] = {}  # how many values each has
        self._spell_name = spell_name
        self._numbers = count(1)
        self._named: dict[Expr, str] = {}

    def __call__(self, *roots: Expr) -> list[str]:
        """Spell these expressions, after adding the lines that they need."""
        uses = Counter([*roots, *(arg for each in walk(*roots) for arg in each.args)])
        spelt: dict[Expr, tuple[str, int]] = {}
        for each in walk(*roots):
            if each in self._named:
                spelt[each] = self._named[each], _TIGHTEST
                continue
            text, _ = spelt[each] = self._spell(each, [spelt[arg] for arg in each.args])
            is_worth_naming = len(text) > (24 if uses[each] > 1 else _LONGEST)
            if each.args and is_worth_naming and (uses[each] > 1 or each not in roots):
                name = f"t{next(self._numbers)}"
                self.lines.append(f"{name} = {text}")
                spelt[each] = name, _TIGHTEST
                if not each.variables and not each.has_reads:
                    self._named[each] = name
        return [spelt[root][0] for root in roots]

    def as_expr(self, value: Expr, text: str) -> str:
        """Wrap the text in `hl.Expr` if it is a Func's value, a parameter or a plain number.

        Halide does not convert those everywhere.
        """
        is_bare = (value.op == "const" and value.type == I32) or (value.op == "param" and "." not in value.value)
        return f"hl.Expr({text})" if is_bare or (value.op == "read" and value.source in self.funcs) else text

    def _spell(self, value: Expr, operands: Sequence[tuple[str, int]]) -> tuple[str, int]:
        op, args = value.op, value.args
        by = args[1].constant if len(args) == 2 else None
        if op == "div" and by and by > 2 and not by & by - 1 and value.has_reads:
            op, operands = "shift_right", [operands[0], (str(by.bit_length() - 1), _TIGHTEST)]
        elif op in _OPERATORS and any(arg.op != "const" for arg in args):
            # Beside an expression, a plain number takes that one's type, unless it is what is shifted.
            plain = [_plain(arg) or operand for arg, operand in zip(args, operands, strict=True)]
            operands = [operands[0], plain[1]] if op.startswith("shift") else plain
        if op.startswith("strict_"):
            plain_text, _ = self._spell(node(op.removeprefix("strict_"), value.type, args, None), operands)
            return f"hl.strict_float({plain_text})", _TIGHTEST
        if op not in _OPERATORS:
            return self._spell_call(value, [text for text, _ in operands]), _TIGHTEST
        sign, strength = _OPERATORS[op]
        needed = (strength + (strength in (1, 5)) * (_TIGHTEST - strength), strength + 1 + (strength == 5) * 2)
        left, right = (
            text if own >= least else f"({text})" for (text, own), least in zip(operands, needed, strict=True)
        )
        return f"{left} {sign} {right}", strength

    def _spell_call(self, value: Expr, operands: list[str]) -> str:
        op, type, listed = value.op, value.type, ", ".join(operands)
        match op:
            case "const" if type == I32:
                return str(value.value)
            case "const":
                is_finite = type.is_integer or value.value[-1].isdigit()
                return _cast(type, str(value.value) if is_finite else f'float("{value.value}")')
            case "var":
                return str(value.value)
            case "param":
                found = re.fullmatch(r"(.+)\.(min|extent|stride)\.(\d+)", value.value)
                if not found:
                    return self._spell_name(value.value)
                return f"{self._spell_name(found[1] + '.buffer')}.dim({found[3]}).{found[2]}()"
            case "read":
                element = f"[{value.value[1]}]" if self.funcs.get(value.source, 1) > 1 else ""
                listed = self.as_expr(args[0], listed) if len(args := value.args) == 1 else listed
                return f"{self._spell_name(value.source)}[{listed or '()'}]{element}"
            case "cast":
                return _cast(type, listed)
            case "saturating_cast" if type.is_integer:
                return f"hl.{type.code[0]}{type.bits}_sat({listed})"
            case "reinterpret" | "saturating_cast":
                return f"hl.{op}({spell_type(type)}, {listed})"
            case "concat_bits":
                return f"hl.concat_bits([{', '.join(map(self.as_expr, value.args, operands))}])"
            case "extract_bits":
                return f"hl.extract_bits({spell_type(type)}, {listed})"
            case "not" | "bitwise_not":
                return f"hl.logical_not({listed})" if op == "not" else f"(~({listed}))"
            case "select" | "mux":
                values = ", ".join(map(self.as_expr, value.args[1:], operands[1:]))
                return f"hl.select({operands[0]}, {values})" if op == "select" else f"hl.mux({operands[0]}, [{values}])"
        if (name := re.sub(r"_f(16|32|64)$", "", op)) in _FUNCTIONS:
            return f"hl.{name}({listed})"
        raise UsageError(f"The algorithm calls '{op}', which hexrig cannot schedule.")


def _plain(value: Expr) -> tuple[str, int] | None:
    is_small = value.constant is not None and abs(value.constant) < 2**31 and value.type != BOOL
    return (str(value.constant), _TIGHTEST) if is_small else None


def _cast(type: Type, text: str) -> str:
    if type == BOOL or (type.bits, type.is_integer) == (16, False):
        return f"hl.cast({spell_type(type)}, {text})"
    return f"hl.{type.code[0]}{type.bits}({text})"
