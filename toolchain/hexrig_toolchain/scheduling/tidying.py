"""Brings the many ways of writing an algorithm to one: small reductions are spelt out, and wrappers are inlined."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Algorithm, Func, Update, pure_variables, reduction_variable
from hexrig_toolchain.ir.expressions import BOOL, Expr
from hexrig_toolchain.scheduling.edges import clamp_in, is_edge

_MOST_TERMS = 128  # of a reduction that is spelt out
_MOST_PLACES = 4  # that an update may store at, to become a select


def tidy(algorithm: Algorithm, facts: Mapping[Expr, Expr]) -> dict[str, Func]:
    """The algorithm's Funcs, with these facts put in. Every clamp of a position becomes a Func of its own."""
    funcs: dict[str, Func] = {}
    wrappers: dict[str, Func] = {}
    edges: dict[Expr, str] = {}
    consumed = {
        each.source
        for func in algorithm.funcs.values()
        for each in ir.reads_in(*func.expressions)
        if each.source != func.name
    }

    def simplified(value: Expr) -> Expr | None:
        if value.op != "read":
            return None
        if value.source in wrappers:
            return ir.rewrite(wrappers[value.source].at(value.args, value.value[1]), with_edge)
        if (table := algorithm.tables.get(value.source)) and all(arg.constant is not None for arg in value.args):
            place = [arg.value - start for arg, start in zip(value.args, table.origin, strict=True)][::-1]
            if all(0 <= index < extent for index, extent in zip(place, table.values.shape, strict=True)):
                return ir.const(table.values[tuple(place)], value.type)
        return with_edge(value)

    def with_edge(value: Expr) -> Expr | None:
        if value.op != "read" or value.source in algorithm.tables or value.source == name:
            return None
        clamps = [clamp_in(arg) for arg in value.args]
        if not any(clamps):
            return None
        own = pure_variables(len(clamps))
        args = [found.of(variable) if found else variable for found, variable in zip(clamps, own, strict=True)]
        body = value.with_args(args)
        if body not in edges:
            edges[body] = unused_name(f"{value.source}_edged", {**algorithm.funcs, **funcs, **algorithm.inputs})
            funcs[edges[body]] = Func(edges[body], len(own), (body,))
        inner = [found.inner if found else arg for found, arg in zip(clamps, value.args, strict=True)]
        return ir.read(edges[body], value.type, inner)

    def opened(value: Expr) -> Expr | None:
        return funcs[value.source].at(value.args) if value.op == "read" and value.source in edges.values() else None

    for name, given in algorithm.funcs.items():
        func = _spelt_out(given.changed(lambda value: ir.substitute(value, facts)))
        func = func.changed(lambda value: ir.rewrite(value, simplified))
        if name in algorithm.outputs and name in consumed and not func.updates:
            # Its readers get their own copy, which they may compute beyond the output's edges.
            copy = replace(func, name=unused_name(f"{name}_values", algorithm.funcs))
            values = (ir.read(copy.name, value.type, func.variables, index) for index, value in enumerate(func.values))
            funcs[copy.name], funcs[name] = copy, replace(func, values=tuple(values))
            wrappers[name] = funcs[name]
        elif name in algorithm.outputs:
            funcs[name] = func
        elif _is_wrapper(func):
            wrappers[name] = func
        else:
            whole = func.changed(lambda value: ir.rewrite(value, opened))
            funcs[name] = whole if is_edge(whole) else func
    return funcs


def unused_name(stem: str, taken: Mapping[str, object] | set[str]) -> str:
    """The stem, with a number if it needs one."""
    return next(name for number in itertools.count(1) if (name := f"{stem}{number if number > 1 else ''}") not in taken)


def _is_wrapper(func: Func) -> bool:
    """Whether it only moves or widens the values of another."""
    value = func.values[0]
    while value.op == "cast" and value.type.is_integer and value.type.bits >= value.args[0].type.bits:
        value = value.args[0]
    if func.updates or len(func.values) > 1 or value.op != "read":
        return False
    return all(
        ir.is_coordinate(arg) and all(term.op in ("var", "param") for term in ir.linear(arg)[0]) for arg in value.args
    )


def _spelt_out(func: Func) -> Func:
    """A Func with small updates as one expression, which later steps can regroup. Any other stays as it is."""
    values = func.values
    for update in func.updates:
        sides = [(start.constant, extent.constant) for start, extent in update.domain]
        domain = [range(start, start + extent) for start, extent in sides if start is not None and extent is not None]
        is_in_place = update.args == func.variables
        if len(domain) < len(sides) or math.prod(map(len, domain)) > (_MOST_TERMS if is_in_place else _MOST_PLACES):
            return func
        for point in itertools.product(*domain[::-1]):
            here = {reduction_variable(index): ir.const(value) for index, value in enumerate(point[::-1])}
            stepped = replace(func, values=values, updates=(update,)).changed(lambda value: ir.substitute(value, here))  # noqa: B023
            if not (after := _applied(stepped, stepped.updates[0])):
                return func
            values = after
    return replace(func, values=values, updates=())


def _applied(func: Func, update: Update) -> tuple[Expr, ...] | None:
    """The Func's values after one step of an update, or None where it does not store at fixed places."""
    condition = update.condition
    for variable, arg in zip(func.variables, update.args, strict=True):
        if arg is not variable and (arg.variables or arg.has_reads):
            return None
        condition = ir.make("and", BOOL, condition, ir.binary("eq", variable, arg))

    def current(value: Expr) -> Expr | None:
        return func.at(value.args, value.value[1]) if value.op == "read" and value.source == func.name else None

    pairs = zip(update.values, func.values, strict=True)
    return tuple(ir.rewrite(ir.select(condition, new, old), current) for new, old in pairs)
