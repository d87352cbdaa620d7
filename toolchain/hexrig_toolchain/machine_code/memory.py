"""The encodings of loads, stores and prefetches.

In the patterns, `s` is a base register, `x` one that is stepped and `e` one that is set to the address. `u` is an
index register and `h` its shift. `d` is loaded and `t` stored. `i` is an offset, and `T` or `z` gives the size.
`p` is a predicate, which `f` negates and `n` takes from the same packet.
"""

from functools import partial

from hexrig_toolchain.machine_code.instructions import (
    FRAME_POINTER,
    LINK,
    STACK_POINTER,
    V0,
    Access,
    Condition,
    Fields,
    Flow,
    Instruction,
    Patterns,
    Unit,
    Use,
)

VECTOR_BYTES = 128
# By type field: the bytes that are loaded, and the registers that they fill.
_LOADS = {1: (2, 1), 2: (2, 2), 3: (2, 1), 4: (1, 2), 5: (4, 2), 7: (4, 2), 8: (1, 1), 9: (1, 1)}
_LOADS |= {10: (2, 1), 11: (2, 1), 12: (4, 1), 14: (8, 2)}
_STORED_BYTES = {0: 1, 2: 2, 3: 2, 4: 4, 6: 8}
_NEW_VALUE_STORE = 5


def condition_of(fields: Fields) -> Condition | None:
    """The predicate that an instruction depends on, if its pattern has one."""
    return Condition(fields["p"], bool(fields["f"]), bool(fields["n"])) if "p" in fields or "f" in fields else None


def accessing(access: Access, data: tuple[int, ...] = (), increments: tuple[int, ...] = ()) -> Instruction:
    """A scalar load into the registers `data`, or a store from them."""
    address = tuple(register for register in (access.base, access.indexer) if register is not None)
    if access.use == Use.LOAD:
        return Instruction(Unit.LOAD, early=address, writes=data, increments=increments, access=access)
    return Instruction(reads=data, early=address, increments=increments, access=access)


def enter_frame() -> Instruction:
    """allocframe, which saves the link and the frame pointer below the stack pointer."""
    access = Access(Use.STORE, 8, STACK_POINTER, -8, alignment=8)
    return accessing(access, (FRAME_POINTER, LINK), (STACK_POINTER, FRAME_POINTER))


def leave_frame(*, returns: bool, condition: Condition | None = None) -> Instruction:
    """deallocframe, or dealloc_return."""
    access = Access(Use.LOAD, 8, FRAME_POINTER, condition=condition, alignment=8)
    left = accessing(access, (FRAME_POINTER, LINK), (STACK_POINTER,))
    return left._replace(flow=Flow.RETURN, is_conditional=bool(condition)) if returns else left


def _addressed(use: Use, size: int, data: tuple[int, ...], fields: Fields, signed: bool = False) -> Instruction:
    base, index = (next(iter(fields.present(letters)), None) for letters in ("sx", "u"))
    # Only an offset from a base register or from gp, which is 0 here, counts in elements.
    scale = size if "s" in fields or "g" in fields else 1
    offset = fields.immediate(scale, signed=signed) if "i" in fields else 0
    access = Access(use, size, base, offset, index, fields["h"], condition_of(fields), size)
    return accessing(access, data, fields.present("xe"))


def _load(fields: Fields, *, signed: bool = False) -> Instruction:
    # Patterns with three type bits leave out the highest, which is then 1.
    size, count = _LOADS.get(fields["T"] | (8 if fields.masks["T"].bit_count() == 3 else 0), (1, 1))
    return _addressed(Use.LOAD, size, tuple(range(fields["d"], fields["d"] + count)), fields, signed)


def _store(fields: Fields, *, signed: bool = False) -> Instruction:
    if fields["T"] == _NEW_VALUE_STORE:
        return _addressed(Use.STORE, 1 << (fields["t"] >> 3), (), fields, signed)
    size = _STORED_BYTES.get(fields["T"], 1)
    return _addressed(Use.STORE, size, tuple(range(fields["t"], fields["t"] + (2 if size == 8 else 1))), fields, signed)


def _store_constant(fields: Fields) -> Instruction:
    fields.extension = None  # it extends the constant
    return _addressed(Use.STORE, 1 << fields["z"], (), fields)


def _bit_reversed(use: Use, fields: Fields) -> Instruction:
    """An access with bit-reversed addressing.

    The register is taken as the address, which is then in the right 64 KiB but may seem misaligned.
    """
    return _addressed(use, 1, (), fields)


def _l2fetch(fields: Fields) -> Instruction:
    shape = tuple(range(fields["t"], fields["t"] + 1 + fields["z"]))
    return accessing(Access(Use.L2FETCH, 1, fields["s"], shape=shape), shape)


def _vector(use: Use, fields: Fields, *, aligned: bool = True, forwarded: bool = False) -> Instruction:
    stepped = bool(fields["m"])
    offset = 0 if stepped else fields.immediate(VECTOR_BYTES, signed=True)
    alignment = VECTOR_BYTES if aligned else 1
    access = Access(use, VECTOR_BYTES, fields["s"], offset, condition=condition_of(fields), alignment=alignment)
    stored = (V0 + fields["t"],) if "t" in fields else ()
    return Instruction(
        Unit.VECTOR,
        reads=stored if aligned else (),
        early=(fields["s"], *(() if aligned else stored)),
        writes=(V0 + fields["d"],) if "d" in fields else (),
        increments=(fields["s"],) if stepped else (),
        forwards=(V0 + (fields["d"] | fields["v"]),) if forwarded else (),
        access=access,
    )


_vector_load, _vector_store = partial(_vector, Use.VECTOR_LOAD), partial(_vector, Use.VECTOR_STORE)

MEMORY = Patterns(
    [
        ("0010 10mm 0-0 sssss --i -- iii 000 ddddd", _vector_load),
        ("0010 10mm 0-0 sssss --i -- iii 001 ddddd", partial(_vector_load, forwarded=True)),
        ("0010 10mm 0-0 sssss --i -- iii 010 vvvvv", partial(_vector_load, forwarded=True)),
        ("0010 10mm 0-0 sssss --i -- iii 111 ddddd", partial(_vector_load, aligned=False)),
        ("0010 10mm 0-1 sssss --i -- iii 000 ttttt", _vector_store),
        ("0010 10mm 0-1 sssss --i -- iii 001 -----", _vector_store),
        ("0010 10mm 0-1 sssss --i -- iii 111 ttttt", partial(_vector_store, aligned=False)),
        ("0010 10mm 1-0 sssss --i -- iii 00- ttttt", _vector_store),
        ("0010 10mm 1-0 sssss --i pp iii 01f ddddd", _vector_load),
        ("0010 10mm 1-0 sssss --i pp iii 10f ddddd", partial(_vector_load, forwarded=True)),
        ("0010 10mm 1-0 sssss --i pp iii 11f vvvvv", partial(_vector_load, forwarded=True)),
        ("0010 10mm 1-1 sssss --i pp iii 00f ttttt", _vector_store),
        ("0010 10mm 1-1 sssss --i pp iii 01f -----", _vector_store),
        ("0010 10mm 1-1 sssss --i pp iii 11f ttttt", partial(_vector_store, aligned=False)),
        ("0011 00nf TTT sssss --h uuuuu h pp ddddd", _load),
        ("0011 01nf TTT sssss --h uuuuu h pp ttttt", _store),
        ("0011 100n fzz sssss --- iiiiii pp -----", _store_constant),
        ("0011 1010 TTT sssss --h uuuuu h -- ddddd", _load),
        ("0011 1011 TTT sssss --h uuuuu h -- ttttt", _store),
        ("0011 110- -zz sssss --- iiiiii -------", _store_constant),
        ("0011 111- -zz sssss --- iiiiii -------", lambda fields: _addressed(Use.LOAD, 1 << fields["z"], (), fields)),
        ("0100 0fn1 TTT sssss --- pp iiiiii ddddd", _load),
        ("0100 0fn0 TTT sssss --i ttttt iiiii - pp", _store),
        ("0100 1ii1 TTT iiiii ggi iiiiiiii ddddd", _load),
        ("0100 1ii0 TTT iiiii ggi ttttt iiiiiiii", _store),
        ("1001 0000 000 ----- -- ---------- ----", lambda _: leave_frame(returns=False)),
        ("1001 0010 000 sssss -- 0z ------- ddddd", lambda f: _addressed(Use.LOAD, 4 << f["z"], (f["d"],), f)),
        ("1001 0100 000 sssss -- --- iiiiiiiiiii", lambda f: accessing(Access(Use.DCFETCH, 1, f["s"], f.immediate(8)))),
        ("1001 0110 000 ----- -- 000 -----------", lambda _: leave_frame(returns=True)),
        ("1001 0110 000 ----- -- f-n- pp --------", lambda f: leave_frame(returns=True, condition=condition_of(f))),
        ("1001 0ii TTTT sssss -- iiiiiiiii ddddd", partial(_load, signed=True)),
        ("1001 101 TTTT eeeee -- 01 iiii -ii ddddd", _load),
        ("1001 101 TTTT xxxxx -- 1nf pp ---- ddddd", _load),
        ("1001 110 TTTT uuuuu -- h1 iiii hii ddddd", _load),
        ("1001 111 TTTT iiiii -- 1nf pp i1-- ddddd", _load),
        ("1001 111 ---- xxxxx -- --------- -----", partial(_bit_reversed, Use.LOAD)),
        ("1001 1-- TTTT xxxxx -- --------- ddddd", _load),
        ("1010 0000 100 ----- -- --------------", lambda _: enter_frame()),
        ("1010 0000 1z1 sssss -- - ttttt --------", lambda f: _addressed(Use.STORE, 4 << f["z"], (f["t"],), f)),
        ("1010 0110 z00 sssss -- - ttttt --------", _l2fetch),
        ("1010 0ii1 TTT sssss -- i ttttt iiiiiiii", partial(_store, signed=True)),
        ("1010 1011 TTT eeeee -- 0 ttttt 1-iiiiii", _store),
        ("1010 1011 TTT xxxxx -- 1 ttttt n----fpp", _store),
        ("1010 1101 TTT uuuuu -- h ttttt 1hiiiiii", _store),
        ("1010 1111 TTT ---ii -- n ttttt 1iiiifpp", _store),
        ("1010 1111 --- xxxxx -- - ----- --------", partial(_bit_reversed, Use.STORE)),
        ("1010 1--1 TTT xxxxx -- - ttttt --------", _store),
    ]
)
