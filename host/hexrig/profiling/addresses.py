"""Finds each packet of the assembly in the linked program, and the Func that it works for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from hexrig.profiling.packets import Packet, read_packets
from hexrig_toolchain.listings.listing import Listing, generator_of
from hexrig_toolchain.machine_code.packets import read_code
from hexrig_toolchain.pipelines import FUNCTION, Sources

OVERHEAD = "(set-up and checks)"
_UNLISTED = "(all of {})"
_UNLISTED_NOTE = (
    "LLVM's assembly for {} differs from the code that ran, as it can for a very long loop. "
    "So that function has one row for all its Funcs, and its loops are not listed."
)
_CALL = re.compile(r"\bcall #*(\w+)")


@dataclass(frozen=True)
class Place:
    """Where one packet of the linked program comes from."""

    function: str
    generator: str | None  # by its function's name; None in C code
    func: str  # as a profile lists it
    packet: Packet | None = None  # None without a listing, and in the padding before an aligned loop
    calls_a_stage: bool = False
    note: str = ""  # for a reader of the profile


def place_packets(program: Path, sources: Sources, listings: Mapping[str, Listing]) -> list[Place]:
    """Every packet of the program, in order. A part that has no listing counts as one Func."""
    places: list[Place] = []
    for function, packets in groupby(read_code(program).packets, lambda packet: packet.function):
        generator, are_empty = generator_of(function, sources, FUNCTION), [packet.is_empty for packet in packets]
        if generator and generator in listings:
            places += _placed(function, generator, listings[generator], are_empty)
        else:
            func = generator if generator and generator != FUNCTION else OVERHEAD
            places += [Place(function, generator, func)] * len(are_empty)
    return places


def _placed(function: str, generator: str, listing: Listing, are_empty: Sequence[bool]) -> Iterable[Place]:
    listed = read_packets(listing.blocks.get(function, []))
    if (matched := _matched(are_empty, listed)) is None:
        name = function.removeprefix(f"{FUNCTION}_")
        whole = Place(function, generator, _UNLISTED.format(name), note=_UNLISTED_NOTE.format(name))
        yield from [whole] * len(are_empty)
        return
    stages, func = _extern_calls(listed, listing.statement.extern_stages(function)), None
    for packet in matched:
        func = stages.get(id(packet), packet.block.func) if packet else func
        name = OVERHEAD if not func else func if generator == FUNCTION else f"{generator}/{func}"
        yield Place(function, generator, name, packet, id(packet) in stages)


def _extern_calls(packets: Sequence[Packet], stages: Mapping[str, Sequence[str]]) -> dict[int, str]:
    """The Func of each packet that calls an extern stage, by the packet's `id`.

    Where one function computes several Funcs, its calls are in the statement's order unless LLVM copied some.
    """
    found: dict[int, str] = {}
    for function, funcs in stages.items():
        calls = [id(packet) for packet in packets if function in _CALL.findall(str(packet))]
        names = funcs if len(funcs) == len(calls) else [" or ".join(dict.fromkeys(funcs))] * len(calls)
        found |= dict(zip(calls, names, strict=True))
    return found


def _matched(are_empty: Iterable[bool], listed: list[Packet]) -> list[Packet | None] | None:
    """The listed packet for each of a function's own, or None if the listing is of other code.

    The assembler adds packets of nops, and otherwise keeps the listing's packets and their order.
    """
    found, position = [], 0
    for empty in are_empty:
        found.append(listed[position] if position < len(listed) and empty <= listed[position].is_empty else None)
        if not (found[-1] or empty):
            return None
        position += found[-1] is not None
    return found if position == len(listed) else None
