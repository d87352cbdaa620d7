"""The packets of a linked program."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.machine_code.branches import BRANCHES
from hexrig_toolchain.machine_code.computing import read_computing
from hexrig_toolchain.machine_code.duplexes import read_duplex
from hexrig_toolchain.machine_code.instructions import Instruction, Unit, gather_bits
from hexrig_toolchain.machine_code.memory import MEMORY

# Bits 15 and 14 of each word say where its packet ends, and whether a hardware loop ends with it.
DUPLEX, NOT_LAST, LOOP_END, LAST = (parse << 14 for parse in range(4))
# An extender word gives the upper 26 bits of the next instruction's constant.
EXTENDER_BITS = 0x0FFF3FFF
_NOP = 0x7F


class Packet(NamedTuple):
    """Up to four words that issue together."""

    address: int
    function: str
    words: tuple[int, ...]
    # Each with the place of its word. The halves of a duplex share one, and an extender has no instruction.
    instructions: tuple[tuple[int, Instruction], ...]

    @property
    def ends_loop(self) -> bool:
        """Whether a hardware loop goes back to its start after this packet."""
        return any(word & LAST == LOOP_END for word in self.words[:2])

    @property
    def is_empty(self) -> bool:
        """Whether it holds only nops."""
        return all(word & LAST != DUPLEX and word >> 24 == _NOP for word in self.words)


class Code(NamedTuple):
    """A program's .text section."""

    start: int
    contents: bytes
    packets: list[Packet]


def read_code(program: Path) -> Code:
    """Every function's packets, in order. What lies between functions, such as a jump table, is left out."""
    from elftools.elf.elffile import ELFFile

    with program.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        assert text is not None
        start, contents = text["sh_addr"], text.data()
    words = struct.unpack_from(f"<{len(contents) // 4}I", contents)
    functions = list({function.address: function for function in Symbols(program).functions}.values())
    limits = [function.address for function in functions[1:]] + [start + len(contents)]
    packets: list[Packet] = []
    for function, limit in zip(functions, limits, strict=True):
        end = min(function.address + function.size, limit) if function.size else limit
        own = words[(function.address - start) // 4 : (end - start) // 4]
        packets += split_packets(own, function.address, function.name)
    return Code(start, contents, packets)


def split_packets(words: Sequence[int], address: int, function: str) -> Iterator[Packet]:
    """The packets in the words of a function that starts at `address`."""
    first = 0
    for index, word in enumerate(words):
        if word & LAST in (DUPLEX, LAST):
            own = tuple(words[first : index + 1])
            yield Packet(address + 4 * first, function, own, _read_packet(own))
            first = index + 1


def is_extender(word: int) -> bool:
    """Whether the word only extends the constant of the next."""
    return word >> 28 == 0 and word & LAST != DUPLEX


@lru_cache(1 << 16)
def _read_packet(words: tuple[int, ...]) -> tuple[tuple[int, Instruction], ...]:
    found: list[tuple[int, Instruction]] = []
    extension = None
    for place, word in enumerate(words):
        if is_extender(word):
            extension = gather_bits(word, EXTENDER_BITS) << 6
            continue
        halves = read_duplex(word) if word & LAST == DUPLEX else [_read_word(word | LAST, extension)]
        found += [(place, instruction) for instruction in halves]
        extension = None
    return tuple(found)


@lru_cache(1 << 16)
def _read_word(word: int, extension: int | None) -> Instruction:
    known = read_computing(word) or BRANCHES.read(word, extension) or MEMORY.read(word, extension)
    # The rest move control registers, count histograms or do nothing, and are taken to wait for no register.
    return known or Instruction(Unit.VECTOR if word >> 27 in (0b00011, 0b00101) else Unit.SIMPLE)
