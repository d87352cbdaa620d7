"""Which part of each Func and buffer the outputs need, as expressions of the arguments.

Whole vectors reach further than that. Their reads are held to these regions, so that a scheduled pipeline asks for no
larger inputs than its algorithm does.
"""

import math
from collections.abc import Mapping
from functools import reduce

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, reduction_variable
from hexrig_toolchain.ir.expressions import I32, I64, Expr
from hexrig_toolchain.ir.ranges import Ranges, fits

Interval = tuple[Expr | None, Expr | None]  # both ends belong to it, and None is no limit
Region = list[Interval]
_RISING = ("cast", "floor_f32", "ceil_f32", "trunc_f32", "round", "floor_f64", "ceil_f64", "trunc_f64")
_SMALL = 4096  # values, in a Func that counts as a table


def needed_regions(funcs: Mapping[str, Func], outputs: Mapping[str, Region], ranges: Ranges) -> dict[str, Region]:
    """The region of everything that these regions of the outputs depend on."""
    needed = dict(outputs)

    def add(name: str, region: Region) -> None:
        needed[name] = list(map(_hull, needed[name], region)) if name in needed else region

    for func in list(funcs.values())[::-1]:
        if func.name not in needed:
            continue
        for update in [*func.updates[::-1], None]:
            scope = dict(zip(func.variables, needed[func.name], strict=True))
            expressions = list(func.values)
            if update:
                sides = enumerate(update.domain)
                scope |= {reduction_variable(index): (start, start + extent - 1) for index, (start, extent) in sides}
                expressions = [ir.read(func.name, I32, update.args), *update.values, update.condition]
                expressions += [end for side in update.domain for end in side]
            for each in ir.reads_in(*expressions):
                add(each.source, [interval(arg, scope, ranges) for arg in each.args])
    return needed


def constant_extents(region: Region) -> list[int | None]:
    """Each extent that the arguments cannot change."""
    return [(high - low + 1).constant if low and high else None for low, high in region]


def is_small(region: Region) -> bool:
    """Whether a region is as small as a table, and not the size of an image."""
    return math.prod(extent or math.inf for extent in constant_extents(region)) <= _SMALL


def interval(root: Expr, scope: Mapping[Expr, Interval], ranges: Ranges) -> Interval:
    """Where an expression's values lie, while each variable stays in its own interval."""
    found: dict[Expr, Interval] = {}
    for each in ir.walk(root):
        if not each.variables and not each.has_reads:
            found[each] = each, each
        elif each.op == "var":
            found[each] = scope[each]
        elif _never_wraps(each) and (ends := _ends(each, found)):
            found[each] = ends
        elif each.type.is_integer and (each.type.bits < 32 or ranges(each) != each.type.limits):
            found[each] = ir.const(ranges(each)[0], each.type), ir.const(ranges(each)[1], each.type)
        else:
            found[each] = None, None
    return found[root]


def _never_wraps(value: Expr) -> bool:
    return value.type in (I32, I64) or not value.type.is_integer


def _ends(value: Expr, found: Mapping[Expr, Interval]) -> Interval | None:
    def both(a: Expr | None, b: Expr | None) -> Expr | None:
        return value.with_args([a, b]) if a and b else None

    match value.op, [found[arg] for arg in value.args]:
        case "add", [a, b]:
            return both(a[0], b[0]), both(a[1], b[1])
        case "sub", [a, b]:
            return both(a[0], b[1]), both(a[1], b[0])
        case "min", [a, b]:
            return both(a[0], b[0]), both(a[1], b[1]) or a[1] or b[1]
        case "max", [a, b]:
            return both(a[0], b[0]) or a[0] or b[0], both(a[1], b[1])
        case "select" | "mux", [_, *chosen]:
            return reduce(_hull, chosen)
        case "mod", [_, (Expr() as least, greatest)] if least is greatest and value.type == I32:
            return ir.const(0), ir.binary("max", least, ir.const(0) - least) - 1
        case "unsafe_promise_clamped", [_, low, high]:
            return low[0], high[1]
        case "mul" | "div" | "shift_left" | "shift_right", [a, b] if value.op == "mul" or b[0] is b[1]:
            corners = list(dict.fromkeys(both(first, second) for first in a for second in b))
            if not all(corners):
                return None
            is_rising = b[0] is b[1] and (value.args[1].constant or 0) > 0
            return (corners[0], corners[-1]) if is_rising else reduce(_hull, ((each, each) for each in corners))
        case "cast", _ if value.args[0].op == "abs" and value.type == value.args[0].args[0].type == I32:
            first, last = found[value.args[0].args[0]]
            return ir.const(0), first and last and ir.binary("max", last, ir.const(0) - first)
        case op, [(Expr() as low, Expr() as high)] if op in _RISING and (
            _never_wraps(value.args[0]) or high.constant is not None
        ):
            is_held = not value.type.is_integer or all(
                fits((end.constant or 0,) * 2, value.type.limits) for end in (low, high)
            )
            return (value.with_args([low]), value.with_args([high])) if is_held else None
    return None


def _hull(a: Interval, b: Interval) -> Interval:
    return a[0] and b[0] and _extreme("min", a[0], b[0]), a[1] and b[1] and _extreme("max", a[1], b[1])


def _extreme(op: str, a: Expr, b: Expr) -> Expr:
    """The minimum or maximum of two ends, with those that cannot count left out.

    The taps of a stencil give many ends that differ by constants, of which only one counts.
    """
    if a.op == op:
        for index, part in enumerate(a.args):
            if (merged := _extreme(op, part, b)) is part or merged is b:
                return ir.binary(op, merged, a.args[1 - index]) if merged is b else a
    return ir.binary(op, a, b)
