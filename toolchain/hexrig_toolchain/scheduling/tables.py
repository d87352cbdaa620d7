"""Moves work out of the rows into tables that are computed once, and turns a resize into look-ups in registers."""

import math
from functools import cache

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func
from hexrig_toolchain.ir.expressions import BOOL, F32, I32, I64, U8, U16, Expr, Type
from hexrig_toolchain.ir.ranges import Range
from hexrig_toolchain.scheduling.context import Context, X
from hexrig_toolchain.scheduling.layouts import lanes_of
from hexrig_toolchain.scheduling.narrowing import Narrower
from hexrig_toolchain.scheduling.planes import Planes

_LOOKUP = 256  # the most values that one look-up in registers chooses from
_MOST_WINDOWS = 16  # of that many values; beyond, a load for each lane is no slower
_MOST_GATHERED = 8192  # entries, whose byte offsets fit 16 bits
_ROUNDING = ("floor_f32", "ceil_f32", "trunc_f32", "round")


def is_scalar_only(value: Expr) -> bool:
    """Whether HVX lacks this operation's type."""
    return any(not each.type.is_integer or each.type.bits > 32 for each in (value, *value.args))


def with_tables(root: Expr, planes: Planes) -> Expr:
    """Replace what is the same in every row, and slow functions of one byte, by reads of tables."""
    context = planes.context

    @cache
    def changed(value: Expr) -> Expr:
        if value.op == "read":
            args = [changed(arg) if arg.has_reads else arg for arg in value.args]
            rule = _resampled if value.source in planes.funcs else _in_windows
            return rule(value.with_args(args), context) or value.with_args(args)
        if not value.args:
            return value
        inner = list(ir.walk(value))
        pixels = [each for each in inner if each.op == "read" and each.source in planes.funcs]
        if not value.variables and not pixels:
            is_slow = value.type.is_integer and any(map(is_scalar_only, inner))
            return _from_table(context, "constant", value, ()) if is_slow else value
        if value.variables == X.variables and not pixels:
            return _from_table(context, "by_column", value, (X,))
        if len(pixels) == 1 and value.type.is_integer and any(_is_slow(each) for each in inner if each.has_reads):
            low, high = context.ranges(pixels[0]) if pixels[0].type.is_integer else (0, _LOOKUP)
            alone = ir.substitute(value, {pixels[0]: ir.const(0, pixels[0].type)})
            if high - low < _LOOKUP and not alone.variables:
                entry = ir.substitute(value, {pixels[0]: ir.cast(pixels[0].type, X + low)})
                place = ir.cast(I32, changed(pixels[0]))
                return _from_table(context, "by_value", entry, (place - low if low else place,))
        return value.with_args(map(changed, value.args))

    return changed(root)


def _is_slow(value: Expr) -> bool:
    is_division = value.op in ("div", "mod") and value.args[1].constant is None
    return X.value in value.variables and (is_division or is_scalar_only(value))


def unseen_zero(context: Context, type: Type) -> Expr:
    """A zero that Halide must load, and so cannot simplify away."""
    if (zero := ir.const(0, type)) not in context.tables:
        context.tables[zero] = Func(context.name("zero"), 0, (zero,))
    return ir.read(context.tables[zero].name, type, ())


def _from_table(context: Context, stem: str, entry: Expr, place: tuple[Expr, ...]) -> Expr:
    stored = Narrower(context.ranges).narrowest(entry)
    if stored not in context.tables:
        context.tables[stored] = Func(name := context.name(stem), len(place), (stored,))
        if entry.type.is_integer:
            context.ranges.known[name, 0] = context.ranges(entry)
    value = ir.read(context.tables[stored].name, stored.type, place)
    return ir.binary("ne", value, 0) if entry.type == BOOL else ir.cast(entry.type, value)


def from_vtcm(value: Expr, context: Context, image: str) -> Expr | None:
    """A look-up in a long table, as one in a copy in VTCM, which each task of the image makes."""
    if not (reach := _long_reach(value, context, _MOST_GATHERED)):
        return None
    type = Type(value.type.code, max(value.type.bits, 16))
    entry = ir.cast(type, value.with_args([ir.binary("min", X + reach[0], reach[1]), *value.args[1:]]))
    if (key := (entry, image)) not in context.tables:
        context.tables[key] = context.define(context.name(f"{value.source}_in_vtcm"), 1, entry)
        context.in_vtcm[context.tables[key].name] = image
    return ir.read(context.tables[key].name, type, [value.args[0] - reach[0] if reach[0] else value.args[0]])


def _long_reach(value: Expr, context: Context, most: int) -> Range | None:
    """The indexes that a look-up by pixel values can have, if one instruction cannot reach them all."""
    if not (value.args and value.args[0].has_reads and X.value in value.args[0].variables) or is_scalar_only(value):
        return None
    low, high = context.ranges(value.args[0])
    return (low, high) if _LOOKUP <= high - low < most and not any(arg.variables for arg in value.args[1:]) else None


def _in_windows(value: Expr, context: Context) -> Expr | None:
    """A look-up in a long table, as a choice between look-ups in its parts."""
    if context.choices.vtcm or not (reach := _long_reach(value, context, _MOST_WINDOWS * _LOOKUP)):
        return None
    index, (low, high) = value.args[0], reach
    within, window = ir.cast(I32, ir.cast(U8, index - low)), ir.cast(U8, (index - low) // _LOOKUP)

    def from_window(number: int) -> Expr:
        start = low + number * _LOOKUP
        return value.with_args([ir.binary("min", within, min(high - start, _LOOKUP - 1)) + start, *value.args[1:]])

    found = from_window(0)
    for number in range(1, (high - low) // _LOOKUP + 1):
        found = ir.select(ir.binary("eq", window, number), from_window(number), found)
    return found


def _resampled(value: Expr, context: Context) -> Expr | None:
    """A read at positions that rise along the row, as look-ups from where each vector's first lane reads."""
    position, others = value.args[0], value.args[1:]
    moving = [term for term in ir.linear(position)[0] if term.variables] if ir.is_coordinate(position) else []
    is_shuffle = moving in ([], [X], [X // 2], [X // 4])
    if is_shuffle or not value.type.is_integer or not (slope := _slope(position, context)):
        return None
    steepest = _greatest(slope, context)
    if steepest is None:
        steepest = context.choices.step
        is_within = ir.make(
            "and", BOOL, ir.binary("le", ir.const(0, F32), slope), ir.binary("le", slope, ir.const(steepest, F32))
        )
        context.demands.requirements[is_within] = f"a resize must shrink the width by at most {steepest} times."
    lanes = lanes_of(U8)
    span = math.ceil(steepest * (lanes - 1)) + 2
    first = ir.substitute(position, {X: X // lanes * lanes})
    distance = _from_table(
        context, "by_column", ir.cast(U8 if span <= _LOOKUP else U16, ir.clamp(position - first, 0, span - 1)), (X,)
    )
    index = ir.cast(I32, distance if span <= _LOOKUP else ir.cast(U8, distance))
    found = value.with_args([ir.node("add", I32, (first, index), None), *others])
    for start in range(_LOOKUP, span, _LOOKUP):
        further = value.with_args([ir.node("add", I32, (first + start, index), None), *others])
        found = ir.select(ir.binary("lt", distance, start), found, further)
    return found


def _slope(position: Expr, context: Context) -> Expr | None:
    """How far a position moves from one column to the next, at most, if it is a rounded straight line."""
    if position is X or not position.variables:
        return ir.const(position is X, F32)
    op, args = position.op, position.args
    moving = [arg for arg in args if arg.variables]
    if len(moving) != 1 or position.type not in (I32, I64, F32) or position.has_reads:
        return None
    inner, fixed = _slope(moving[0], context), next((ir.cast(F32, arg) for arg in args if not arg.variables), None)
    if not inner or op in ("cast", "add", "min", "max", *_ROUNDING) or (op == "sub" and moving[0] is args[0]):
        return inner
    # What was rounded and then enlarged is a staircase, whose steps the slope does not tell.
    is_rounded = any(_rounds(each) for each in ir.walk(moving[0]) if each.variables)
    only_shrinks = op == "div" and position.type.is_integer
    if fixed and (op == "mul" or (op == "div" and moving[0] is args[0])) and (only_shrinks or not is_rounded):
        return ir.binary(op, inner, fixed)
    return None


def _rounds(value: Expr) -> bool:
    is_truncated = value.op == "cast" and not value.args[0].type.is_integer
    return is_truncated or value.op in _ROUNDING or (value.op == "div" and value.type.is_integer)


def _greatest(slope: Expr, context: Context) -> float | None:
    """The largest value of a slope that is never negative, where constants and clamps tell it."""

    def limits(value: Expr) -> tuple[float, float]:
        if value.op == "const":
            return float(value.value), float(value.value)
        if value.op == "cast" and value.args[0].type.is_integer:
            return context.ranges(value.args[0])
        if value.op in ("mul", "div") and min(a := limits(value.args[0])) >= 0 and min(b := limits(value.args[1])) > 0:
            return (a[0] * b[0], a[1] * b[1]) if value.op == "mul" else (a[0] / b[1], a[1] / b[0])
        return -math.inf, math.inf

    low, high = limits(slope)
    return high if low >= 0 and high <= 16 else None
