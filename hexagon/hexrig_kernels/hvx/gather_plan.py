"""The cheapest way to fill a row of HVX vectors from short runs of other rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div

# Costs are in HVX packets. An unaligned load or store fills a packet, and a table lookup takes about six.
LOOKUP_COST = 6
LOOP_COST = 2
# Dense loads are cheaper than a lookup up to its cost, but each needs a mask. So fewer are tried too.
FEW_SHIFTS = 2
# The most values that one lookup chooses from.
TABLE_BYTES = 256
# Unrolled code is compiled in time that grows with its loads.
MOST_UNROLLED = 72
# Masks stay in registers: a few in the predicate registers, or more as vectors.
PREDICATE_MASKS = 3
VECTOR_REGISTERS = 26


@dataclass(frozen=True)
class Runs:
    """A row of `records`, each of `count` runs of `length` values. Record n reads its runs at n * `pitch`."""

    records: int
    count: int
    length: int
    pitch: int
    loads: int = 1  # the vector loads behind each vector of a run
    aligned: bool = True  # whether the source rows are whole vectors apart
    sections: int = 1  # how many such rows lie side by side

    @property
    def record(self) -> int:
        """The values in one record."""
        return self.count * self.length

    def joined(self) -> "Runs":
        """The same copy as one long run, if the records follow each other in the source."""
        if self.count == 1 and self.pitch == self.length:
            return replace(self, records=1, length=self.records * self.length, pitch=0)
        return self


@dataclass(frozen=True)
class Piece:
    """The lanes of one vector that one load provides: lane l takes the value at `offsets[l]` of `run`."""

    run: int
    lanes: hexrig.Array
    offsets: hexrig.Array
    dense: bool


class Plan(NamedTuple):
    """`group` records are assembled in each turn of the loop. With 0, each run is copied by itself."""

    cost: int
    group: int
    shifts: int = 0  # the most dense loads that stand in for one lookup


def copying_cost(runs: Runs, lanes: int) -> int:
    """Estimate the packets that copying each run by itself takes, in vectors of `lanes` bytes."""
    runs = runs.joined()
    # An aligned store shares a packet with a load. One of part of a vector is masked, and takes several.
    store = 5 if lanes < HVX_BYTES else 0 if runs.aligned and runs.length % lanes == 0 else 1
    return runs.records * runs.count * ceil_div(runs.length, lanes) * (runs.loads + store)


def best_plan(runs: Runs, machine: Machine, *, overshoot: bool = False) -> Plan:
    """Choose between copying each run and assembling whole vectors in registers, by their estimated packets."""
    runs = runs.joined()
    plans = [Plan(copying_cost(runs, machine.vector_bytes if overshoot else machine.lanes_within(runs.length)), 0)]
    if not machine.hvx or runs.length % HVX_BYTES == 0 or runs.records * runs.count == 1:
        return plans[0]
    for shifts in LOOKUP_COST, FEW_SHIFTS:
        plans += _assembling_plans(runs, shifts)
    return min(plans, key=lambda plan: plan[:2])


def _assembling_plans(runs: Runs, shifts: int) -> Iterator[Plan]:
    for group in _groups(runs):
        vectors = pieces_of(runs, group, shifts)
        loads = runs.loads * sum(1 if piece.dense else LOOKUP_COST for pieces in vectors for piece in pieces)
        if loads > MOST_UNROLLED:
            break
        aligned = reads_aligned(runs, group)
        if _registers(vectors) <= VECTOR_REGISTERS:
            whole = group * runs.record % HVX_BYTES == 0 and runs.records * runs.record % HVX_BYTES == 0
            stores = 0 if aligned and whole else len(vectors)
            yield Plan(ceil_div(runs.records, group) * (loads + stores + LOOP_COST), group, shifts)


def needs_partial_vectors(runs: Runs, machine: Machine) -> bool:
    """Whether the plan uses part of an HVX vector. That is only fit for copying: see `Machine.lanes_within`."""
    return machine.hvx and runs.joined().length < HVX_BYTES and not best_plan(runs, machine).group


def reads_aligned(runs: Runs, group: int) -> bool:
    """Whether every turn finds its runs at the same places within their vectors."""
    return runs.aligned and (group == runs.records or group * runs.pitch % HVX_BYTES == 0)


def pieces_of(runs: Runs, group: int, shifts: int) -> list[list[Piece]]:
    """List the loads that make up each vector of `group` records. The last vector moves back to end with them."""
    length = group * runs.record
    return [_pieces(runs, min(start, length - HVX_BYTES), shifts) for start in range(0, length, HVX_BYTES)]


def count_constants(vectors: list[list[Piece]]) -> int:
    """How many different masks and lookup tables these vectors need."""
    masks = {piece.lanes.tobytes() for pieces in vectors for piece in pieces[1:]}
    return len(masks) + sum(not piece.dense for pieces in vectors for piece in pieces)


def _registers(vectors: list[list[Piece]]) -> int:
    """The constants, two more for each lookup's widened indices, and the loads that LLVM starts early."""
    pieces = [piece for each in vectors for piece in each]
    return count_constants(vectors) + 2 * sum(not piece.dense for piece in pieces) + len(pieces) // 4


def _groups(runs: Runs) -> list[int]:
    """For each number of vectors, the most records that they hold."""
    fitting = {min(vectors * HVX_BYTES // runs.record, runs.records) for vectors in range(1, MOST_UNROLLED + 1)}
    fitting.add(min(ceil_div(HVX_BYTES, runs.record), runs.records))
    return sorted(group for group in fitting if HVX_BYTES <= group * runs.record <= MOST_UNROLLED * HVX_BYTES)


def _pieces(runs: Runs, start: int, most_shifts: int) -> list[Piece]:
    """The loads that make up the vector at `start`."""
    lane = np.arange(HVX_BYTES)
    record, within = np.divmod(start + lane, runs.record)
    run, offsets = within // runs.length, record * runs.pitch + within % runs.length
    pieces = []
    for each in map(int, np.unique(run)):
        mine = run == each
        shifts = np.unique((offsets - lane)[mine])
        tables = (offsets - offsets[mine].min()) // TABLE_BYTES
        if len(shifts) > most_shifts * len(np.unique(tables[mine])):
            chosen = [mine & (tables == table) for table in np.unique(tables[mine])]
            pieces += [Piece(each, lanes, np.where(lanes, offsets, offsets[lanes][0]), False) for lanes in chosen]
        else:
            pieces += [Piece(each, mine & (offsets - lane == shift), shift + lane, True) for shift in shifts]
    return pieces
