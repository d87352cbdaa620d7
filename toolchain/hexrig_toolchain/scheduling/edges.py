"""Boundary conditions, rewritten so that a row is read in whole aligned vectors and only its last ones are mended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func
from hexrig_toolchain.ir.expressions import BOOL, I32, Expr, Type
from hexrig_toolchain.scheduling.layouts import lanes_of


@dataclass(frozen=True)
class Clamp:
    """A position that is held between limits which no loop changes."""

    inner: Expr
    low: Expr | None
    high: Expr | None

    def of(self, position: Expr) -> Expr:
        """The same limits on another position."""
        below = ir.binary("min", position, self.high) if self.high else position
        return ir.binary("max", below, self.low) if self.low else below


@dataclass(frozen=True)
class Boundary:
    """What a Func is along one dimension: inside its limits, and beyond each where that is one value."""

    limits: Clamp
    inside: Expr
    before: Expr | None
    after: Expr | None

    @property
    def is_flat(self) -> bool:
        """Whether each side has one value, as it has unless the image is mirrored or repeated."""
        return not any(side and self.limits.inner in ir.walk(side) for side in (self.before, self.after))


def clamp_in(position: Expr) -> Clamp | None:
    """Take the limits off a position, if it has any."""
    limits: dict[str, Expr] = {}
    while position.op in ("min", "max") and position.op not in limits and ir.is_coordinate(position):
        inner, limit = sorted(position.args, key=lambda arg: not arg.variables)
        if limit.variables or not inner.variables:
            break
        limits[position.op], position = limit, inner
    if list(limits) == ["min", "max"]:  # of two limits that cross, the outer one holds
        limits["max"] = ir.binary("min", limits["max"], limits["min"])
    return Clamp(position, limits.get("max"), limits.get("min")) if limits else None


def is_edge(func: Func) -> bool:
    """Whether a Func is a boundary condition on one other."""
    value = func.values[0]
    while value.op == "select" and not value.args[0].has_reads:
        chosen, other = sorted(value.args[1:], key=lambda arg: not arg.has_reads)
        if other.variables or other.has_reads:
            return False
        value = chosen
    if func.updates or len(func.values) > 1 or value.op != "read" or len(value.args) != func.dimensions:
        return False
    pairs = list(zip(value.args, func.variables, strict=True))
    is_apart = all(ir.is_coordinate(arg) and arg.variables == variable.variables for arg, variable in pairs)
    return is_apart and any(arg is not own for arg, own in pairs) and all(boundary(func, own) for _, own in pairs)


def boundary(func: Func, position: Expr) -> Boundary | None:
    """Split a Func of one read along one of its variables. It is None where its middle is no plain copy."""
    body = func.values[0]
    index = func.variables.index(position)
    clamps = [clamp_in(each) for each in ir.walk(ir.reads_in(body)[0].args[index])]
    limits = next((each for each in clamps[::-1] if each and each.inner is position), Clamp(position, None, None))
    low, high = limits.low, limits.high
    from_low, to_high = ([position - low] if low else []), ([high - position] if high else [])
    width = [high - low] if low and high else []
    inside = _given(body, from_low + to_high)
    reads = ir.reads_in(inside)
    if len(reads) != 1 or reads[0].args[index] is not position:
        return None
    if position in ir.walk(ir.substitute(inside, {reads[0]: ir.const(0, reads[0].type)})):
        return None
    before = low and _given(body, [low - position - 1, *(each - 1 for each in to_high), *width])
    after = high and _given(body, [position - high - 1, *(each - 1 for each in from_low), *width])
    return Boundary(limits, inside, before, after)


def _given(root: Expr, not_negative: Sequence[Expr]) -> Expr:
    def is_at_least(difference: Expr, least: int) -> bool:
        return any((spare := (difference - fact).constant) is not None and spare >= least for fact in not_negative)

    def decided(value: Expr) -> Expr | None:
        if value.op not in ("min", "max", "lt", "le") or not all(map(ir.is_coordinate, value.args)):
            return None
        a, b = value.args
        if value.op in ("lt", "le"):
            is_true, is_false = is_at_least(b - a, value.op == "lt"), is_at_least(a - b, value.op == "le")
            return ir.const(is_true, BOOL) if is_true or is_false else None
        smaller, larger = (a, b) if is_at_least(b - a, 0) else (b, a) if is_at_least(a - b, 0) else (None, None)
        return smaller if value.op == "min" else larger

    return ir.rewrite(root, decided)


def likely(value: Expr) -> Expr:
    """Mark a branch as likely, so that Halide gives the turns that take it a loop of their own."""
    return ir.make("likely", value.type, value)


def promise(value: Expr, low: Expr, high: Expr) -> Expr:
    """Promise that a position lies in a range. Halide then needs no more of the buffer, and emits no clamp."""
    return ir.make("unsafe_promise_clamped", I32, value, low, high)


def late_zero(counter: Expr) -> Expr:
    """A zero that LLVM can simplify away and Halide cannot. `counter` must never be negative."""
    return promise(ir.make("popcount", I32, counter) // 32, ir.const(0), ir.const(0))


def aligned_position(element: Expr, type: Type, first: Expr, last: Expr, *, carry: bool) -> Expr:
    """The same lane of the nearest vector that holds an element from `first` to `last`, and so shares its page."""
    lanes = lanes_of(type)
    vector = ir.clamp(likely(element // lanes), first // lanes, last // lanes)
    if not carry:  # Halide then cannot tell that the next tile loads the same
        vector += late_zero(vector)
    return vector * lanes + element % lanes


def mended(element: Expr, inside: Expr, before: tuple[Expr, Expr] | None, after: tuple[Expr, Expr] | None) -> Expr:
    """Give the lanes beyond a row's ends their boundary values, and the others the value `inside`.

    `before` and `after` each hold the element at which that end lies, and the value beyond it. Whole vectors are told
    apart by scalars, and lanes in the value's own width, as 32-bit positions take four vectors.
    """
    lanes = lanes_of(inside.type)
    vector, lane_type = element // lanes, Type("uint", max(inside.type.bits, 8))

    def is_before(limit: Expr) -> Expr:
        count = ir.clamp(limit - vector * lanes, 0, lanes)
        return ir.binary("lt", ir.cast(lane_type, element % lanes), ir.cast(lane_type, count))

    def right(hint: Callable[[Expr], Expr]) -> Expr:
        if not after:
            return hint(inside)
        is_cut = ir.binary("le", after[0] // lanes, vector)
        return ir.select(is_cut, ir.select(is_before(after[0]), inside, after[1]), hint(inside))

    if not before:
        return right(likely) if after else inside
    start, value = before
    left = value if (start % lanes).constant == 0 else ir.select(is_before(start), value, right(lambda same: same))
    return ir.select(ir.binary("lt", vector, (start + lanes - 1) // lanes), left, likely(right(likely)))
