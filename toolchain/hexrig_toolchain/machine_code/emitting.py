"""The few packets that the recording copy adds, as words."""

from collections.abc import Sequence

from hexrig_toolchain.machine_code.instructions import scatter_bits
from hexrig_toolchain.machine_code.packets import EXTENDER_BITS, LAST, NOT_LAST

# Compiled code leaves the control registers cs0 and cs1 alone, so they keep r30 and r31 while those are borrowed.
_KEEP_R31, _RESTORE_R31 = 0x623F000C, 0x6A0C001F  # cs0 = r31, and back
_KEEP_PAIR, _RESTORE_PAIR = 0x633E000C, 0x680C001E  # c13:12 = r31:30, and back
_JUMP, _CALL = 0x58000000, 0x5A000000
_SET_R30 = 0x7800001E
_LOAD_R31, _STORE_R31 = 0x4980001F, 0x48801F00  # r31 = memw(##address), and back
_APPEND = 0xAB9F0008  # memw(r31++#4) = r0

JUMP_WORDS = 2
_NEAR_BYTES = 1 << 23


def extender(value: int) -> int:
    """The word that gives the next instruction all but the low six bits of `value`."""
    return scatter_bits(value >> 6, EXTENDER_BITS) | NOT_LAST


def jump(source: int, target: int) -> list[int]:
    """A jump of any length."""
    return [extender(target - source), _JUMP | (target - source & 63) << 1 | LAST]


def short_jump(source: int, target: int) -> list[int] | None:
    """A jump in one word, if that can reach."""
    reaches = abs(target - source) < _NEAR_BYTES
    return [_JUMP | scatter_bits(target - source >> 2, 0x01FF3FFE) | LAST] if reaches else None


def entry(source: int, number: int, routine: int) -> list[int]:
    """Calls one of the recorder's routines with a number in r30, and leaves every register as it was."""
    reach = routine - (source + 12)
    return [
        *(_KEEP_PAIR | NOT_LAST, extender(number), _SET_R30 | (number & 63) << 5 | LAST),
        *(extender(reach), _CALL | (reach & 63) << 1 | LAST),
        _RESTORE_PAIR | LAST,
    ]


def append(registers: Sequence[int], cursor: int) -> list[int]:
    """Adds the registers' values to the recording. `cursor`, a multiple of 64, holds the address of its end."""
    if not registers:
        return []
    return [
        *(_KEEP_R31 | NOT_LAST, extender(cursor), _LOAD_R31 | LAST),
        *(_APPEND | register << 8 | LAST for register in registers),
        *(_RESTORE_R31 | NOT_LAST, extender(cursor), _STORE_R31 | LAST),
    ]
