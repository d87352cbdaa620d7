"""Histograms, sums, minima and maxima over an image. Each task has results of its own, which are joined at the end."""

from dataclasses import dataclass, replace

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, Update, pure_variables, reduction_variable
from hexrig_toolchain.ir.expressions import U8, Expr
from hexrig_toolchain.scheduling import edges
from hexrig_toolchain.scheduling.context import Context, X, Y
from hexrig_toolchain.scheduling.layouts import VECTOR_BYTES, lanes_of
from hexrig_toolchain.scheduling.narrowing import Narrower
from hexrig_toolchain.scheduling.regions import Interval, interval, is_small
from hexrig_toolchain.scheduling.stages import GUARDED, Stage, finished, from_copy
from hexrig_toolchain.scheduling.tables import is_scalar_only, unseen_zero

_COLUMN, _ROW = reduction_variable(0), reduction_variable(1)
_TASKS = 12  # which four threads share evenly, and six
_MOST_BINS = 4096  # that each thread keeps in VTCM
_SHORTEST_SIDE = 16


def in_tasks(context: Context, func: Func) -> list[Stage] | None:
    """The Func after those that hold its partial results, or None if it is no such reduction."""
    if len(func.updates) != 1 or len(func.values) != 1 or not func.values[0].type.is_integer:
        return None
    update = func.updates[0]
    total, before = update.values[0], ir.read(func.name, func.values[0].type, update.args)
    if total.op not in ("add", "min", "max") or before not in total.args or len(update.domain) != 2:
        return None
    term = total.args[total.args[0] is before]
    is_large = all((extent.constant or _SHORTEST_SIDE) >= _SHORTEST_SIDE for _, extent in update.domain)
    has_no_order = all(each.source != func.name for each in ir.reads_in(term, update.condition, *update.args))
    has_few_places = is_small(
        [side for side, arg in zip(context.regions[func.name], update.args, strict=True) if not arg.has_reads]
    ) and all(
        arg is own or arg.constant is not None or (arg.has_reads and all(_reach(context, func, arg)))
        for arg, own in zip(update.args, func.variables, strict=True)
    )
    return _Reduction(context, func, total.op, term).stages() if is_large and has_no_order and has_few_places else None


def _reach(context: Context, func: Func, place: Expr) -> Interval:
    """The first and the last bin that an update can store in."""
    scope = dict(zip(func.variables, context.regions[func.name], strict=True))
    sides = enumerate(func.updates[0].domain)
    scope |= {reduction_variable(index): (start, start + extent - 1) for index, (start, extent) in sides}
    return interval(place, scope, context.ranges)


@dataclass
class _Reduction:
    context: Context
    func: Func
    op: str
    term: Expr

    def __post_init__(self) -> None:
        self.update, self.type = self.func.updates[0], self.func.values[0].type
        (self.left, self.width), (self.top, self.height) = self.update.domain
        self.nothing = ir.const({"add": 0, "min": self.type.limits[1], "max": self.type.limits[0]}[self.op], self.type)
        self.bins = [self.context.ranges(arg) for arg in self.update.args if arg.has_reads]
        *_, self.task, self.lane = pure_variables(self.func.dimensions + 2)
        self.rows = ir.const(0), (self.height + _TASKS - 1) // _TASKS
        self.vectors = ir.const(0), (self.width + VECTOR_BYTES - 1) // VECTOR_BYTES

    def stages(self) -> list[Stage]:
        """The stages of the reduction: one task's results, their copy for all tasks, and the Func that joins them."""
        can_scatter = self.op == "add" and self.type.bits in (16, 32) and len(self.bins) == len(self.update.args) == 1
        can_scatter = can_scatter and self.bins[0][1] - self.bins[0][0] < _MOST_BINS and self.context.choices.vtcm
        if self.left.constant is None or (self.bins and not can_scatter):
            part, copying = self._one_by_one()
        else:
            part, copying = self._scattered() if self.bins else self._by_lanes()
        own = part.func.variables
        by_task = Func(
            self.context.name(f"{self.func.name}_by_task"), len(own), (ir.read(part.func.name, self.type, own),)
        )
        part.inside = by_task.name, self.task

        bins = [_reach(self.context, self.func, arg) for arg in self.update.args if arg.has_reads]
        sides = [(low, high - low + 1) for low, high in bins if low and high]
        sides += [(ir.const(0), ir.const(count)) for count in [_TASKS, *[VECTOR_BYTES] * (self.lane in own)]]
        counters = iter(map(reduction_variable, range(len(sides))))
        at = [next(counters) if arg.has_reads else arg for arg in self.update.args]
        joined = ir.binary(
            self.op, ir.read(self.func.name, self.type, at), ir.read(by_task.name, self.type, [*at, *counters])
        )
        joining = Update(tuple(at), (joined,), tuple(sides))
        start = finished(self.context, replace(self.func, updates=()), lambda _: None)
        return [
            part,
            Stage(by_task, f"{copying}.parallel({self.task.value})"),
            Stage(replace(start, updates=(joining,))),
        ]

    def _one_by_one(self) -> tuple[Stage, str]:
        term = ir.select(self.update.condition, self.term, self.nothing)
        values = [self._at(self._apart(each, from_reads=2), _COLUMN, _ROW) for each in (term, *self.update.args)]
        func = self._part(values, [(self.left, self.width), self.rows], None)
        return Stage(func, "", [f".unroll({{r}}[0], 8, {GUARDED})"]), ""

    def _by_lanes(self) -> tuple[Stage, str]:
        vector, row, lane = *map(reduction_variable, range(2)), self.lane.value
        column = vector * VECTOR_BYTES + self.lane + self.left
        term = self._at(self._apart(ir.select(self.update.condition, self.term, self.nothing)), column, row)
        values = [self._within_row(term, self.nothing, vector, self.lane), *self.update.args]
        func = self._part(values, [self.vectors, self.rows], column)
        loops = ", ".join(str(each.value) for each in (self.lane, *func.variables[:-1]))
        vectors = f".reorder({loops}).reorder_storage({loops}).vectorize({lane}, {VECTOR_BYTES})"
        return Stage(func, vectors, [f".reorder({lane}, {{r}}).vectorize({lane}, {VECTOR_BYTES})"]), vectors

    def _scattered(self) -> tuple[Stage, str]:
        lane, vector, row = map(reduction_variable, range(3))
        column = vector * VECTOR_BYTES + lane + self.left
        # A pixel that does not count goes to a bin of its own, since Halide scatters only a plain addition.
        spare = ir.const(self.bins[0][1] + 1)
        place = ir.select(self.update.condition, self.update.args[0], spare)
        term, place = (self._at(self._apart(each), column, row) for each in (self.term, place))
        term = ir.binary("bitwise_xor", term, unseen_zero(self.context, self.type))  # and not a widening one
        domain = [(ir.const(0), ir.const(VECTOR_BYTES)), self.vectors, self.rows]
        func = self._part([term, self._within_row(place, spare, vector, lane)], domain, column)
        vectors = f".align_bounds(x, {lanes_of(self.type)}).vectorize(x, {lanes_of(self.type)})"
        in_vtcm = f".store_in(hl.MemoryType.VTCM){vectors}"
        return Stage(func, in_vtcm, [".allow_race_conditions().vectorize({r}[0])"]), vectors

    def _part(self, values: list[Expr], domain: list[tuple[Expr, Expr]], column: Expr | None) -> Func:
        """One task's results. `values` are the term and then its place, and `column` is given for vector code."""
        name, (term, *place) = self.context.name(f"{self.func.name}_part"), values
        place += [self.task, *[self.lane] * (column is not None and not self.bins)]
        is_inside = ir.binary("lt", self.task * self.rows[1] + reduction_variable(len(domain) - 1), self.height)
        step = Update(
            tuple(place), (ir.binary(self.op, ir.read(name, self.type, place), term),), tuple(domain), is_inside
        )
        func = Func(name, len(place), (self.nothing,), (step,))
        return finished(self.context, func, lambda value: self._in_vectors(value, column) if column else value)

    def _at(self, value: Expr, column: Expr, row: Expr) -> Expr:
        in_image = edges.promise(self.task * self.rows[1] + row + self.top, self.top, self.top + self.height - 1)
        return ir.substitute(value, {_COLUMN: column, _ROW: in_image})

    def _within_row(self, value: Expr, beyond: Expr, vector: Expr, lane: Expr) -> Expr:
        left_over = ir.cast(U8, ir.clamp(self.width - vector * VECTOR_BYTES, 0, VECTOR_BYTES))
        cut = ir.select(ir.binary("lt", ir.cast(U8, lane), left_over), value, beyond)
        return ir.select(ir.binary("le", self.width // VECTOR_BYTES, vector), cut, edges.likely(value))

    def _in_vectors(self, value: Expr, column: Expr) -> Expr:
        """Read an input in whole vectors, from a copy if need be.

        The last vector of a row reaches beyond it, which is safe only where it is aligned.
        """
        context, layout = self.context, self.context.demands.layouts.get(value.source)
        if not (layout and column.variables & value.variables):
            return value
        is_aligned = (value.args[0] - column + self.left).constant == layout.origin[0] and value.type.bits == 8
        if not (is_aligned and context.choices.aligned and layout.step == 1 and layout.free[0] == 0):
            return from_copy(context, value)
        context.demands.align(value.source)
        return value.with_args([edges.promise(value.args[0], *context.needed(value.source, 0)), *value.args[1:]])

    def _apart(self, value: Expr, from_reads: int | None = None) -> Expr:
        """Move into an image of its own what this loop would compute badly.

        That is floats, or in scalar code a formula of several reads.
        """
        pixels = [each for each in ir.reads_in(value) if _COLUMN.value in each.variables]
        is_hard = any(map(is_scalar_only, ir.walk(value))) or (from_reads and len(pixels) >= from_reads)
        if not is_hard or value.variables != {_COLUMN.value, _ROW.value}:
            return value
        context, stored = self.context, Narrower(self.context.ranges).narrowest(value).type
        name = context.name(f"{self.func.name}_source")
        context.funcs[name] = context.define(name, 2, ir.cast(stored, ir.substitute(value, {_COLUMN: X, _ROW: Y})))
        return ir.cast(value.type, ir.read(name, stored, [_COLUMN, _ROW]))
