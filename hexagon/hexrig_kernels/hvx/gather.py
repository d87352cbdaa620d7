"""Fills a row from short runs of other rows, a whole vector at a time, and writes nothing past its end."""

from collections.abc import Callable

import halide as hl
import numpy as np

from hexrig_kernels.hvx.funcs import choose, table, type_of
from hexrig_kernels.hvx.gather_plan import (
    PREDICATE_MASKS,
    Piece,
    Plan,
    Runs,
    best_plan,
    count_constants,
    pieces_of,
)
from hexrig_kernels.hvx.opaque import not_carried
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div
from hexrig_kernels.shape import y

# A domain's last variable counts the sections of the row.
Load = Callable[[hl.Expr, hl.Expr, hl.RDom], hl.Expr]  # (position in a source row, which run, their domain) -> value
Store = Callable[[hl.Expr, hl.Expr, hl.RDom], hl.Stage]  # (position, value, their domain) -> the new update

SHORT_RUN_VECTORS = 8
RECORD_VECTORS = 21
# A longer run is unrolled this far, if a vector takes few enough loads. Neighbours then share some.
UNROLLED_VECTORS = 4


def gather(
    runs: Runs, load: Load, store: Store, machine: Machine, *, overshoot: bool = False, exact: bool = False
) -> hl.Stage:
    """Define and vectorise the update that fills the row.

    With several runs in a record, a load may reach up to a vector before or after its run, unless `exact`.
    With `overshoot`, short runs are moved as whole vectors, which read and write up to a vector too far.
    """
    runs = runs.joined()
    if not exact and (plan := best_plan(runs, machine, overshoot=overshoot)).group:
        return _assemble(runs, plan, load, store)
    return _copy_each_run(runs, load, store, machine, overshoot)


def _copy_each_run(runs: Runs, load: Load, store: Store, machine: Machine, overshoot: bool) -> hl.Stage:
    lanes = machine.vector_bytes if overshoot else machine.lanes_within(runs.length)
    vectors = ceil_div(runs.length, lanes)
    short = vectors <= SHORT_RUN_VECTORS
    # Unless a whole record is unrolled, each run takes a pass along the row, so what it reads is settled once.
    whole_records = short and vectors * runs.count <= RECORD_VECTORS
    outer = [runs.count, runs.records] if whole_records else [runs.records, runs.count]
    r = hl.RDom([(0, extent) for extent in (lanes, vectors, *outer, runs.sections)], "run")
    run, record = (r.z, r.w) if whole_records else (r.w, r.z)
    # The last vector of a run moves back to end with it.
    within = r.x + hl.min(hl.likely(r.y * lanes), max(runs.length - lanes, 0))
    unrolled = [r.y, r.z, r.w][: short + whole_records + (vectors * runs.count * runs.records <= RECORD_VECTORS)]
    source = record * runs.pitch + within
    if machine.hvx:
        loops = [(r.y, vectors), *zip([r.z, r.w], outer, strict=True)]
        rolled = [loop for loop, turns in loops[len(unrolled) :] if turns > 1]
        source += not_carried([*rolled, y][0])
    stage = store(record * runs.record + run * runs.length + within, load(source, run, r), r)
    stage.allow_race_conditions().vectorize(r.x).never_partition_all().partition(r.y, hl.Partition.Auto)
    for loop in unrolled:
        stage.unroll(loop)
    if not unrolled and runs.aligned and runs.length % lanes == 0 and runs.loads == 1:
        # A short loop cannot overlap each store with the next load.
        stage.unroll(r.y, max(factor for factor in range(1, 8) if vectors % factor == 0))
    elif not unrolled and machine.hvx and runs.loads * UNROLLED_VECTORS <= RECORD_VECTORS:
        stage.unroll(r.y, UNROLLED_VECTORS, hl.TailStrategy.GuardWithIf).partition(r.y, hl.Partition.Auto)
    return stage


def _assemble(runs: Runs, plan: Plan, load: Load, store: Store) -> hl.Stage:
    """Build each vector in registers from the runs that it spans. The pattern repeats every `group` records."""
    group, layout = plan.group, pieces_of(runs, plan.group, plan.shifts)
    r = hl.RDom([(0, HVX_BYTES), (0, len(layout)), (0, ceil_div(runs.records, group)), (0, runs.sections)], "group")
    first = hl.min(hl.likely(r.z * group), runs.records - group)

    few_masks = count_constants(layout) <= PREDICATE_MASKS
    masks = {piece.lanes.tobytes(): table(-piece.lanes.astype(np.int8))[r.x] for row in layout for piece in row[1:]}

    def read(piece: Piece) -> hl.Expr:
        source = first * runs.pitch + _offset(piece, r.x)
        # This term would widen a lookup's bounds, and it would then be done a byte at a time.
        if piece.dense:
            source += not_carried(r.z if runs.records >= 2 * group else y)
        value = load(source, hl.Expr(piece.run), r)
        return hl.cast(type_of(value), value)  # a `select` between bare loads would be a Tuple

    def merge(pieces: list[Piece]) -> hl.Expr:
        value, *others = map(read, pieces)
        for piece, other in zip(pieces[1:], others, strict=True):
            mask = masks[piece.lanes.tobytes()]
            if few_masks:
                value = hl.select(mask != 0, other, value)
            else:
                difference = value ^ other
                value ^= difference & hl.cast(difference.type(), mask)
        return value

    vectors = [merge(pieces) for pieces in layout]
    start = hl.min(r.y * HVX_BYTES, group * runs.record - HVX_BYTES)
    stage = store(first * runs.record + start + r.x, choose(r.y, vectors), r)
    stage.allow_race_conditions().vectorize(r.x).unroll(r.y)
    return stage.never_partition_all().partition(r.z, hl.Partition.Auto)


def _offset(piece: Piece, lane: hl.RVar) -> hl.Expr:
    first = int(piece.offsets.min())
    if piece.dense:
        return lane + first
    # An index with known bounds becomes a table lookup in registers.
    offsets = (piece.offsets - first).astype(np.uint8)
    return hl.i32(hl.min(table(offsets)[lane], int(offsets.max()))) + first
