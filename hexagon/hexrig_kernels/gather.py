"""Fills a row from short runs of other rows, a whole vector at a time, and writes nothing past its end."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.machine import Machine, ceil_div
from hexrig_kernels.opaque import not_carried, unrelated
from hexrig_kernels.shape import y

Load = Callable[[hl.Expr, hl.Expr], hl.Expr]  # (position in a source row, which run) -> value
Store = Callable[[hl.Expr, hl.Expr, hl.RDom], hl.Stage]  # (position, value, their domain) -> the new update

# Costs are in HVX packets. An unaligned load or store fills a packet, and a table lookup takes about six.
LOOKUP_COST = 6
LOOP_COST = 2
# Unrolled code is compiled in time that grows with its loads.
MOST_UNROLLED = 72
# Masks stay in registers: a few in the predicate registers, or more as vectors.
PREDICATE_MASKS = 3
VECTOR_MASKS = 24
# Each load of unknown alignment keeps its own address in a register.
MOST_UNALIGNED = 21


@dataclass(frozen=True)
class Runs:
    """A row of `records`, each of `count` runs of `length` values. Record n reads its runs at n * `step`."""

    records: int
    count: int
    length: int
    step: int
    loads: int = 1  # the vector loads behind each vector of a run

    @property
    def record(self) -> int:
        return self.count * self.length

    def joined(self) -> "Runs":
        """One long run, where the records follow each other in the source."""
        if self.count == 1 and self.step == self.length:
            return Runs(1, 1, self.records * self.length, 0, self.loads)
        return self


@dataclass(frozen=True)
class Piece:
    """The lanes of one vector that one load provides: lane l takes the value at `offsets[l]` of `run`."""

    run: int
    lanes: hexrig.Array
    offsets: hexrig.Array
    dense: bool


def gather(runs: Runs, load: Load, store: Store, machine: Machine, *, overshoot: bool = False) -> hl.Stage:
    """Define and vectorise the update that fills the row.

    With several runs in a record, a load may start up to a vector before its run, or end up to a vector after it.
    With `overshoot`, short runs are moved as whole vectors, which read and write up to a vector too far.
    """
    runs = runs.joined()
    if group := _best_group(runs, machine, overshoot):
        return _assemble(runs, group, load, store, machine.vector_bytes)
    return _copy_each_run(runs, load, store, machine, overshoot)


def needs_partial_vectors(runs: Runs, machine: Machine) -> bool:
    """Whether `gather` would use part of an HVX vector. That is only fit for copying: see `Machine.lanes_within`."""
    runs = runs.joined()
    return machine.hvx and runs.length < machine.vector_bytes and not _best_group(runs, machine, overshoot=False)


def choose(index: int | hl.Expr | hl.RVar, values: Sequence[hl.Expr | int]) -> hl.Expr:
    """`hl.mux`, which insists on two values or more."""
    return hl.mux(index, [*values, values[-1]])


def _copy_each_run(runs: Runs, load: Load, store: Store, machine: Machine, overshoot: bool) -> hl.Stage:
    lanes = machine.vector_bytes if overshoot else machine.lanes_within(runs.length)
    vectors = ceil_div(runs.length, lanes)
    r = hl.RDom([(0, lanes), (0, vectors), (0, runs.count), (0, runs.records)], "run")
    # The last vector of a run moves back to end with it.
    within = r.x + hl.min(hl.likely(r.y * lanes), max(runs.length - lanes, 0))
    unrolled = [r.y, r.z][: (vectors <= 8) * (1 + (vectors * runs.count <= MOST_UNALIGNED))]
    source = r.w * runs.step + within
    if machine.hvx and unrolled and runs.step % lanes:
        source += unrelated(r.y + r.z * vectors if len(unrolled) == 2 else r.y)
    if machine.hvx:
        loops = [(r.y, vectors), (r.z, runs.count), (r.w, runs.records)]
        rolled = [loop for loop, turns in loops[len(unrolled) :] if turns > 1]
        source += not_carried([*rolled, y][0])
    stage = store(r.w * runs.record + r.z * runs.length + within, load(source, r.z), r)
    stage.allow_race_conditions().vectorize(r.x).never_partition_all().partition(r.y, hl.Partition.Auto)
    for loop in unrolled:
        stage.unroll(loop)
    if not unrolled and runs.length % lanes == 0 and runs.loads == 1:
        # A short loop cannot overlap each store with the next load.
        stage.unroll(r.y, max(factor for factor in range(1, 8) if vectors % factor == 0))
    return stage


def _best_group(runs: Runs, machine: Machine, overshoot: bool) -> int | None:
    """How many records to assemble in one unrolled step, if that beats copying each run."""
    width = machine.vector_bytes
    if not machine.hvx or runs.length % width == 0 or runs.records * runs.count == 1:
        return None
    # A store of part of a vector is masked, and takes several packets.
    lanes = width if overshoot else machine.lanes_within(runs.length)
    each_run = ceil_div(runs.length, lanes) * (runs.loads + (1 if lanes == width else 5))
    costs: dict[int | None, float] = {None: runs.records * runs.count * each_run}
    for group in _groups(runs, width):
        vectors = [_pieces(runs, start, width) for start in _starts(group * runs.record, width)]
        loads = runs.loads * sum(1 if piece.dense else LOOKUP_COST for pieces in vectors for piece in pieces)
        if loads > MOST_UNROLLED:
            break
        aligned = _reads_aligned(runs, group, width)
        if _constants(vectors) <= VECTOR_MASKS and (aligned or sum(map(len, vectors)) <= MOST_UNALIGNED):
            # Aligned stores share the packets of aligned loads.
            whole = group * runs.record % width == 0 and runs.records * runs.record % width == 0
            stores = 0 if aligned and whole else len(vectors)
            costs[group] = ceil_div(runs.records, group) * (loads + stores + LOOP_COST)
    return min(costs, key=costs.__getitem__)


def _reads_aligned(runs: Runs, group: int, width: int) -> bool:
    """Whether every step finds its runs at the same places within their vectors."""
    return group == runs.records or group * runs.step % width == 0


def _constants(vectors: list[list[Piece]]) -> int:
    """How many different masks and lookup tables these vectors need."""
    masks = {piece.lanes.tobytes() for pieces in vectors for piece in pieces[1:]}
    return len(masks) + sum(not piece.dense for pieces in vectors for piece in pieces)


def _groups(runs: Runs, width: int) -> list[int]:
    """For each number of vectors, the most records that they hold."""
    fitting = {min(vectors * width // runs.record, runs.records) for vectors in range(1, MOST_UNROLLED + 1)}
    fitting.add(min(ceil_div(width, runs.record), runs.records))
    return sorted(group for group in fitting if width <= group * runs.record <= MOST_UNROLLED * width)


def _starts(length: int, width: int) -> list[int]:
    return [min(start, length - width) for start in range(0, length, width)]


def _pieces(runs: Runs, start: int, width: int) -> list[Piece]:
    """The loads that make up the vector at `start`."""
    lane = np.arange(width)
    record, within = np.divmod(start + lane, runs.record)
    run, offsets = within // runs.length, record * runs.step + within % runs.length
    pieces = []
    for each in map(int, np.unique(run)):
        mine = run == each
        shifts = np.unique((offsets - lane)[mine])
        first, last = offsets[mine].min(), offsets[mine].max()
        if len(shifts) > LOOKUP_COST and last - first < 2 * width:
            pieces.append(Piece(each, mine, np.where(mine, offsets, first), dense=False))
        else:
            pieces += [Piece(each, mine & (offsets - lane == shift), shift + lane, dense=True) for shift in shifts]
    return pieces


def _assemble(runs: Runs, group: int, load: Load, store: Store, width: int) -> hl.Stage:
    """Build each vector in registers from the runs that it spans. The pattern repeats every `group` records."""
    starts = _starts(group * runs.record, width)
    r = hl.RDom([(0, width), (0, len(starts)), (0, ceil_div(runs.records, group))], "group")
    first = hl.min(hl.likely(r.z * group), runs.records - group)

    layout = [_pieces(runs, start, width) for start in starts]
    few_masks = _constants(layout) <= PREDICATE_MASKS
    masks = {piece.lanes.tobytes(): _table(-piece.lanes.astype(np.int8), r.x) for row in layout for piece in row[1:]}
    loads = itertools.count()

    def read(piece: Piece) -> hl.Expr:
        source = first * runs.step + _offset(piece, r.x) + not_carried(r.z if runs.records >= 2 * group else y)
        if not _reads_aligned(runs, group, width):
            source += unrelated(next(loads))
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
    start = hl.min(r.y * width, starts[-1])
    stage = store(first * runs.record + start + r.x, choose(r.y, vectors), r)
    stage.allow_race_conditions().vectorize(r.x).unroll(r.y)
    return stage.never_partition_all().partition(r.z, hl.Partition.Auto)


def _offset(piece: Piece, lane: hl.RVar) -> hl.Expr:
    first = int(piece.offsets.min())
    if piece.dense:
        return lane + first
    return (
        hl.i32(hl.min(_table((piece.offsets - first).astype(np.uint8), lane), int(piece.offsets.max()) - first)) + first
    )


def _table(values: hexrig.Array, lane: hl.RVar) -> hl.Expr:
    return hl.Buffer(values).copy()[lane]
