"""Defines a kernel that works value by value on integers, and on HVX keeps each channel's constants in registers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution import views
from hexrig_kernels.convolution.prefetching import Fetch, fetcher, kept_alive
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.funcs import start_of, type_of
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div, round_up
from hexrig_kernels.networks.codegen.kernels.base import Operand, sweep
from hexrig_kernels.networks.graph.graph import Shape

# From the operands' values to the result.
Formula = Callable[[Sequence[hl.Expr]], hl.Expr]

# A run is fetched while the one before it is computed.
_MOST_RUN_VALUES = 32 * 1024
# Shorter runs than these few only help to share the work evenly.
_MOST_TRIED = 12
# In HVX packets: to start a run, and a column of it.
_RUN_COST, _COLUMN_COST = 25, 25


@dataclass(frozen=True)
class _Runs:
    """Each group of the output is rows of `period` values, and is cut into runs of so many `steps`.

    A step is one row, or as many short rows as fill a vector. A column is a vector of a step.
    """

    period: int
    length: int  # of a group
    groups: int
    steps: int
    cost: float  # of a vector
    machine: Machine

    @property
    def step(self) -> int:
        return max(self.period, HVX_BYTES)

    @property
    def columns(self) -> int:
        return ceil_div(self.step, HVX_BYTES)

    @property
    def size(self) -> int:
        return min(self.steps * self.step, self.length)

    @property
    def per_group(self) -> int:
        return ceil_div(self.length, self.size)

    @property
    def sharing(self) -> Sharing:
        count, each = self.groups * self.per_group, _RUN_COST + self.columns * (_COLUMN_COST + self.steps * self.cost)
        return Sharing(count, count * each, self.machine, buffers=0, guarded=True)

    def start(self, run: hl.Expr | hl.Var) -> hl.Expr:
        return run / self.per_group * self.length + start_of(run % self.per_group, self.size, self.length)


def stream(
    inputs: Sequence[Operand], output: Operand, machine: Machine, formula: Formula, cost: float, together: int = 1
) -> None:
    """Define and schedule the output, from inputs that broadcast against it.

    A vector takes about `cost` packets, and a turn of the innermost loop computes so many `together`.
    """
    if not (machine.hvx and can_stream([operand.extents for operand in inputs], output.extents)):
        at = output.variables()
        output.func[at] = formula([hl.cast(x.func.type(), x.broadcast(at, output, machine)) for x in inputs])
        sweep(output, at, machine, work=math.ceil(cost))
        return
    runs = _choose_runs(output, machine, cost, together)
    sharing, together = runs.sharing, together if runs.steps % together == 0 else 1
    r = sharing.domain([HVX_BYTES, together, runs.steps // together, runs.columns], "values")
    run, channel = sharing.turn(r), start_of(r.w, HVX_BYTES, runs.step) + r.x
    offset = runs.start(run) + start_of(r.z * together + r.y, runs.step, runs.size) + channel

    def read(operand: Operand) -> hl.Expr:
        values, width = Flat(operand.func, operand.extents), operand.extents[0]
        if operand.extents == output.extents:
            return values[offset]
        first = run / runs.per_group * width if math.prod(operand.extents) > width else hl.Expr(0)
        return values[first + (0 if width == 1 else channel % width if width < HVX_BYTES else channel)]

    value = formula([hl.cast(operand.func.type(), read(operand)) for operand in inputs])
    streamed = [Flat(operand.func, operand.extents) for operand in inputs if operand.extents == output.extents]
    place = offset + _prefetch(streamed, output.func, r, runs) * HVX_BYTES
    output.func[output.variables()] = hl.undef(type_of(value))
    output.func[Flat(output.func, output.extents).coordinates(place)] = value
    sharing.schedule(output.func.update().allow_race_conditions().vectorize(r.x).unroll(r.y), r)


def can_stream(inputs: Sequence[Shape], output: Shape) -> bool:
    """Whether the output's rows fill vectors, and each input is either whole or the same for all rows of a group."""
    period, rows, groups = _rows(output)

    def is_one_row(extents: Shape) -> bool:
        width, height, *outer = *extents, 1
        return height == 1 and width in (1, period, max(period, HVX_BYTES)) and math.prod(outer) in (1, groups)

    fills_vectors = period * rows >= HVX_BYTES and (period >= HVX_BYTES or HVX_BYTES % period == 0)
    return fills_vectors and all(extents == output or is_one_row(extents) for extents in inputs)


def _rows(extents: Shape) -> tuple[int, int, int]:
    """The values in a row, the rows in a group, and the groups. A plain list has rows of one value."""
    period, rows, *outer = extents if len(extents) > 1 else (1, *extents)
    return period, rows, math.prod(outer)


def _choose_runs(output: Operand, machine: Machine, cost: float, together: int) -> _Runs:
    """Find the runs that finish soonest."""
    period, rows, groups = _rows(output.extents)
    step = max(period, HVX_BYTES)
    steps = ceil_div(period * rows, step)
    counts = range(ceil_div(steps, max(_MOST_RUN_VALUES // step, 1)), steps + 1)[:_MOST_TRIED]
    sizes = sorted({min(round_up(ceil_div(steps, count), together), steps) for count in counts})
    possible = (_Runs(period, period * rows, groups, size, cost, machine) for size in sizes)
    return min(possible, key=lambda runs: runs.sharing.time)


def _prefetch(sources: Sequence[Flat], output: hl.Func, r: hl.RDom, runs: _Runs) -> hl.Expr:
    """Fetch a task's first run as it starts, and with each run the next. Returns a 0 that the output must use."""
    sharing, zero, hints = runs.sharing, hl.i32(unseen_zero()), hl.Expr(0)
    (_, turns), (_, tasks) = sharing.extents
    for source in sources if tasks > 1 else []:
        fetch = Fetch(source, runs.start(views.row), runs.size)
        hints += fetcher("fetch_first", fetch, zero).compute_at(output, r[5])[0, 0, sharing.first_turn(r), 0, 0]
        if turns > 1 and len(sources) == 1:
            hints += fetcher("fetch_next", fetch, zero).compute_at(output, r[4])[0, 0, sharing.turn(r) + 1, 0, 0]
    return kept_alive(hints, zero)
