"""Finds each packet of the assembly in the linked program."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from hexrig.profiling.listing import Packet
from hexrig_toolchain.machine_code.packets import read_code


@dataclass(frozen=True)
class Place:
    """Where one packet of the linked program comes from: its function, and its packet in the assembly."""

    function: str
    packet: Packet | None  # None in C code, and in the padding before an aligned loop


def place_packets(program: Path, listings: Mapping[str, list[Packet]]) -> list[Place]:
    """Every packet of the program, in order."""
    places = []
    for function, packets in groupby(read_code(program).packets, lambda packet: packet.function):
        matched = _matched((packet.is_empty for packet in packets), listings.get(function, []))
        places += [Place(function, packet) for packet in matched]
    return places


def _matched(are_empty: Iterable[bool], listed: list[Packet]) -> list[Packet | None]:
    """The assembler adds packets of nops, and otherwise keeps the listing's packets and their order."""
    found, position = [], 0
    for empty in are_empty:
        found.append(listed[position] if position < len(listed) and empty <= listed[position].is_empty else None)
        position += found[-1] is not None
    return found if position == len(listed) else [None] * len(found)
