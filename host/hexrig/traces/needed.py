"""Reads a trace as if each Func had been stored only inside the region that it was produced for.

A schedule that rounds a loop up stores more, often from memory that nothing has written. Such a value is never used,
yet it may land on a cell that another tile computed properly.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hexrig.model.workload import Array
from hexrig.traces.files import Chunk, TraceFile
from hexrig.traces.packets import MOST_DIMENSIONS, Event, Track


class NeededOnly(TraceFile):
    """A trace that is read without the stores that lie outside the region which a Func was produced for."""

    def chunks(self) -> Iterator[Chunk]:
        # The productions under way, by id, each with the (min, extent) of its dimensions.
        ids, regions = np.zeros(0, np.int32), np.zeros((0, 2 * MOST_DIMENSIONS), np.int32)
        for chunk in super().chunks():
            words, layout = chunk.words.view(np.int32), self.layout
            events = words[chunk.offsets + layout.event_at]
            begun = chunk.offsets[events == Event.PRODUCE]
            boxes = words.take(begun[:, None] + layout.header_words + np.arange(regions.shape[1]), mode="clip")
            ids, regions = np.append(ids, words[begun + layout.id_at]), np.vstack([regions, boxes])
            order = np.argsort(ids)
            ids, regions = ids[order], regions[order]
            for number in np.flatnonzero(np.bincount(chunk.kinds)) if len(ids) else ():
                kind = self.kinds[number]
                if kind.event == Event.STORE and kind.track and kind.track.dimensions:
                    packets = np.flatnonzero(chunk.kinds == number)
                    parents = words[chunk.offsets[packets] + layout.parent_at]
                    rows = np.searchsorted(ids, parents).clip(max=len(ids) - 1)
                    known = ids[rows] == parents
                    self._clip(
                        chunk,
                        packets[known],
                        kind.track,
                        kind.lanes,
                        regions[:, : 2 * kind.track.dimensions][rows[known]],
                    )
            is_open = ~np.isin(ids, words[chunk.offsets[events == Event.END_PRODUCE] + layout.parent_at])
            ids, regions = ids[is_open], regions[is_open]
            yield chunk

    def _clip(self, chunk: Chunk, packets: Array, track: Track, lanes: int, regions: Array) -> None:
        """Drop the lanes of these stores that lie outside their regions.

        A lane outside becomes a copy of the last inside, and a packet with none inside becomes no store at all.
        """
        starts = chunk.offsets[packets] + self.layout.header_words
        coordinates = sliding_window_view(chunk.words.view(np.int32), track.dimensions * lanes, writeable=True)
        within = coordinates[starts].reshape(-1, track.dimensions, lanes) - regions[:, 0::2, None]
        inside = ((within >= 0) & (within < regions[:, 1::2, None])).all(axis=1)
        some, every = inside.any(axis=1), inside.all(axis=1)
        chunk.kinds[packets[~some]] = next(n for n, kind in enumerate(self.kinds) if kind.event == Event.PRODUCE)

        starts, inside = starts[some & ~every], inside[some & ~every]
        source = np.where(inside, np.arange(lanes), lanes - 1 - inside[:, ::-1].argmax(axis=1)[:, None])
        by_lane = coordinates[starts].reshape(-1, track.dimensions, lanes)
        coordinates[starts] = np.take_along_axis(by_lane, source[:, None, :], 2).reshape(-1, coordinates.shape[1])
        values = sliding_window_view(chunk.words.view(np.uint8), lanes * track.value_bytes, writeable=True)
        starts = 4 * (starts + track.dimensions * lanes)
        by_lane = values[starts].reshape(-1, lanes, track.value_bytes)
        values[starts] = np.take_along_axis(by_lane, source[:, :, None], 1).reshape(-1, values.shape[1])
