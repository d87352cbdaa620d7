"""Vectors of bool. The format gives each lane a byte, but Halide writes one bit a lane and then stray stack bytes.

A Func whose vectors hold only zeros and ones is taken to follow the format, and any other to be packed.
"""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hexrig.model.workload import Array
from hexrig.traces.files import Chunk, TraceFile
from hexrig.traces.packets import Track


def bit_packed_tracks(file: TraceFile, chunk: Chunk) -> set[Track]:
    """Find the tracks whose vectors of bool in this chunk hold one bit for each lane."""
    return {track for track, windows, starts in _vectors(file, chunk) if windows[starts].max(initial=0) > 1}


def unpack_bits(file: TraceFile, chunk: Chunk, tracks: Collection[Track]) -> None:
    """Rewrite those tracks' vectors in the chunk, so that each lane has its own byte."""
    for track, windows, starts in _vectors(file, chunk) if tracks else ():
        if track in tracks:
            windows[starts] = np.unpackbits(windows[starts], axis=1, count=windows.shape[1], bitorder="little")


def _vectors(file: TraceFile, chunk: Chunk) -> Iterator[tuple[Track, Array, Array]]:
    """For each kind of packet with a vector of bool, a view and the rows of it that are those vectors."""
    for number, kind in enumerate(file.kinds):
        if kind.lanes > 1 and kind.track and kind.track.type == "uint1":
            words = chunk.offsets[chunk.kinds == number] + file.layout.header_words + kind.track.dimensions * kind.lanes
            yield kind.track, sliding_window_view(chunk.words.view(np.uint8), kind.lanes, writeable=True), 4 * words
