"""Reads the packets of LLVM's Hexagon assembly."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hexrig_toolchain.listings.blocks import Block

_VECTOR_SPILL = re.compile(r"\b(?:128|256)-byte (?:Folded )?(?:Spill|Reload)")
_STACK_ACCESS = re.compile(r"vmemu?\(r(?:29|30|16)\b")


@dataclass
class Packet:
    """One packet of the assembly, with its instructions as text."""

    block: Block
    instructions: list[str] = field(default_factory=list)
    suffix: str = ""  # such as ":endloop0"
    vector_spills: int = 0

    @property
    def is_empty(self) -> bool:
        """Whether it holds only nops."""
        return all(instruction == "nop" for instruction in self.instructions)

    def __str__(self) -> str:
        return f"{{ {'; '.join(self.instructions)} }}{self.suffix}"


def read_packets(blocks: Sequence[Block]) -> list[Packet]:
    """The packets of a function, in order."""
    packets: list[Packet] = []
    packet = None
    for block in blocks:
        for line in block.lines:
            code, _, comment = (part.strip() for part in line.partition("//"))
            if code == "{":
                packet = Packet(block)
            elif packet and code.startswith("}"):
                packet.suffix = code[1:].strip()
                _count_spills(packet, comment)
                packets.append(packet)
                packet = None
            elif packet and code:
                packet.instructions += [part.strip() for part in code.split(";")]
            elif packets:
                _count_spills(packets[-1], comment)
    return packets


def _count_spills(packet: Packet, comment: str) -> None:
    if _VECTOR_SPILL.search(comment):
        accesses = sum("vmem" in instruction for instruction in packet.instructions)
        on_stack = sum(bool(_STACK_ACCESS.search(instruction)) for instruction in packet.instructions)
        packet.vector_spills = max(on_stack, min(accesses, packet.vector_spills + 1))
