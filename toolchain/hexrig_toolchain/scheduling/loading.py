"""Reads the rows of an image as they lie in memory, with its boundary condition."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, Update, pure_variables, reduction_variable
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.scheduling import edges
from hexrig_toolchain.scheduling.context import Context, X
from hexrig_toolchain.scheduling.layouts import lanes_of


@dataclass(frozen=True)
class Row:
    """A Func whose `x` counts the elements of a row, from the image's first column."""

    value: Expr
    updates: tuple[Update, ...]  # which fill a mirrored or repeated border
    needs_stored: list[str]  # the planes that it reads single values of


class RowLoader:
    """Reads the rows of one input or boundary condition, at one point of its other dimensions."""

    def __init__(self, context: Context, func: Func, point: Sequence[Expr], across: int) -> None:
        boundary = edges.boundary(func, func.variables[across])
        assert boundary
        self._context, self._func, self._across, self._boundary = context, func, across, boundary
        self.source = ir.reads_in(boundary.inside)[0].source
        self.is_input = self.source not in context.funcs
        layout = context.demands.layouts[self.source] if self.is_input else None
        self._start = layout.origin[across] if layout else 0

        inner = layout.interleaved if layout else None
        channel = ir.const(0) if inner is None else ir.reads_in(func.at(point))[0].args[inner]
        is_dense = layout and layout.is_dense and channel.constant is not None
        self._layout = layout if is_dense and context.choices.aligned else None  # where it is read in aligned vectors
        self._inner = inner if self._layout else None
        self._step = (self._layout.step or 1) if self._layout else 1

        self.element = (point[across] - self._start) * self._step  # of the value that was asked for
        self.point = [*point[:across], X // self._step + self._start, *point[across + 1 :]]  # of any element
        if self._layout and inner is not None:
            self.element += channel - self._layout.origin[inner]
            self.point[inner] = X % self._step + self._layout.origin[inner]

    @property
    def must_be_stored(self) -> bool:
        """Whether its ends are too slow to be worked out for each tile."""
        return not self._boundary.is_flat or (self.is_input and not self._layout)

    def row(self, dimensions: int, plane_of: Callable[[Expr], Expr]) -> Row:
        """Define the row. `plane_of` turns a read of one of the algorithm's Funcs into one of a plane."""
        boundary, here = self._boundary, dict(zip(self._func.variables, self.point, strict=True))
        load = ir.substitute(ir.reads_in(boundary.inside)[0], here)
        self._dense = self._vectors_of(load) if self.is_input else plane_of(load)
        value = ir.substitute(ir.substitute(boundary.inside, here), {load: self._dense})
        limits, before, after = boundary.limits, boundary.before, boundary.after
        if self._inner is not None and not (boundary.is_flat and before and after):
            # The vectors' address names no column, so these reads tell Halide which columns are needed.
            low, high = self._context.needed(self.source, self._across)
            first, last = (ir.substitute(boundary.inside, {limits.inner: end}) for end in (low, high))
            value = edges.mended(X, value, self._side(low, first, here), self._side(high + 1, last, here))
        elif self._inner is not None and not self._context.is_whole(self.source, self._across, limits):
            # The sides may be constants, and then nothing shows Halide how wide the input must be.
            low, high = self._context.needed(self.source, self._across)
            end = ir.field(self.source, "extent", self._across) + self._start
            is_inside = ir.make("and", ir.BOOL, ir.binary("le", ir.const(self._start), low), ir.binary("lt", high, end))
            self._context.demands.requirements[is_inside] = f"'{self.source}' must hold every column that is read."
        if boundary.is_flat:
            left = self._side(limits.low, before, here) if limits.low and before else None
            right = self._side(limits.high + 1, after, here) if limits.high and after else None
            value = edges.mended(X, value, left, right)
        updates = () if boundary.is_flat else self._border(dimensions, here)
        return Row(value, updates, [] if self.is_input else [self._dense.source])

    def _vectors_of(self, load: Expr) -> Expr:
        context, layout, across, start = self._context, self._layout, self._across, self._start
        args, limits = list(context.direct(load).args), self._boundary.limits
        low, high = first, last = context.needed(self.source, across)
        if not layout:
            args[across] = ir.clamp(edges.likely(self.point[across]), low, high)
            return load.with_args(args)
        context.demands.align(self.source)
        if limits.low and limits.high and context.is_whole(self.source, across, limits):
            first, last = limits.low, limits.high
        ends = (first - start) * self._step, (last + 1 - start) * self._step - 1
        position = edges.aligned_position(X, load.type, *ends, carry=context.choices.carry)
        if self._inner is None:
            args[across] = edges.promise(position + start, low, high)
        else:  # Halide sees dense vectors only where one dimension carries the whole offset.
            channel, count = ir.const(layout.origin[self._inner]), layout.channels[self._inner]
            args[across], args[self._inner] = (
                ir.const(start),
                edges.promise(position + channel, channel, channel + count - 1),
            )
        return load.with_args(args)

    def _side(self, column: Expr, value: Expr, here: Mapping[Expr, Expr]) -> tuple[Expr, Expr]:
        """The element at which a column starts, and a value that is the same in every column."""
        element = (column - self._start) * self._step
        if not self._layout or self._inner is None:
            return element, self._one_by_one(value, here)
        own, first = self._func.variables[self._inner], self._layout.origin[self._inner]
        channels = (ir.const(first + index) for index in range(self._layout.channels[self._inner]))
        values = [self._one_by_one(value, {**here, own: channel}) for channel in channels]
        return element, ir.make("mux", value.type, self._channel_of_lane(value.type), *values)

    def _channel_of_lane(self, type: ir.Type) -> Expr:
        """Each lane's channel. It comes from a table, or Halide would take the vector apart lane by lane."""
        tables, lanes = self._context.tables, lanes_of(type)
        if (entry := ir.cast(ir.Type("uint", type.bits), X % self._step)) not in tables:
            tables[entry] = Func(self._context.name("channel"), 1, (entry,))
        return ir.read(tables[entry].name, entry.type, [X // lanes % self._step * lanes + X % lanes])

    def _one_by_one(self, value: Expr, point: Mapping[Expr, Expr]) -> Expr:
        """A value at a point, from loads of single elements."""
        value, loads = ir.substitute(value, point), {}
        for load in ir.reads_in(value):
            args = list(self._context.direct(load).args) if self.is_input else list(load.args)
            args[self._across] = column = ir.clamp(
                load.args[self._across], *self._context.needed(self.source, self._across)
            )
            loads[load] = (
                load.with_args(args) if self.is_input else self._dense.with_args([column, *self._dense.args[1:]])
            )
        return ir.substitute(value, loads)

    def _border(self, dimensions: int, here: Mapping[Expr, Expr]) -> tuple[Update, ...]:
        limits, element = self._boundary.limits, reduction_variable(0)
        first, last = self._context.needed(self._func.name, self._across)
        point = {variable: ir.substitute(each, {X: element}) for variable, each in here.items()}
        place, value = (element, *pure_variables(dimensions)[1:]), self._one_by_one(self._func.values[0], point)
        sides = [(first, limits.low - first)] if limits.low else []
        sides += [(limits.high + 1, last - limits.high)] if limits.high else []
        domains = [
            ((start - self._start) * self._step, ir.binary("max", count, 0) * self._step) for start, count in sides
        ]
        return tuple(Update(place, (value,), (domain,)) for domain in domains)
