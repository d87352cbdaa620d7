"""The registers that each computing instruction reads and writes.

There are over a thousand such instructions, and clang's headers give each one's syntax and unit. Assembling a syntax
with one operand changed shows which bits hold that operand, so none of their encodings is written down here.
"""

import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache as memoize
from pathlib import Path
from typing import Any

from hexrig_toolchain import cache, tools, zig
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.machine_code.instructions import P0, V0, Fields, Instruction, Patterns, Unit, gather_bits
from hexrig_toolchain.progress import progress

_DECLARATION = re.compile(r"Assembly Syntax:\s+(.+?)\s+C Intrinsic.*?Instruction\s+Type:\s+(\w+)", re.DOTALL)
_OPERAND = re.compile(r"\b([RVPQM])([a-y]{1,2})(\d+)|#([sSuU])(\d+)(?::(\d))?")
_WITHOUT_INTRINSICS = [
    *((f"Rd32={sign}mpyi(Rs32,#u8)", "M") for sign in "+-"),
    *((f"if ({test}Ps4) Vd32=Vu32", "CVI_VA") for test in ("", "!")),
    *((f"if ({test}Ps4) Vdd32=vcombine(Vu32,Vv32)", "CVI_VA") for test in ("", "!")),
    *((f"{name}(Vy32,Vx32,Rt32)", "CVI_VP_VS") for name in ("vshuff", "vdeal")),
]
# The units that read their vector operands early: multipliers, the shifter and the permuter.
_EARLY = ("CVI_VX", "CVI_VX_DV", "CVI_VS", "CVI_VP", "CVI_VP_VS")
_FIRST_REGISTER = {"R": 0, "P": P0, "V": V0}
_PARSE_BITS = 0xC000
_ROOM = 16  # bytes for each assembled line


def _conditional(fields: Fields) -> Instruction:
    writes = (fields["d"],) if "d" in fields else (fields["D"], fields["D"] + 1)
    return Instruction(reads=fields.present("st"), writes=writes)


# These have no intrinsics, and cannot all be assembled alone.
_CONDITIONAL = Patterns(
    (pattern, _conditional)
    for pattern in (
        "0111 0000 --- sssss --1 -------- ddddd",
        "0111 0100 --- sssss --- -------- ddddd",
        "0111 1110 --- ----- --- -------- ddddd",
        "1111 1101 --- sssss --- ttttt--- DDDDD",
        "1111 1--- --- sssss --- ttttt--- ddddd",
    )
)


def read_computing(word: int) -> Instruction | None:
    """The instruction, if it is one that neither touches memory nor branches."""
    for fixed, forms in _forms()[word >> 24].items():
        if form := forms.get(word & fixed):
            unit, operands = form
            found: dict[str, tuple[int, ...]] = {"reads": (), "early": (), "writes": ()}
            for role, first, count, mask in operands:
                register = first + gather_bits(word, mask) * count
                found[role] += (register, register + 1)[:count]
            return Instruction(Unit[unit], found["reads"], found["early"], found["writes"])
    return _CONDITIONAL.read(word)


@memoize
def _forms() -> list[dict[int, dict[int, Any]]]:
    """The encodings, indexed by a word's top byte, then by the mask of its fixed bits, and then by those bits."""

    def make(folder: Path) -> None:
        with progress("Learning Hexagon's encodings from the assembler, once"):
            (folder / "forms.json").write_text(json.dumps(list(_learn(folder))))

    folder = cache.cached("encodings", (file_digest(Path(__file__)), tools.zig_key()), make)
    table: list[dict[int, dict[int, Any]]] = [defaultdict(dict) for _ in range(256)]
    for fixed, bits, *form in json.loads((folder / "forms.json").read_text()):
        for top in range(bits >> 28 << 4, (bits >> 28) + 1 << 4):
            if top & fixed >> 24 == bits >> 24:
                table[top][fixed].setdefault(bits, form)
    return table


def _learn(folder: Path) -> Iterator[tuple[int, int, str, list[tuple[str, int, int, int]]]]:
    headers = tools.package_folder("ziglang") / "lib" / "include"
    text = "".join((headers / name).read_text() for name in ("hexagon_protos.h", "hvx_hexagon_protos.h"))
    declared = [*_DECLARATION.findall(text), *_WITHOUT_INTRINSICS]
    declared = [(syntax, kind) for syntax, kind in declared if not re.search(r"mem|fetch|^dc", syntax)]
    lines = [_spelled(syntax, changed) for syntax, _ in declared for changed in range(-1, len(_operands(syntax)))]
    words = iter(_assemble(lines, folder))
    for syntax, kind in declared:
        operands = _operands(syntax)
        plain, *variants = (next(words) for _ in range(len(operands) + 1))
        masks = [plain ^ variant for variant in variants]
        # What fails this is another name for some instruction, or is too new for Halide.
        if plain and [mask.bit_count() for mask in masks] == [_bits(operand) for operand in operands]:
            fixed = 0xFFFFFFFF & ~_PARSE_BITS & ~sum(masks)
            uses = [
                (role, _FIRST_REGISTER[operand[1]], len(operand[2]), mask)
                for operand, mask in zip(operands, masks, strict=True)
                if operand[1] in _FIRST_REGISTER
                for role in _roles(operand[1], operand[2][0], kind)
            ]
            yield fixed, plain & fixed, _unit(syntax, kind).name, uses


def _operands(syntax: str) -> list[re.Match[str]]:
    return list({operand[0]: operand for operand in _OPERAND.finditer(syntax)}.values())


def _bits(operand: re.Match[str]) -> int:
    return int(operand[5]) if operand[4] else (int(operand[3]) // len(operand[2]) - 1).bit_length()


def _spelled(syntax: str, changed: int) -> str:
    """The syntax with a different number for each register, and with every bit of one operand flipped."""
    places = [operand[0] for operand in _operands(syntax)]

    def spell(operand: re.Match[str]) -> str:
        place, ones = places.index(operand[0]), (1 << _bits(operand)) - 1
        if operand[4]:
            return f"#{0 if place != changed else (-1 if operand[4] in 'sS' else ones) << int(operand[6] or 0)}"
        number = (~place if place == changed else place) & ones
        return operand[1].lower() + (f"{2 * number + 1}:{2 * number}" if len(operand[2]) == 2 else str(number))

    return _OPERAND.sub(spell, syntax)


def _roles(file: str, letter: str, kind: str) -> list[str]:
    """Whether an operand is read, read early or written.

    The manual calls results d and e, and x and y where they are also read.
    """
    if letter in "de":
        return ["writes"]
    if letter in "xy":
        return ["early" if kind == "CVI_VP_VS" and file == "V" else "reads", "writes"]
    return ["early" if (kind in _EARLY and file == "V") or (kind == "M" and file == "R") else "reads"]


def _unit(syntax: str, kind: str) -> Unit:
    if "vextract" in syntax:
        return Unit.EXTRACT
    if "GATHER" in kind or "SCATTER" in kind:
        return Unit.GATHER
    if kind.startswith("CVI") or re.search(r"\b[VQ]", syntax):
        return Unit.VECTOR
    if re.search(r"\b[sd]f(?:add|sub|mpy)|convert_", syntax):
        return Unit.FLOAT
    return Unit.MULTIPLY if kind == "M" else Unit.SIMPLE


def _assemble(lines: Sequence[str], folder: Path) -> list[int]:
    """Each line's word, or 0 where the assembler refuses it or needs several."""
    from elftools.elf.elffile import ELFFile

    command = ["clang", "--target=hexagon", "-mv68", "-mhvx", "-mhvx-ieee-fp", "-w", "-c", "all.s", "-o", "all.o"]
    refused: set[int] = set()
    while True:
        kept = (".word 0" if number in refused else f"{{ {line} }}" for number, line in enumerate(lines))
        (folder / "all.s").write_text("".join(f"{line}\n.org {_ROOM * after}\n" for after, line in enumerate(kept, 1)))
        done = zig.zig(*command, cwd=folder)
        if not done.status:
            break
        more = {(int(line) - 1) // 2 for line in re.findall(r"all\.s:(\d+):\d+: error", done.output)} - refused
        if not more:
            raise BuildError(f"The Hexagon assembler failed:\n{done.output[-2000:]}")
        refused |= more
    with (folder / "all.o").open("rb") as file:
        section = ELFFile(file).get_section_by_name(".text")
        assert section is not None
        words = [word for word, *_ in struct.iter_unpack(f"<I{_ROOM - 4}x", section.data())]
    return [word if word & _PARSE_BITS == _PARSE_BITS else 0 for word in words]
