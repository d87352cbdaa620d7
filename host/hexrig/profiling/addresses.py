"""Finds each packet of the assembly in the linked program."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hexrig.profiling.listing import Packet
from hexrig_toolchain.linking.symbols import Function, Symbols

# Bits 15 and 14 of an instruction are 11 at the end of a packet, and 00 in a duplex, which also ends one.
_ENDS_PACKET = (0b11, 0b00)
_NOP = 0x7F


@dataclass(frozen=True)
class Place:
    function: str
    is_halide: bool
    packet: Packet | None  # None in C code, and in the padding before an aligned loop


def place_packets(program: Path, listings: Mapping[str, list[Packet]]) -> dict[int, Place]:
    """Every packet of the program, by its address."""
    from elftools.elf.elffile import ELFFile

    with program.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        assert text is not None
        start, code = text["sh_addr"], text.data()
    functions = Symbols(program).functions
    ends = [function.address for function in functions[1:]] + [start + len(code)]
    places: dict[int, Place] = {}
    for function, end in zip(functions, ends, strict=True):
        found = list(_packets(function, code[function.address - start : end - start]))
        places |= _matched(function.name, found, listings.get(function.name, []))
    return places


def _packets(function: Function, code: bytes) -> Iterator[tuple[int, bool]]:
    """The address of each, and whether it holds only nops."""
    first, empty = 0, True
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) // 4 * 4])):
        parse = word >> 14 & 3
        empty = empty and parse != 0 and word >> 24 == _NOP
        if parse in _ENDS_PACKET:
            yield function.address + 4 * first, empty
            first, empty = index + 1, True


def _matched(function: str, found: list[tuple[int, bool]], listed: list[Packet]) -> dict[int, Place]:
    """The assembler adds packets of nops, and otherwise keeps the listing's packets and their order."""
    places, position = {}, 0
    for address, empty in found:
        packet = listed[position] if position < len(listed) and empty <= listed[position].is_empty else None
        places[address] = Place(function, bool(listed), packet)
        position += packet is not None
    if position == len(listed):
        return places
    return dict.fromkeys(places, Place(function, True, None))
