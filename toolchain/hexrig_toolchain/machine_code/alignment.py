"""Makes a program record only its misaligned scalar accesses, which QEMU allows and a real core does not.

An access that may not happen leaves its number, and the predicates that decide. Any other also ends the recording.
"""

import struct
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from hexrig_toolchain.machine_code import emitting
from hexrig_toolchain.machine_code.instructions import FRAME_POINTER, STACK_POINTER, Access, Use
from hexrig_toolchain.machine_code.packets import Packet, read_code
from hexrig_toolchain.machine_code.recording import FINISH, RECORD, SPARE_WORD, block_starts, write_probed_program

# A predicate from an access's own packet is known only in the next block, which then leaves this number.
_AFTERWARDS = 0x7FFFFFFF


class Site(NamedTuple):
    """An access that is checked, with the fields of its `Condition` if it has one."""

    function: str
    size: int
    predicate: int | None = None
    negated: bool = False
    is_new: bool = False


def write_checking_program(program: Path, functions: Collection[str], output: Path) -> list[Site]:
    """Write a copy of the program that checks the accesses of these functions. It returns them, by number."""
    code = read_code(program)
    starts = block_starts(code.packets)
    checked = [_needing_alignment(packet) if packet.function in functions else [] for packet in code.packets]
    has_late_predicates = any(each.condition and each.condition.is_new for own in checked for each in own)
    sites: list[Site] = []

    def probe(number: int, address: int, recorder: int) -> list[int]:
        words: list[int] = []

        def record_unless_zero(test: list[int], first: list[int], site: int, routine: int) -> None:
            words.extend(emitting.entry_unless_zero(address + 4 * len(words), test, first, site, recorder + routine))

        if starts[number] and has_late_predicates:
            record_unless_zero(emitting.loading(SPARE_WORD), emitting.setting(SPARE_WORD, 0), _AFTERWARDS, RECORD)
        for access in checked[number]:
            condition = access.condition
            first = emitting.setting(SPARE_WORD, 1) if condition and condition.is_new else []
            record_unless_zero(emitting.misalignment(access), first, len(sites), RECORD if condition else FINISH)
            sites.append(Site(code.packets[number].function, access.size, *condition or ()))
        return words

    write_probed_program(program, code, starts, probe, output)
    return sites


def first_misaligned(recording: bytes, sites: Sequence[Site]) -> Site | None:
    """The first misaligned access in a recording that really happened."""
    waiting: list[Site] = []
    for number, predicates in struct.iter_unpack("<2i", recording):
        decided: list[Site] = [sites[number]] if 0 <= number < len(sites) else []
        if number == _AFTERWARDS:
            decided, waiting = waiting, []
        elif decided and decided[0].is_new:
            waiting.append(decided.pop())
        for site in decided:
            if site.predicate is None or predicates >> 8 * site.predicate & 1 != site.negated:
                return site
    return None


def _needing_alignment(packet: Packet) -> list[Access]:
    """Its scalar accesses of more than a byte, but for those to an aligned place in the stack's frame."""
    return [
        each
        for _, instruction in packet.instructions
        if (each := instruction.access) and each.use in (Use.LOAD, Use.STORE) and each.alignment > 1
        if each.base not in (STACK_POINTER, FRAME_POINTER) or each.indexer is not None or each.offset % each.alignment
    ]
