"""What a run's memory holds where the pipeline has no business to read, and the order of its tasks."""

import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hexrig.model.workload import Array

PATTERN_BYTES = 32  # see c/runner/job.h


class Order(IntEnum):
    """How a parallel loop's tasks run. In all but the first they run one at a time, and scratch is poisoned."""

    USUAL = 0
    FORWARDS = 1
    BACKWARDS = 2
    DEALT = 3  # every nth task, then those after each of them, and so on


def repeated(byte: int) -> bytes:
    """Make a pattern for filling memory, in which every byte is this one."""
    return bytes([byte]) * PATTERN_BYTES


@dataclass(frozen=True)
class Conditions:
    """The circumstances of a run that a check varies.

    None of these changes the outputs of a right pipeline. The defaults differ from those of every checked run.
    """

    output_byte: int = 0x3C  # in the outputs before the call
    surroundings: bytes = repeated(0xC7)  # round each buffer, and between the rows of each input
    scratch: bytes = repeated(0)  # on the heap, the stack and VTCM
    order: Order = Order.USUAL

    def encode_plan(self) -> bytes:
        """Pack the conditions as the runner's C struct `trial_plan`."""
        return struct.pack("<q", self.order) + self.scratch

    def surrounding_bytes(self, size: int) -> Array:
        """Make `size` bytes filled with the `surroundings` pattern, in which an input is then laid out."""
        return np.tile(np.frombuffer(self.surroundings, np.uint8), -(-size // PATTERN_BYTES))[:size]


# Any one value is neutral for max or for min. So this pattern and its complement hold, between them, nearly the largest
# and the smallest value of each type, and NaN. A read just past a buffer meets the words at either end.
_EXTREMES = struct.pack(
    "<8I", 0xFF7FFEFF, 0x7F7F7E7F, 0x00000002, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFE7FFF, 0x80008000, 0xFF7FFEFF
)
_COMPLEMENT = bytes(byte ^ 0xFF for byte in _EXTREMES)

# 0x67 is large and positive in every signed type, which the ends of the other patterns are not.
MEASURED = Conditions(0xA5, repeated(0x67))
UNUSUAL = (
    Conditions(0x5A, _EXTREMES, _EXTREMES, Order.BACKWARDS),
    Conditions(0x5A, _COMPLEMENT, _COMPLEMENT, Order.DEALT),
)
