"""The encodings of jumps, calls, hardware loops and whatever else depends on the packet's address."""

from functools import partial

from hexrig_toolchain.machine_code.instructions import LINK, Fields, Flow, Instruction, Patterns, Relative


def short_register(number: int) -> int:
    """The register behind a four-bit field, which names r0 to r7 and r16 to r23."""
    return number + (number & 8)


def _direct(flow: Flow, fields: Fields, *, conditional: bool = False) -> Instruction:
    """A branch to a fixed address. `s` and `t` are registers that it reads, and `S` and `T` the same in four bits."""
    reads = (*fields.present("st"), *map(short_register, fields.present("ST")))
    target = Relative(fields.masks["i"], fields.immediate(4, signed=True))
    return Instruction(reads=reads, flow=flow, is_conditional=conditional, relative=target)


def _indirect(flow: Flow, fields: Fields, *, conditional: bool = False) -> Instruction:
    returns = flow == Flow.JUMP and fields["s"] == LINK
    return Instruction(early=(fields["s"],), flow=Flow.RETURN if returns else flow, is_conditional=conditional)


def _own_address(fields: Fields) -> Instruction:
    return Instruction(writes=(fields["d"],), relative=Relative(fields.masks["i"], fields.immediate()))


_jump, _jump_if = partial(_direct, Flow.JUMP), partial(_direct, Flow.JUMP, conditional=True)

BRANCHES = Patterns(
    [
        ("0001 00-- --ii SSSS -- ------ iiiiiii-", _jump_if),
        ("0001 010- --ii SSSS -- --TTTT iiiiiii-", _jump_if),
        ("0001 011- --ii ---- -- ------ iiiiiii-", _jump),
        ("0010 00-- --ii ---- -- -ttttt iiiiiii-", _jump_if),
        ("0010 01-- --ii ---- -- ------ iiiiiii-", _jump_if),
        ("0101 0000 101 sssss -- --------------", partial(_indirect, Flow.CALL)),
        ("0101 0001 00- sssss -- --------------", partial(_indirect, Flow.CALL, conditional=True)),
        ("0101 0010 100 sssss -- --------------", partial(_indirect, Flow.JUMP)),
        ("0101 0011 01- sssss -- --------------", partial(_indirect, Flow.JUMP, conditional=True)),
        ("0101 0100 00- ----- -- --------------", lambda _: Instruction(flow=Flow.TRAP)),
        ("0101 100i iii iiiii -- iiiiiiiiiiiii-", _jump),
        ("0101 101i iii iiiii -- iiiiiiiiiiiii-", partial(_direct, Flow.CALL)),
        ("0101 1100 ii- iiiii -- i-----iiiiiii-", _jump_if),
        ("0101 1101 ii- iiiii -- i-----iiiiiii-", partial(_direct, Flow.CALL, conditional=True)),
        ("0110 0000 --- sssss -- -iiiii---ii---", partial(_direct, Flow.LOOP)),
        ("0110 0001 --i sssss -- i-iiiiiiiiiii-", _jump_if),
        ("0110 1001 --- ----- -- -iiiii---ii---", partial(_direct, Flow.LOOP)),
        ("0110 1010 010 01001 -- -iiiiii--ddddd", _own_address),
    ]
)
