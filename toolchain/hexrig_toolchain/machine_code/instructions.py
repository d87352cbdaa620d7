"""What is known of one Hexagon instruction: its registers, its use of memory and where it may branch."""

from collections.abc import Callable, Iterable
from enum import Enum, IntEnum, auto
from typing import NamedTuple

# One numbering holds all registers. r0 to r31 come first.
STACK_POINTER, FRAME_POINTER, LINK = 29, 30, 31
P0, V0 = 32, 64


class Unit(Enum):
    """What decides when an instruction's result is ready."""

    SIMPLE = auto()
    MULTIPLY = auto()
    FLOAT = auto()
    LOAD = auto()
    VECTOR = auto()
    GATHER = auto()  # a scatter too
    EXTRACT = auto()


class Use(IntEnum):
    """What an instruction does with an address."""

    LOAD = auto()
    STORE = auto()
    VECTOR_LOAD = auto()
    VECTOR_STORE = auto()
    DCFETCH = auto()
    L2FETCH = auto()


class Flow(Enum):
    """How an instruction may leave the straight line. A hardware loop's set-up only names where the loop starts."""

    JUMP = auto()
    CALL = auto()
    RETURN = auto()
    LOOP = auto()
    TRAP = auto()


class Condition(NamedTuple):
    """An access happens only if this predicate register holds, or does not if `negated`."""

    predicate: int
    negated: bool
    is_new: bool  # it reads the value that the same packet computes


class Access(NamedTuple):
    """An address: `base + (indexer << shift) + offset`, where a register may be absent."""

    use: Use
    size: int
    base: int | None
    offset: int = 0
    indexer: int | None = None
    shift: int = 0
    condition: Condition | None = None
    alignment: int = 1  # scalar accesses fault without it, and vector ones round down to it
    shape: tuple[int, ...] = ()  # the registers that hold an l2fetch's width, height and stride


class Relative(NamedTuple):
    """An operand that counts from the packet's own address."""

    mask: int  # its bits in the word
    offset: int  # in bytes


class Instruction(NamedTuple):
    """One instruction, or one half of a duplex."""

    unit: Unit = Unit.SIMPLE
    reads: tuple[int, ...] = ()
    early: tuple[int, ...] = ()  # registers that it reads a stage sooner than the others
    writes: tuple[int, ...] = ()
    increments: tuple[int, ...] = ()  # address registers that it changes
    forwards: tuple[int, ...] = ()  # vectors that it loads for the same packet's use
    access: Access | None = None
    flow: Flow | None = None
    is_conditional: bool = False  # of its flow
    relative: Relative | None = None


def gather_bits(word: int, mask: int) -> int:
    """The bits of `word` under `mask`, closed up."""
    value = place = 0
    while mask:
        lowest = mask & -mask
        run = mask & ~(mask + lowest)
        value |= (word & run) // lowest << place
        place += run.bit_count()
        mask ^= run
    return value


def scatter_bits(value: int, mask: int) -> int:
    """The low bits of `value`, spread out under `mask`."""
    word = 0
    while mask:
        lowest = mask & -mask
        run = mask & ~(mask + lowest)
        word |= value * lowest & run
        value >>= run.bit_count()
        mask ^= run
    return word


class Fields:
    """The fields of one word, by the letters of its pattern. One that the pattern lacks reads as 0."""

    __slots__ = ("extension", "masks", "word")

    def __init__(self, word: int, masks: dict[str, int], extension: int | None) -> None:
        self.word, self.masks, self.extension = word, masks, extension

    def __getitem__(self, letter: str) -> int:
        return gather_bits(self.word, self.masks.get(letter, 0))

    def __contains__(self, letter: str) -> bool:
        return letter in self.masks

    def present(self, letters: str) -> tuple[int, ...]:
        """The values of whichever of these fields the pattern has."""
        return tuple(self[letter] for letter in letters if letter in self.masks)

    def immediate(self, scale: int = 1, *, signed: bool = False) -> int:
        """The field `i`. After an extender word it gives only the low six bits, and is not scaled."""
        value, bits = self["i"], self.masks["i"].bit_count()
        if self.extension is not None:
            value, bits, scale, signed = self.extension | value & 63, 32, 1, True
        return (value - (value >> bits - 1 << bits if signed else 0)) * scale


Reader = Callable[[Fields], Instruction]


class Patterns:
    """Encodings as the manual draws them, high bit first: digits are fixed, letters are fields and `-` is ignored."""

    def __init__(self, rows: Iterable[tuple[str, Reader]]) -> None:
        self._rows = []
        for pattern, reader in rows:
            masks: dict[str, int] = {}
            for bit, letter in enumerate(reversed(pattern.replace(" ", ""))):
                masks[letter] = masks.get(letter, 0) | 1 << bit
            ones = masks.get("1", 0)
            self._rows.append((ones | masks.get("0", 0), ones, masks, reader))

    def read(self, word: int, extension: int | None = None) -> Instruction | None:
        """The instruction by the first pattern that fits, if any does."""
        for fixed, ones, masks, reader in self._rows:
            if word & fixed == ones:
                return reader(Fields(word, masks, extension))
        return None
