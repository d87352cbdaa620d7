"""What the simulated FastRPC device is like. See board_model in c/board/wire.h."""

import struct
from dataclasses import dataclass
from typing import Literal, get_args

from hexrig_toolchain.targets import DEFAULT_HVX

Ending = Literal["nothing", "exception", "kill"]
Demand = Literal["nothing", "crc", "libc", "own core"]


@dataclass(frozen=True)
class Board:
    """Its core decides how it behaves. The other fields stand for devices that are locked, old, busy or broken."""

    hvx: int = DEFAULT_HVX
    allows_unsigned: bool = True
    obeys_votes: bool = True
    has_corners: bool = True
    other_corner: int = 0  # the vote of another process, from 1 for SVS2 to 7 for TURBO_PLUS
    tells_its_clock: bool = True  # or else its clock and its cycles read as zero
    has_counters: bool = True
    has_shell: bool = True
    ends_calls_by: Ending = "exception"  # as on Linux; Android's library can kill too
    loader_wants: Demand = "nothing"

    @property
    def hvx_units(self) -> int:
        """How many threads can use HVX at once."""
        return 6 if self.hvx >= 79 else 4

    def encode(self) -> bytes:
        """The contents of the file `board`."""
        vtcm_bytes = 8 << 20 if self.hvx > 68 else 4 << 20 if self.hvx == 68 else 256 << 10 if self.hvx >= 65 else 0
        fields = [int(str(self.hvx), 16), vtcm_bytes, self.hvx_units, self.allows_unsigned, self.obeys_votes]
        fields += [self.has_corners, self.other_corner, self.tells_its_clock, self.has_counters, self.has_shell]
        fields += [get_args(Ending).index(self.ends_calls_by), get_args(Demand).index(self.loader_wants)]
        return struct.pack(f"<{len(fields)}I", *fields)
