"""The encodings of a duplex: two instructions of 13 bits in one word.

The letters are those of memory.py. `D` and `T` are register pairs, and `x` is read and written.
"""

from functools import partial

from hexrig_toolchain.machine_code.branches import short_register
from hexrig_toolchain.machine_code.instructions import (
    LINK,
    P0,
    STACK_POINTER,
    Access,
    Fields,
    Flow,
    Instruction,
    Patterns,
    Use,
)
from hexrig_toolchain.machine_code.memory import accessing, condition_of, enter_frame, leave_frame


def _registers(fields: Fields, letters: str) -> tuple[int, ...]:
    found: list[int] = []
    for letter in letters:
        if letter in fields and letter.isupper():
            found += [short_register(2 * fields[letter]), short_register(2 * fields[letter] + 1)]
        elif letter in fields:
            found.append(short_register(fields[letter]))
    return tuple(found)


def _access(use: Use, size: int, fields: Fields, *, signed: bool = False) -> Instruction:
    (base,) = _registers(fields, "s") or (STACK_POINTER,)
    access = Access(use, size, base, fields.immediate(size, signed=signed), alignment=size)
    return accessing(access, _registers(fields, "dDtT"))


def _computing(fields: Fields) -> Instruction:
    return Instruction(reads=_registers(fields, "sx"), writes=_registers(fields, "dDx") or (P0,))


_load, _store = partial(_access, Use.LOAD), partial(_access, Use.STORE)

_L1 = Patterns([("0 iiii ssss dddd", partial(_load, 4)), ("1 iiii ssss dddd", partial(_load, 1))])
_L2 = Patterns(
    [
        ("0- iii ssss dddd", partial(_load, 2)),
        ("10 iii ssss dddd", partial(_load, 1)),
        ("1110 iiiii dddd", partial(_load, 4)),
        ("11110 iiiii DDD", partial(_load, 8)),
        ("1111100 ------", lambda _: leave_frame(returns=False)),
        ("1111101 ---0--", lambda _: leave_frame(returns=True)),
        ("1111101 ---1nf", lambda fields: leave_frame(returns=True, condition=condition_of(fields))),
        ("1111111 ---c--", lambda f: Instruction(early=(LINK,), flow=Flow.RETURN, is_conditional=bool(f["c"]))),
    ]
)
_S1 = Patterns([("0 iiii ssss tttt", partial(_store, 4)), ("1 iiii ssss tttt", partial(_store, 1))])
_S2 = Patterns(
    [
        ("00 iii ssss tttt", partial(_store, 2)),
        ("0100 iiiii tttt", partial(_store, 4)),
        ("0101 iiiiii TTT", partial(_store, 8, signed=True)),
        ("1000- ssss iiii", partial(_store, 4)),
        ("1001- ssss iiii", partial(_store, 1)),
        ("1110 ----- ----", lambda _: enter_frame()),
    ]
)
_A = Patterns(
    (pattern, _computing)
    for pattern in (
        "00--- ---- xxxx",
        "01--- ---- dddd",
        "10--- ssss dddd",
        "11000 ssss xxxx",
        "11001 ssss ----",
        "1101- ---- dddd",
        "111-0 ---- -DDD",
        "111-1 ssss -DDD",
    )
)
# By the duplex's class: the groups of its high half and of its low half.
_GROUPS = [
    *((_L1, _L1), (_L1, _L2), (_L2, _L2), (_A, _A), (_A, _L1), (_A, _L2), (_A, _S1), (_A, _S2)),
    *((_L1, _S1), (_L2, _S1), (_S1, _S1), (_S1, _S2), (_L1, _S2), (_L2, _S2), (_S2, _S2), (_A, _A)),
]


def read_duplex(word: int) -> tuple[Instruction, Instruction]:
    """The two instructions of a duplex. An extender before it only changes a constant, so it does not matter here."""
    high, low = _GROUPS[word >> 28 & 14 | word >> 13 & 1]
    return high.read(word >> 16 & 0x1FFF) or Instruction(), low.read(word & 0x1FFF) or Instruction()
