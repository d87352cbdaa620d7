"""The first reading of a trace: which Funcs it holds, and the box that each one's coordinates span."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from hexrig.model.workload import Array
from hexrig.traces import native
from hexrig.traces.booleans import bit_packed_tracks
from hexrig.traces.files import Chunk, TraceFile
from hexrig.traces.packets import Event, Track
from hexrig_toolchain.errors import UsageError

MOST_CELLS = 2**31 - 1
# A box may be this many times larger than what was written to it, and all boxes together that much more.
_SPARSENESS = 16
_SPARE_BYTES = 256 << 20
_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True)
class Box:
    """The origin and the extents of a block of cells, in Halide's order."""

    origin: tuple[int, ...]
    extents: tuple[int, ...]

    @property
    def cells(self) -> int:
        return math.prod(self.extents)


@dataclass
class Survey:
    """What the first reading found: the box of each track, and how many accesses and events there are."""

    boxes: dict[Track, Box] = field(default_factory=dict)  # in the order of their first packets
    accesses: Counter[Track] = field(default_factory=Counter)  # values loaded or stored
    events: Counter[Event] = field(default_factory=Counter)
    bit_packed: set[Track] = field(default_factory=set)


def survey(file: TraceFile) -> Survey:
    """Read a trace once, to find its Funcs and how large an array each one needs."""
    ranges = _Ranges(file)
    found = Survey()
    counts = np.zeros(0, np.int64)
    for chunk in file.chunks():
        ranges.widen(chunk)
        found.bit_packed |= bit_packed_tracks(file, chunk)
        counts = np.bincount(chunk.kinds, minlength=len(file.kinds)) + np.pad(
            counts, (0, len(file.kinds) - len(counts))
        )
    for kind, count in zip(file.kinds, counts.tolist(), strict=True):
        found.events[kind.event] += count
        if kind.track and count:
            found.boxes[kind.track] = ranges.box(kind.track)
            found.accesses[kind.track] += count * kind.lanes
    if found.events[Event.BEGIN_PIPELINE] <= 1:
        _check_one_form_each(file, ranges.first_seen)
    return found


def _check_one_form_each(file: TraceFile, first_seen: dict[Track, int]) -> None:
    """Refuse a trace in which a Func changes its type or its rank.

    Two pipelines may each have a Func of one name, but within a pipeline a Func has one type and one rank.
    """
    forms: dict[tuple[str, int], Track] = {}
    for track, position in first_seen.items():
        if (first := forms.setdefault((track.func, track.element), track)) != track:
            was, now = (f"{form.dimensions}-D {form.type}" for form in (first, track))
            raise file.damage(position, f"has {track.func!r} as {now}, where earlier ones have {was}")


def check_sizes(name: str, found: Survey, tracks: Collection[Track]) -> None:
    """Refuse boxes that are too large to believe, so that one flipped bit cannot fill the memory or the disk."""
    spare = {t: max(0, found.boxes[t].cells - _SPARSENESS * found.accesses[t]) * t.value_bytes for t in tracks}
    absurd = [track for track in tracks if found.boxes[track].cells > MOST_CELLS]
    if sum(spare.values()) > _SPARE_BYTES:
        absurd.append(max(spare, key=spare.__getitem__))
    if absurd:
        box = found.boxes[absurd[0]]
        raise UsageError(
            f"In {name}, the coordinates of {absurd[0].func!r} span {'x'.join(map(str, box.extents))} cells from "
            f"{box.origin}, for {found.accesses[absurd[0]]:,} values. That is too large to hold, and may be damage. "
            "--func selects the other Funcs."
        )


class _Ranges:
    """The least and greatest coordinate so far, in a row for each dimension of each track."""

    def __init__(self, file: TraceFile) -> None:
        self.first_seen: dict[Track, int] = {}
        self._file = file
        self._first_rows: dict[Track, int] = {}
        self._table = np.zeros((0, len(native.COLUMNS)), np.int32)
        self._least = self._greatest = np.zeros((1, native.BLOCK), np.int32)

    def widen(self, chunk: Chunk) -> None:
        if len(self._table) < len(self._file.kinds):
            self._add_kinds(chunk)
        packets = (chunk.words, chunk.offsets, chunk.kinds, self._file.layout.header_words)
        native.call("bound", *packets, self._table, len(self._least), self._least, self._greatest)

    def box(self, track: Track) -> Box:
        rows = slice(self._first_rows[track], self._first_rows[track] + track.dimensions)
        least = self._least[rows].min(axis=1).astype(np.int64)
        return Box(tuple(least.tolist()), tuple((self._greatest[rows].max(axis=1) - least + 1).tolist()))

    def _add_kinds(self, chunk: Chunk) -> None:
        known, row_count = len(self._table), len(self._least)
        self._table = _extended(self._table, len(self._file.kinds), 0)
        firsts = dict(zip(*(part.tolist() for part in np.unique(chunk.kinds, return_index=True)), strict=True))
        for number, kind in enumerate(self._file.kinds[known:], known):
            if track := kind.track:
                if track not in self._first_rows:
                    self._first_rows[track], row_count = row_count, row_count + track.dimensions
                    self.first_seen[track] = chunk.position + 4 * int(chunk.offsets[firsts.get(number, 0)])
                self._table[number] = native.table_entry(kind.lanes, track.dimensions, self._first_rows[track])
        self._least = _extended(self._least, row_count, _INT32.max)
        self._greatest = _extended(self._greatest, row_count, _INT32.min)


def _extended(table: Array, rows: int, fill: int) -> Array:
    """A copy of the table with more rows.

    It starts on a cache line: a block that straddles two is several times slower to update.
    """
    cells = rows * table.shape[1]
    memory = np.full(cells + native.BLOCK, fill, np.int32)
    start = -(memory.ctypes.data // memory.itemsize) % native.BLOCK
    extended = memory[start : start + cells].reshape(rows, -1)
    extended[: len(table)] = table
    return extended
