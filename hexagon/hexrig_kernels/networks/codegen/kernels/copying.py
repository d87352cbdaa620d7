"""Fills a dense output from runs of adjacent values. Slices, pads and joins are made of this."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import halide as hl

from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.funcs import choose, last_update, start_of, type_of
from hexrig_kernels.hvx.opaque import not_carried, unseen_zero
from hexrig_kernels.hvx.sharing import Sharing, threads_for_packets
from hexrig_kernels.hvx.tasks import task_size
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div, largest_factor, round_up
from hexrig_kernels.networks.codegen.kernels.base import Operand, lanes_for
from hexrig_kernels.shape import position

# A chunk is the part of the output that is written in one go.
_CHUNK_BYTES = 8 * 1024
_UNROLLED_VECTORS = 16
# In HVX packets: an unaligned load, and an unaligned store.
_VECTOR_COST = 2


class Run(NamedTuple):
    """`length` adjacent values of each row. `value` gets a position in the run, and the row's coordinates."""

    length: int
    value: Callable[[hl.Expr, Sequence[hl.Expr]], hl.Expr]


def copying_cost(lengths: Sequence[int], rows: int) -> int:
    """Estimate the HVX packets for rows that are made of runs of so many bytes."""
    through_scratch = ceil_div(sum(lengths) * rows, HVX_BYTES) * (min(lengths) < HVX_BYTES)
    return _VECTOR_COST * (rows * sum(ceil_div(length, HVX_BYTES) for length in lengths) + through_scratch)


def write_runs(output: Operand, kind: hl.Type, runs: Sequence[Run], counts: Sequence[int], machine: Machine) -> None:
    """Define and schedule `output` as rows that each hold these runs. `counts` has the extents of the rows' axes.

    On HVX, a run may be asked for up to a vector past its end.
    """
    output.func[output.variables()] = hl.undef(kind)
    runs, lanes = [run for run in runs if run.length], machine.vector_bytes // kind.bytes()
    lengths = [run.length for run in runs]
    is_short = min(lengths) < lanes <= math.prod(output.extents) and math.prod(counts) > 1
    is_unrolled = sum(ceil_div(length, lanes) for length in lengths) <= _UNROLLED_VECTORS
    if machine.hvx and not output.is_float and is_short and is_unrolled:
        _write_through_scratch(output, kind, runs, counts, machine)
        return
    for run, start in zip(runs, accumulate(lengths, initial=0), strict=False):
        _write_run(output, kind, run, start, sum(lengths), counts, machine)


def _write_run(
    output: Operand, kind: hl.Type, run: Run, start: int, row: int, counts: Sequence[int], machine: Machine
) -> None:
    """Copy one run of every row. Its last vector moves back to end with it."""
    lanes = lanes_for(output, run.length, machine, only_copies=True)
    vectors, vector_bytes = ceil_div(run.length, lanes), lanes * kind.bytes()
    chunks = _Chunks([vectors, *counts], vector_bytes, _VECTOR_COST * vectors * math.prod(counts), machine)
    r = chunks.sharing.domain([lanes, *chunks.inner], "run")
    lane, *loops, _, _ = (r[index] for index in range(r.dimensions()))
    vector, *at = chunks.coordinates(loops, chunks.sharing.turn(r))
    within = start_of(vector, lanes, run.length) + lane
    value = run.value(within + _not_carried(loops, machine), at)
    place = Flat(output.func, output.extents).coordinates(row * _flat(at, counts) + start + within)
    output.func[place] = _not_memcpy(value, machine)
    stage = last_update(output.func).allow_race_conditions()
    if lanes > 1:
        stage.vectorize(lane)
        # A loop that copies one vector cannot overlap its store with the next load.
        stage.unroll(loops[0], largest_factor(chunks.inner[0], _UNROLLED_VECTORS // 2))
    chunks.sharing.schedule(stage, r)


def _write_through_scratch(
    output: Operand, kind: hl.Type, runs: Sequence[Run], counts: Sequence[int], machine: Machine
) -> None:
    """Store whole vectors, each of which covers what the one before wrote too far. Then copy them out exactly."""
    lanes, lengths = HVX_BYTES // kind.bytes(), [run.length for run in runs]
    row, work = sum(lengths), copying_cost([each * kind.bytes() for each in lengths], math.prod(counts))
    chunks, chunk = _Chunks(counts, row * kind.bytes(), work, machine), hl.Var("chunk")
    size = chunks.size * row
    room = round_up(size, lanes) + lanes
    vectors = [
        (run, start, first)
        for run, start in zip(runs, accumulate(lengths, initial=0), strict=False)
        for first in range(0, run.length, lanes)
    ]

    rows = hl.Func("rows")
    rows[position, chunk] = hl.undef(kind)
    r = hl.RDom([(0, extent) for extent in (lanes, len(vectors), *chunks.inner)], "runs")
    lane, which, *loops = (r[index] for index in range(r.dimensions()))
    at, hidden = chunks.coordinates(loops, chunk), _not_carried(loops, machine)
    place = row * _flat(loops, chunks.inner) + choose(which, [start + first for _, start, first in vectors]) + lane
    rows[place, chunk] = choose(which, [run.value(first + lane + hidden, at) for run, _, first in vectors])
    rows.update().allow_race_conditions().vectorize(lane).unroll(which).never_partition_all()

    sharing, result = chunks.sharing, Flat(output.func, output.extents)
    r = sharing.domain([lanes, ceil_div(size, lanes)], "chunks")
    within = start_of(r.y, lanes, size) + r.x
    first = row * _flat(chunks.coordinates([hl.Expr(0)] * len(loops), sharing.turn(r)), counts)
    output.func[result.coordinates(first + within)] = _not_memcpy(rows[within, sharing.turn(r)], machine)
    sharing.schedule(output.func.update().allow_race_conditions().vectorize(r.x), r)
    sharing.keep([rows.bound_storage(position, room)], output.func, r, room * kind.bytes())


class _Chunks:
    """Cuts a nest of loops, given from the innermost. A chunk has the inner ones whole, and a part of the next."""

    def __init__(self, counts: Sequence[int], unit_bytes: int, packets: int, machine: Machine) -> None:
        counts = counts or [1]
        sizes = [unit_bytes * math.prod(counts[:index]) for index in range(len(counts))]
        cut = max((index for index, size in enumerate(sizes) if size <= _CHUNK_BYTES), default=0)
        self._extent, self._outer = counts[cut], counts[cut + 1 :]
        part = task_size(self._extent, _CHUNK_BYTES // sizes[cut], math.prod(self._outer), threads_for_packets(packets))
        self.inner = [*counts[:cut], min(max(part, ceil_div(HVX_BYTES, sizes[cut])), self._extent)]
        self.size, self._parts = math.prod(self.inner), ceil_div(self._extent, self.inner[-1])
        self.sharing = Sharing(self._parts * math.prod(self._outer), packets, machine)

    def coordinates(self, within: Sequence[hl.Expr], chunk: hl.Expr) -> list[hl.Expr]:
        """The indices of all the loops, from those within a chunk."""
        first, rest = start_of(chunk % self._parts, self.inner[-1], self._extent), chunk / self._parts
        outer = [rest / math.prod(self._outer[:index]) % extent for index, extent in enumerate(self._outer)]
        return [*within[:-1], first + within[-1], *outer]


def _flat(coordinates: Sequence[hl.Expr], extents: Sequence[int]) -> hl.Expr:
    return sum((each * math.prod(extents[:index]) for index, each in enumerate(coordinates)), hl.Expr(0))


def _not_carried(loops: Sequence[hl.RVar], machine: Machine) -> hl.Expr | int:
    return not_carried(sum(loops[:2], hl.Expr(0))) if machine.hvx else 0


def _not_memcpy(value: hl.Expr, machine: Machine) -> hl.Expr:
    kind = type_of(value)
    return value ^ hl.cast(kind, unseen_zero()) if machine.hvx and not kind.is_float() else value
