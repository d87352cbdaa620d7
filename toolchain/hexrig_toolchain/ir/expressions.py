"""Halide's expressions as shared, immutable nodes. Equal expressions are one object."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple


class Type(NamedTuple):
    """A scalar type. A boolean is an unsigned integer of one bit."""

    code: Literal["int", "uint", "float", "handle", "bfloat"]
    bits: int

    @property
    def is_integer(self) -> bool:
        return self.code in ("int", "uint")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        least = -(1 << self.bits - 1) if self.code == "int" else 0
        return least, least + (1 << self.bits) - 1


BOOL, U8, I8, U16, I16 = Type("uint", 1), Type("uint", 8), Type("int", 8), Type("uint", 16), Type("int", 16)
U32, I32, I64, F32 = Type("uint", 32), Type("int", 32), Type("int", 64), Type("float", 32)


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """One operation. `op` is "const", "var", "param", "read", "cast", an operator's name, or an intrinsic's.

    `value` holds a constant, a name, or for a read the name of a Func or buffer and the index in its Tuple.
    """

    op: str
    type: Type
    args: tuple["Expr", ...]
    value: Any
    variables: frozenset[str]  # the loop variables that it depends on
    has_reads: bool

    def __add__(self, other: "Expr | int") -> "Expr":
        return binary("add", self, other)

    def __sub__(self, other: "Expr | int") -> "Expr":
        return binary("sub", self, other)

    def __mul__(self, other: "Expr | int") -> "Expr":
        return binary("mul", self, other)

    def __floordiv__(self, other: "Expr | int") -> "Expr":
        return binary("div", self, other)

    def __mod__(self, other: "Expr | int") -> "Expr":
        return binary("mod", self, other)

    @property
    def constant(self) -> int | None:
        """Its value, if it is an integer constant."""
        return self.value if self.op == "const" and self.type.is_integer else None

    @property
    def source(self) -> str:
        """The name of what a read reads."""
        return str(self.value[0])

    def with_args(self, args: Iterable["Expr"]) -> "Expr":
        """The same operation on other operands, simplified."""
        return make(self.op, self.type, *args, value=self.value)


Terms = dict[Expr, int]
COMPARISONS = ("eq", "ne", "lt", "le")
_FOLDED: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", *COMPARISONS)},
    "div": lambda a, b: b and (a - a % abs(b)) // b,  # Halide's remainder is never negative
    "mod": lambda a, b: b and a % abs(b),
    "min": min,
    "max": max,
    "cast": int,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
}


@cache
def node(op: str, type: Type, args: tuple[Expr, ...], value: Any) -> Expr:
    """The one node for this operation, as it is given."""
    variables = frozenset([value]) if op == "var" else frozenset[str]().union(*(arg.variables for arg in args))
    return Expr(op, type, args, value, variables, op == "read" or any(arg.has_reads for arg in args))


def const(value: float, type: Type = I32) -> Expr:
    """A constant, wrapped into its type. A float is kept as its spelling, which tells -0.0 from 0.0."""
    if not type.is_integer:
        return node("const", type, (), repr(float(value)))
    least = type.limits[0]
    return node("const", type, (), (int(value) - least) % (1 << type.bits) + least)


def var(name: str) -> Expr:
    """A loop variable."""
    return node("var", I32, (), name)


def field(buffer: str, name: str, dimension: int) -> Expr:
    """The `min`, `extent` or `stride` of one dimension of a buffer."""
    return node("param", I32, (), f"{buffer}.{name}.{dimension}")


def read(source: str, type: Type, args: Iterable[Expr], index: int = 0) -> Expr:
    """One value of a Func or a buffer."""
    return node("read", type, tuple(args), (source, index))


def cast(type: Type, value: Expr) -> Expr:
    """The value in another type."""
    return make("cast", type, value)


def binary(op: str, a: Expr, b: Expr | int) -> Expr:
    """An operation on two values of one type."""
    return make(op, BOOL if op in COMPARISONS else a.type, a, b if isinstance(b, Expr) else const(b, a.type))


def clamp(value: Expr, low: Expr | int, high: Expr | int) -> Expr:
    """The value, held between two others."""
    return binary("max", binary("min", value, high), low)


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """One of two values."""
    return make("select", if_true.type, condition, if_true, if_false)


def make(op: str, type: Type, *args: Expr, value: Any = None) -> Expr:
    """An operation, with constants folded and coordinates in their simplest form."""
    known = [arg.constant for arg in args]
    if op in _FOLDED and type.is_integer and None not in known:
        return const(_FOLDED[op](*known), type)
    if (op == "cast" and args[0].type == type) or (op in ("min", "max") and args[0] is args[1]):
        return args[0]
    if op in ("add", "mul") and (neutral := int(op == "mul")) in known:
        return args[known[0] == neutral]
    if op == "select" and (known[0] is not None or args[1] is args[2]):
        return args[1] if known[0] else args[2]
    if op == "mux" and known[0] is not None:
        return args[known[0] + 1] if 0 <= known[0] < len(args) - 1 else args[-1]
    if op in ("and", "or") and known != [None, None]:
        fixed, other = args if known[0] is not None else args[::-1]
        return other if bool(fixed.value) == (op == "and") else fixed
    if len(args) == 2 and all(map(is_coordinate, args)) and (simpler := _on_coordinates(op, *args)):
        return simpler
    return node(op, type, args, value)


def is_coordinate(value: Expr) -> bool:
    """Whether it is computed from positions and parameters alone, in the type that Halide takes not to overflow."""
    return value.type == I32 and not value.has_reads


def linear(value: Expr) -> tuple[Terms, int]:
    """Split a coordinate into multiples of other expressions, and a constant."""
    if value.constant is not None:
        return {}, value.constant
    if value.op in ("add", "sub"):
        return combined(linear(value.args[0]), linear(value.args[1]), 1 if value.op == "add" else -1)
    if value.op == "mul" and (factor := value.args[1].constant) is not None:
        return combined(({}, 0), linear(value.args[0]), factor)
    return {value: 1}, 0


def from_linear(terms: Mapping[Expr, int], constant: int, type: Type = I32) -> Expr:
    """The sum of these multiples and a constant, with what is added before what is subtracted."""
    ordered: list[tuple[Expr | None, int]] = [*terms.items(), (None, constant)]
    total = None
    for term, factor in sorted(ordered, key=lambda pair: pair[1] < 0):
        size = const(abs(factor) if total else factor, type)
        if size.value:
            part = size if term is None else term if size.value == 1 else node("mul", type, (term, size), None)
            total = node("add" if factor > 0 else "sub", type, (total, part), None) if total else part
    return total or const(0, type)


def combined(first: tuple[Terms, int], second: tuple[Terms, int], factor: int) -> tuple[Terms, int]:
    """One linear form, plus a multiple of another."""
    terms = {term: first[0].get(term, 0) + factor * second[0].get(term, 0) for term in first[0] | second[0]}
    return {term: count for term, count in terms.items() if count}, first[1] + factor * second[1]


def _on_coordinates(op: str, a: Expr, b: Expr) -> Expr | None:
    by = b.constant
    if op == "mul" and a.constant is not None:
        return b * a
    if op in ("add", "sub") or (op == "mul" and by is not None):
        return from_linear(*linear(node(op, I32, (a, b), None)))
    if op == "max" and a.op == "min" and any(binary("le", part, b).constant for part in a.args):
        return b
    if op in ("min", "max", *COMPARISONS):
        terms, difference = combined(linear(a), linear(b), -1)
        if terms:
            return None
        if op in COMPARISONS:
            return const(_FOLDED[op](difference, 0), BOOL)
        return a if (difference < 0) == (op == "min") else b
    if op in ("div", "mod") and by and by > 0:
        terms, constant = linear(a)
        rest = from_linear({term: count for term, count in terms.items() if count % by}, constant % by)
        whole = from_linear({term: count // by for term, count in terms.items() if not count % by}, constant // by)
        if rest.constant is not None:
            return whole if op == "div" else rest
        return whole + node(op, I32, (rest, b), None) if op == "div" else node(op, I32, (rest, b), None)
    return None


def walk(*roots: Expr) -> Iterator[Expr]:
    """Yield each node once, after its operands."""
    seen, waiting = set[Expr](), [(root, False) for root in reversed(roots)]
    while waiting:
        current, is_ready = waiting.pop()
        if is_ready:
            yield current
        elif current not in seen:
            seen.add(current)
            waiting += [(current, True), *((arg, False) for arg in reversed(current.args))]


def reads_in(*roots: Expr) -> list[Expr]:
    """Every distinct read."""
    return [each for each in walk(*roots) if each.op == "read"]


def rewrite(root: Expr, change: Callable[[Expr], Expr | None]) -> Expr:
    """Rebuild an expression from its leaves up. `change` gets each rebuilt node, and may return another."""
    done: dict[Expr, Expr] = {}
    for each in walk(root):
        args = tuple(done[arg] for arg in each.args)
        rebuilt = each if args == each.args else each.with_args(args)
        done[each] = change(rebuilt) or rebuilt
    return done[root]


def substitute(root: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """Replace these nodes, all at once."""
    done: dict[Expr, Expr] = {}
    for each in walk(root):
        args = tuple(done[arg] for arg in each.args)
        done[each] = values.get(each) or (each if args == each.args else each.with_args(args))
    return done[root]
