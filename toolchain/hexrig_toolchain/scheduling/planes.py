"""Splits an image's Funcs into planes: one for each channel, and for each phase where the pipeline changes size.

A plane is a Func of a column `x` and a row `y`. Neighbouring lanes of one plane then nearly always come from
neighbouring lanes of another, so pixels are shuffled only as they are loaded and stored.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, pure_variables
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.scheduling import edges
from hexrig_toolchain.scheduling.context import Context, X, Y, offset_of
from hexrig_toolchain.scheduling.layouts import Layout
from hexrig_toolchain.scheduling.loading import RowLoader

_LONGEST_PERIOD = 4
_LONGEST_STEP = 8  # between the positions that one plane holds
_MOST_PLANES = 600
_STAND_IN = "#"


class Planes:
    """The planes of one image, each after those that it reads."""

    def __init__(self, context: Context, func: Func, layout: Layout, period: tuple[int, int]) -> None:
        self.context, self.name, self.period = context, func.name, period
        self.funcs: dict[str, Func] = {}
        self.family: dict[str, str] = {}  # the Func that each plane is a part of
        self.rows: set[str] = set()  # planes that are a row of an image as it lies in memory, with its boundary
        self.must_store: set[str] = set()
        self.inputs: set[str] = set()
        self._known: dict[object, str] = {}
        # By the element of a Tuple, then the channels, the phase of the row and the phase of the column.
        self.outputs: dict[tuple[int, ...], Expr] = {}
        own = pure_variables(max(2, len(layout.free)))
        sides = [range(len(func.values)), *map(range, layout.channels.values()), range(period[1]), range(period[0])]
        for key in itertools.product(*sides):
            args = dict(zip(layout.channels, map(ir.const, key[1:]), strict=False))
            free = [X * period[0] + key[-1], Y * period[1] + key[-2], *own[2:]]
            args |= dict(zip(layout.free, free, strict=False))
            point = [args[dimension] + start for dimension, start in enumerate(layout.origin)]
            value = ir.read(func.name, func.values[0].type, point) if edges.is_edge(func) else func.at(point, key[0])
            self.outputs[key] = self._lowered(value)

    def _lowered(self, value: Expr) -> Expr:
        return ir.rewrite(value, lambda each: self._read(each) if each.op == "read" else None)

    def _read(self, value: Expr) -> Expr:
        """Read a plane where the position runs along a row. Any other Func is inlined, or read whole."""
        if value.source in self.funcs or value.source.startswith(_STAND_IN):
            return value
        func, moving = self.context.funcs.get(value.source), [X.value in arg.variables for arg in value.args]
        across = moving.index(True) if moving.count(True) == 1 else None
        if across is not None and (value.args[across].has_reads or value.args[across].variables != X.variables):
            across = None
        if not func:
            own = Func(value.source, len(moving), (value.with_args(pure_variables(len(moving))),))
            if across is None or not self._has_rows(own, across):
                return self.context.direct(value)
            return self._plane(own, value, across, is_edge=True)
        if edges.is_edge(func):
            if across is None or not self._has_rows(func, across):
                return self._inlined(func, value)
            return self._plane(func, value, across, is_edge=True)
        if func.updates or (any(moving) and across is None):
            return value
        if across is None or Y.value not in value.variables:
            return self._inlined(func, value)
        return self._plane(func, value, across)

    def _has_rows(self, edge: Func, across: int) -> bool:
        """Whether a boundary condition is worth reading by whole rows along this dimension."""
        load = ir.reads_in(edge.values[0])[0]
        if inner := self.context.funcs.get(load.source):
            is_plane = not inner.updates and not edges.is_edge(inner) and inner.dimensions > 1
            return is_plane and load.type.is_integer and load.args[across] is not edge.variables[across]
        layout = self.context.demands.layouts.get(load.source)
        return layout is not None and layout.free[0] == across

    def _inlined(self, func: Func, value: Expr) -> Expr:
        """A Func's definition in place of a read of it.

        Arguments that read are lowered already, so others stand in for them meanwhile.
        """
        stand_ins = {
            arg: ir.read(f"{_STAND_IN}{id(arg)}", arg.type, map(ir.var, sorted(arg.variables)))
            for arg in value.args
            if arg.has_reads
        }
        for arg, stand_in in stand_ins.items():
            self.context.ranges.known[stand_in.value] = self.context.ranges(arg)
        body = self._lowered(func.at([stand_ins.get(arg, arg) for arg in value.args], value.value[1]))
        return ir.substitute(body, {stand_in: arg for arg, stand_in in stand_ins.items()})

    def _plane(self, func: Func, value: Expr, across: int, *, is_edge: bool = False) -> Expr:
        """Read the plane of a Func that holds this value, and make it if it is the first such read."""
        down = next(
            (index for index, arg in enumerate(value.args) if index != across and Y.value in arg.variables), None
        )
        point, place = list(value.args), [X, ir.const(0)]
        for index, arg in enumerate(value.args):
            if index in (across, down):
                point[index], place[index == down] = self._phase(arg, Y if index == down else X)
            elif arg.constant is None:
                place.append(arg)
                point[index] = pure_variables(len(place))[-1]
        key = func.name, value.value[1], *point
        if key not in self._known:
            if len(self.funcs) > _MOST_PLANES:
                raise UsageError("The pipeline changes size too often to be split into phases.")
            body = (
                self._from_row(func, point, across, len(place))
                if is_edge
                else self._lowered(func.at(point, value.value[1]))
            )
            self._known[key] = self._add(func.name, len(place), body)
        if offset_of(place[0], X) is None:
            self.must_store.add(self._known[key])
        return ir.read(self._known[key], value.type, place)

    def _add(self, family: str, dimensions: int, body: Expr, kind: str = "part") -> str:
        name = self.context.name(f"{family}_{kind}")
        self.funcs[name], self.family[name] = self.context.define(name, dimensions, body), family
        return name

    def _phase(self, position: Expr, own: Expr) -> tuple[Expr, Expr]:
        """Which positions of a Func a plane holds, and where this position is in that plane."""
        terms, constant = ir.linear(position) if ir.is_coordinate(position) else ({}, 0)
        if list(terms) != [own] or not 1 <= terms[own] <= (
            1 if self.context.choices.phases == "none" else _LONGEST_STEP
        ):
            return own, position
        return own * terms[own] + constant % terms[own], own + constant // terms[own]

    def _from_row(self, func: Func, point: Sequence[Expr], across: int, dimensions: int) -> Expr:
        """The value at `point` of an input or a boundary condition, as a read of the row that holds it."""
        loader = RowLoader(self.context, func, point, across)
        if (key := ("row", func.name, *loader.point)) not in self._known:
            row = loader.row(dimensions, self._read)
            name = self._known[key] = self._add(func.name, dimensions, row.value, "row")
            self.funcs[name] = replace(self.funcs[name], updates=row.updates)
            self.rows.add(name)
            self.must_store |= {*row.needs_stored, *[name] * loader.must_be_stored}
            self.inputs |= {loader.source} if loader.is_input else set()
        line = Y if any(Y.value in each.variables for each in point) else ir.const(0)
        return ir.read(self._known[key], func.values[0].type, [loader.element, line, *pure_variables(dimensions)[2:]])

    def repeats(self) -> tuple[int, int]:
        """After how many columns and rows the planes' own formulas repeat."""
        periods = {X: 1, Y: 1}
        bodies = [func.values[0] for name, func in self.funcs.items() if name not in self.rows]
        for each in ir.walk(*bodies, *self.outputs.values()):
            if each.op in ("div", "mod") and ir.is_coordinate(each) and (by := each.args[1].constant):
                terms = ir.linear(each.args[0])[0]
                if len(terms) == 1 and (own := next(iter(terms))) in periods:
                    period = math.lcm(periods[own], abs(by) // math.gcd(by, terms[own]))
                    periods[own] = period if period * self.period[own is Y] <= _LONGEST_PERIOD else periods[own]
        return periods[X], periods[Y]


def split_into_planes(context: Context, func: Func, layout: Layout) -> Planes:
    """Split an image's Funcs, with the shortest period that leaves no choice between even and odd pixels."""
    period, names = (1, 1), set(context.names)
    while True:
        planes = Planes(context, func, layout, period)
        across, down = planes.repeats()
        more = {"both": (across, down), "across": (across, 1), "none": (1, 1)}[context.choices.phases]
        if more == (1, 1):
            return planes
        period, context.names = (period[0] * more[0], period[1] * more[1]), set(names)
        context.ranges = context.ranges.without(planes.funcs)
