"""The few packets that the recording copy adds, as words."""

from collections.abc import Sequence

from hexrig_toolchain.machine_code.instructions import Access, scatter_bits
from hexrig_toolchain.machine_code.packets import EXTENDER_BITS, LAST, NOT_LAST

# Compiled code leaves the control registers cs0 and cs1 alone, so they keep r30 and r31 while those are borrowed.
_KEEP_R31, _RESTORE_R31 = 0x623F000C, 0x6A0C001F  # cs0 = r31, and back
_KEEP_PAIR, _RESTORE_PAIR = 0x633E000C, 0x680C001E  # c13:12 = r31:30, and back
_JUMP, _CALL = 0x58000000, 0x5A000000
_SET_R30 = 0x7800001E
_LOAD_R31, _STORE_R31 = 0x4980001F, 0x48801F00  # r31 = memw(##address), and back
_APPEND = 0xAB9F0008  # memw(r31++#4) = r0
_SET, _ADD, _AND = 0x78000000, 0xB0000000, 0x76000000  # with a constant
_ADD_SHIFTED = 0xC41E1F1F  # r31 = addasl(r31, r30, #0)
_SKIP_IF_ZERO = 0x619F0000  # if (r31 == #0) jump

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
        *(_KEEP_R31 | NOT_LAST, *loading(cursor)),
        *(_APPEND | register << 8 | LAST for register in registers),
        *(_RESTORE_R31 | NOT_LAST, extender(cursor), _STORE_R31 | LAST),
    ]


def entry_unless_zero(source: int, test: Sequence[int], first: Sequence[int], number: int, routine: int) -> list[int]:
    """Unless `test` leaves 0 in r31, does `first` and then as `entry` does. Every register stays as it was."""
    before = [*first, _RESTORE_PAIR | LAST]
    skipped = [*before, *entry(source + 4 * (len(test) + 2 + len(before)), number, routine)]
    return [_KEEP_PAIR | NOT_LAST, *test, _SKIP_IF_ZERO | 1 + len(skipped) << 1 | LAST, *skipped, _RESTORE_PAIR | LAST]


def misalignment(access: Access) -> list[int]:
    """Leaves in r31 the bits of an access's address that should be zero. It may change r30."""
    low_bits = access.alignment - 1
    start = (_SET if access.base is None else _ADD | access.base << 16) | (access.offset & low_bits) << 5 | 31
    words = [start | LAST]
    if access.indexer is not None:
        words = [start | NOT_LAST, _ADD | access.indexer << 16 | 30 | LAST, _ADD_SHIFTED | access.shift << 5 | LAST]
    return [*words, _AND | 31 << 16 | low_bits << 5 | 31 | LAST]


def loading(address: int) -> list[int]:
    """Loads r31 from an address that is a multiple of 64."""
    return [extender(address), _LOAD_R31 | LAST]


def setting(address: int, value: int) -> list[int]:
    """Stores a small value at such an address, by way of r31."""
    return [_SET | value << 5 | 31 | LAST, extender(address), _STORE_R31 | LAST]
