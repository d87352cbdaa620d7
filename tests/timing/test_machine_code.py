"""The decoder, against what the assembler makes of each addressing mode and kind of branch."""

import pytest

from hexrig_toolchain import zig
from hexrig_toolchain.machine_code.instructions import V0, Flow, Use
from hexrig_toolchain.machine_code.packets import read_code
from hexrig_toolchain.targets import Target

LOAD, STORE, VECTOR_LOAD, VECTOR_STORE, DCFETCH, L2FETCH = Use
# By packet: use, size, base, offset, index register, shift, and predicate with "negated" and "new".
ACCESSES = {
    "r9 = memb(r8+#-1000)": (LOAD, 1, 8, -1000, None, 0, None),
    "r11:10 = memd(r8+#4088)": (LOAD, 8, 8, 4088, None, 0, None),
    "r9 = memw(r8+##-100004)": (LOAD, 4, 8, -100004, None, 0, None),
    "r9 = memuh(r8+r12<<#3)": (LOAD, 2, 8, 0, 12, 3, None),
    "r9 = memw(r12<<#2+##70000)": (LOAD, 4, None, 70000, 12, 2, None),
    "r9 = memw(r8++#-8)": (LOAD, 4, 8, 0, None, 0, None),
    "r9 = memw(r8++m0)": (LOAD, 4, 8, 0, None, 0, None),
    "r9 = memh(r8=##70002)": (LOAD, 2, None, 70002, None, 0, None),
    "r9 = memw(##70000)": (LOAD, 4, None, 70000, None, 0, None),
    "if (!p2) r9 = memh(r8+#126)": (LOAD, 2, 8, 126, None, 0, (2, True, False)),
    "if (p3) r9 = memw(r8++#4)": (LOAD, 4, 8, 0, None, 0, (3, False, False)),
    "if (!p1) r9 = memw(##70000)": (LOAD, 4, None, 70000, None, 0, (1, True, False)),
    "p1 = cmp.eq(r8,r9); if (p1.new) r9 = memub(r8+r12<<#1)": (LOAD, 1, 8, 0, 12, 1, (1, False, True)),
    "memw(r8+#12) += r9": (LOAD, 4, 8, 12, None, 0, None),
    "memh(r8+#-2048) = r9": (STORE, 2, 8, -2048, None, 0, None),
    "memw(r8+#8) = ##100000": (STORE, 4, 8, 8, None, 0, None),
    "r9 = add(r8,r8); memh(r8+#6) = r9.new": (STORE, 2, 8, 6, None, 0, None),
    "if (!p3) memd(r8+#504) = r11:10": (STORE, 8, 8, 504, None, 0, (3, True, False)),
    "if (!p2) memb(r8++#1) = r9": (STORE, 1, 8, 0, None, 0, (2, True, False)),
    "if (p1) memw(##70000) = r9": (STORE, 4, None, 70000, None, 0, (1, False, False)),
    "memw(r12<<#3+##70000) = r9": (STORE, 4, None, 70000, 12, 3, None),
    "if (!p1) memh(r8+#10) = #-3": (STORE, 2, 8, 10, None, 0, (1, True, False)),
    "allocframe(#4096)": (STORE, 8, 29, -8, None, 0, None),
    "r0 = #1; r17 = memuh(r23+#14)": (LOAD, 2, 23, 14, None, 0, None),
    "r0 = #1; memd(r29+#-16) = r17:16": (STORE, 8, 29, -16, None, 0, None),
    "v1 = vmemu(r8+#-3)": (VECTOR_LOAD, 128, 8, -384, None, 0, None),
    "if (!p1) vmem(r8++#2) = v1": (VECTOR_STORE, 128, 8, 0, None, 0, (1, True, False)),
    "if (q1) vmem(r8+#7):nt = v1": (VECTOR_STORE, 128, 8, 896, None, 0, None),
    "dcfetch(r8+#16376)": (DCFETCH, 1, 8, 16376, None, 0, None),
    "l2fetch(r8,r11:10)": (L2FETCH, 1, 8, 0, None, 0, None),
}
# Each goes to the packet before it.
BRANCHES = {
    "jump 1b": Flow.JUMP,
    "call ##1b": Flow.CALL,
    "if (!p1) jump:t 1b": Flow.JUMP,
    "p0 = cmp.gt(r2,#3); if (p0.new) jump:nt 1b": Flow.JUMP,
    "r9 = add(r8,r8); if (cmp.eq(r9.new,r8)) jump:t 1b": Flow.JUMP,
    "if (r8!=#0) jump:nt 1b": Flow.JUMP,
    "loop1(1b,r8)": Flow.LOOP,
    "p3 = sp2loop0(1b,#500)": Flow.LOOP,
    "r8 = add(pc,##1b@PCREL)": None,
}
# What is read, what is read early, and what is written.
REGISTERS = {
    "r11:10 += mpy(r8,r9)": ({10, 11}, {8, 9}, {10, 11}),
    "r8 = and(#3,lsr(r8,#2))": ({8}, set(), {8}),
    "v5:4.h += vmpy(v1.ub,r8.b)": ({V0 + 4, V0 + 5, 8}, {V0 + 1}, {V0 + 4, V0 + 5}),
    "v3 = valign(v1,v2,r7)": ({7}, {V0 + 1, V0 + 2}, {V0 + 3}),
    "v3.b = vshuffe(v1.b,v2.b)": ({V0 + 1, V0 + 2}, set(), {V0 + 3}),
}


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    """The instructions of each packet."""
    texts = [*ACCESSES, *BRANCHES, *REGISTERS]
    source = tmp_path_factory.mktemp("code") / "all.S"
    body = "".join(f"1: nop\n{{ {text} }}\n" for text in texts)
    source.write_text(f".globl _start\n.type _start, @function\n_start:\n{body}")
    program = zig.link("all", ["ld.lld", zig.compile_c(source, Target.parse("hexagon"), ["-mhvx"])], where="the test")
    packets = read_code(program).packets[1::2]
    return {text: [each for _, each in packet.instructions] for text, packet in zip(texts, packets, strict=True)}


@pytest.mark.parametrize("text", ACCESSES)
def test_addresses(decoded, text):
    (access,) = [instruction.access for instruction in decoded[text] if instruction.access]
    assert access[:7] == ACCESSES[text]


@pytest.mark.parametrize("text", BRANCHES)
def test_branches(decoded, text):
    assert [(each.flow, each.relative.offset) for each in decoded[text] if each.relative] == [(BRANCHES[text], -4)]


@pytest.mark.parametrize("text", REGISTERS)
def test_registers(decoded, text):
    (instruction,) = decoded[text]
    assert tuple(map(set, (instruction.reads, instruction.early, instruction.writes))) == REGISTERS[text]
