"""The later readings of a trace, which put each value in its cell."""

import math
import mmap
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from hexrig.model.workload import Array
from hexrig.traces import native
from hexrig.traces.booleans import unpack_bits
from hexrig.traces.files import TraceFile
from hexrig.traces.packets import Event, Track
from hexrig.traces.survey import MOST_CELLS, Box
from hexrig_toolchain.errors import UsageError

_ALIGNMENT_CELLS = 64


def paint_values(file: TraceFile, boxes: Mapping[Track, Box], bit_packed: Collection[Track]) -> dict[Track, Array]:
    """Read each track's values into an array, as unsigned integers with the same bits.

    The last store wins, then the last load; other cells are zero.
    """
    canvas = _Canvas(file, boxes, marks=False)
    present = {(kind.track, kind.event) for kind in file.kinds if kind.track in boxes}
    # Loads that might cover a store get a reading of their own, first. That needs no record of what was stored.
    early = {(track, event) for track, event in present if event == Event.LOAD and (track, Event.STORE) in present}
    canvas.paint(early, bit_packed)
    canvas.paint(present - early, bit_packed)
    return canvas.arrays


def paint_stored(file: TraceFile, boxes: Mapping[Track, Box]) -> dict[Track, Array]:
    """Mark the cells of each track that a store wrote."""
    canvas = _Canvas(file, boxes, marks=True)
    canvas.paint({(track, Event.STORE) for track in boxes})
    return {track: marks.view(bool) for track, marks in canvas.arrays.items()}


def _zeros(cells: int, width: int) -> Array:
    """An array of zeros in ordinary pages.

    NumPy would ask for huge pages, which waste memory on a sparse Func and are slow in a virtual machine.
    """
    return np.frombuffer(mmap.mmap(-1, cells * width, mmap.MAP_PRIVATE), f"u{width}")


class _Canvas:
    """Arrays with cells of one width lie in one arena, so that a single call serves any number of Funcs."""

    def __init__(self, file: TraceFile, boxes: Mapping[Track, Box], *, marks: bool) -> None:
        self._file, self._marks = file, marks
        self._places: dict[Track, tuple[int, int, int]] = {}  # first row, arena, base
        rows, widths, sizes = [(0, 0)], list[int](), list[int]()
        for track, box in sorted(boxes.items(), key=lambda item: item[0].value_bytes):
            width = 1 if marks else track.value_bytes
            if widths[-1:] != [width] or sizes[-1] + box.cells > MOST_CELLS:
                widths.append(width)
                sizes.append(0)
            self._places[track] = (len(rows), len(sizes) - 1, sizes[-1])
            rows += [(low, math.prod(box.extents[:index])) for index, low in enumerate(box.origin)]
            sizes[-1] = min(MOST_CELLS, sizes[-1] + box.cells + -box.cells % _ALIGNMENT_CELLS)
        self._rows = np.array(rows, np.int32)
        try:
            self._arenas = [_zeros(size, width) for width, size in zip(widths, sizes, strict=True)]
        except OSError:
            raise UsageError(f"The Funcs of {file.name} do not fit in memory together. --func selects some.") from None
        self.arrays = {
            track: self._arenas[arena][base : base + boxes[track].cells].reshape(boxes[track].extents[::-1])
            for track, (_, arena, base) in self._places.items()
        }

    def paint(self, wanted: Collection[tuple[Track | None, Event]], bit_packed: Collection[Track] = ()) -> None:
        # An arena's table gives no lanes to the packets that are not for it.
        tables = defaultdict[int, Array](lambda: np.zeros((len(self._file.kinds), len(native.COLUMNS)), np.int32))
        for number, kind in enumerate(self._file.kinds):
            if kind.track and (kind.track, kind.event) in wanted:
                first_row, index, base = self._places[kind.track]
                tables[index][number] = native.table_entry(kind.lanes, kind.track.dimensions, first_row, base)
        for chunk in self._file.chunks() if tables else ():
            unpack_bits(self._file, chunk, bit_packed)
            packets = (chunk.words, chunk.offsets, chunk.kinds, self._file.layout.header_words)
            for index, table in tables.items():
                arena = self._arenas[index]
                values = chunk.words.view(f"u{min(arena.itemsize, 4)}")
                bits = 0 if self._marks else 8 * arena.itemsize
                native.call("scatter", *packets, table, self._rows, len(arena), values, arena, bits=bits)
