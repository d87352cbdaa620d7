"""Sorts packets into kinds, so that Python looks at one packet of each kind and Halide at all the others."""

from collections.abc import Callable

import numpy as np

from hexrig.model.workload import Array
from hexrig.traces import native
from hexrig.traces.packets import Kind, Layout

_SLOTS_FOR_EACH_KIND = 8  # sparse, because every lookup probes as far as the longest run


class Kinds:
    """The kinds of packet that a trace has shown so far."""

    def __init__(self) -> None:
        self.known: list[Kind] = []
        self._hashes: list[int] = []
        self._rebuild()

    def classify(self, words: Array, offsets: Array, layout: Layout, examine: Callable[[int], Kind]) -> Array:
        """Return the position in `known` of each packet's kind.

        `examine` gets the offset of the first packet of each new kind.
        """
        hashes, numbers = np.empty(len(offsets), np.uint64), np.empty(len(offsets), np.int32)
        fields = (layout.header_words, layout.event_at, layout.type_at, layout.element_at)
        while True:
            table = (self._slot_hashes, self._slot_numbers, self._shift, self._probes)
            native.call("classify", words, offsets, *fields, *table, hashes, numbers)
            if numbers.min() >= 0:
                return numbers
            unknown = np.flatnonzero(numbers < 0)
            _, firsts = np.unique(hashes[unknown], return_index=True)
            for packet in np.sort(unknown[firsts]):
                self.known.append(examine(int(offsets[packet])))
                self._hashes.append(int(hashes[packet]))
            self._rebuild()

    def _rebuild(self) -> None:
        bits = (_SLOTS_FOR_EACH_KIND * (len(self._hashes) + 1)).bit_length()
        self._shift, self._probes = 64 - bits, 1
        # Probes run past the end, and never wrap.
        self._slot_hashes = np.zeros((1 << bits) + len(self._hashes), np.uint64)
        self._slot_numbers = np.full(len(self._slot_hashes), -1, np.int32)
        for number, value in enumerate(self._hashes):
            slot = home = value >> self._shift
            while self._slot_numbers[slot] >= 0:
                slot += 1
            self._slot_hashes[slot], self._slot_numbers[slot] = value, number
            self._probes = max(self._probes, slot - home + 1)
