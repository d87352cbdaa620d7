"""Fills a row from short runs of other rows, a whole vector at a time, and writes nothing past its end."""

import itertools
from collections.abc import Callable, Sequence

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.gather_plan import (
    MOST_UNALIGNED,
    PREDICATE_MASKS,
    Piece,
    Runs,
    best_plan,
    count_constants,
    pieces_of,
    reads_aligned,
)
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div
from hexrig_kernels.opaque import not_carried, unrelated
from hexrig_kernels.shape import y

Load = Callable[[hl.Expr, hl.Expr], hl.Expr]  # (position in a source row, which run) -> value
Store = Callable[[hl.Expr, hl.Expr, hl.RDom], hl.Stage]  # (position, value, their domain) -> the new update

SHORT_RUN_VECTORS = 8


def gather(
    runs: Runs, load: Load, store: Store, machine: Machine, *, overshoot: bool = False, exact: bool = False
) -> hl.Stage:
    """Define and vectorise the update that fills the row.

    With several runs in a record, a load may reach up to a vector before or after its run, unless `exact`.
    With `overshoot`, short runs are moved as whole vectors, which read and write up to a vector too far.
    """
    runs = runs.joined()
    if not exact and (group := best_plan(runs, machine, overshoot=overshoot).group):
        return _assemble(runs, group, load, store)
    return _copy_each_run(runs, load, store, machine, overshoot)


def choose(index: int | hl.Expr | hl.RVar, values: Sequence[hl.Expr | int]) -> hl.Expr:
    """`hl.mux`, which insists on two values or more."""
    return hl.mux(index, [*values, values[-1]])


def _copy_each_run(runs: Runs, load: Load, store: Store, machine: Machine, overshoot: bool) -> hl.Stage:
    lanes = machine.vector_bytes if overshoot else machine.lanes_within(runs.length)
    vectors = ceil_div(runs.length, lanes)
    r = hl.RDom([(0, lanes), (0, vectors), (0, runs.count), (0, runs.records)], "run")
    # The last vector of a run moves back to end with it.
    within = r.x + hl.min(hl.likely(r.y * lanes), max(runs.length - lanes, 0))
    unrolled = []
    if vectors <= SHORT_RUN_VECTORS:
        unrolled = [r.y, r.z] if vectors * runs.count <= MOST_UNALIGNED else [r.y]
    source = r.w * runs.step + within
    if lanes == HVX_BYTES and unrolled and runs.records > 1 and (runs.step % lanes or not runs.aligned):
        source += unrelated(r.y + r.z * vectors if len(unrolled) == 2 else r.y)
    if machine.hvx:
        loops = [(r.y, vectors), (r.z, runs.count), (r.w, runs.records)]
        rolled = [loop for loop, turns in loops[len(unrolled) :] if turns > 1]
        source += not_carried([*rolled, y][0])
    stage = store(r.w * runs.record + r.z * runs.length + within, load(source, r.z), r)
    stage.allow_race_conditions().vectorize(r.x).never_partition_all().partition(r.y, hl.Partition.Auto)
    for loop in unrolled:
        stage.unroll(loop)
    if not unrolled and runs.aligned and runs.length % lanes == 0 and runs.loads == 1:
        # A short loop cannot overlap each store with the next load.
        stage.unroll(r.y, max(factor for factor in range(1, 8) if vectors % factor == 0))
    return stage


def _assemble(runs: Runs, group: int, load: Load, store: Store) -> hl.Stage:
    """Build each vector in registers from the runs that it spans. The pattern repeats every `group` records."""
    layout = pieces_of(runs, group)
    r = hl.RDom([(0, HVX_BYTES), (0, len(layout)), (0, ceil_div(runs.records, group))], "group")
    first = hl.min(hl.likely(r.z * group), runs.records - group)

    few_masks = count_constants(layout) <= PREDICATE_MASKS
    masks = {piece.lanes.tobytes(): _table(-piece.lanes.astype(np.int8), r.x) for row in layout for piece in row[1:]}
    loads = itertools.count()

    def read(piece: Piece) -> hl.Expr:
        source = first * runs.step + _offset(piece, r.x)
        # These terms would widen a lookup's bounds, and it would then be done a byte at a time.
        if piece.dense:
            source += not_carried(r.z if runs.records >= 2 * group else y)
            source += 0 if reads_aligned(runs, group) else unrelated(next(loads))
        return load(source, hl.Expr(piece.run))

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
    return hl.i32(hl.min(_table(offsets, lane), int(offsets.max()))) + first


def _table(values: hexrig.Array, lane: hl.RVar) -> hl.Expr:
    return hl.Buffer(values).copy()[lane]
