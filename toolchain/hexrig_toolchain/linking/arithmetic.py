"""Division, double arithmetic and C's maths functions for the DSP, as position-independent code."""

import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hexrig_toolchain import cache, tools, zig
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress

MATHS = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs floor fma
    fmax fmin fmod hypot ldexp log log10 log1p log2 nearbyint pow rint round sin sinh sqrt tan tanh trunc"""
_HELPERS = """adddf3 subdf3 muldf3 divdf3 divsf3 fast_adddf3 fast_subdf3 fast_muldf3 fast_divdf3 fast_divsf3 sqrt sqrtf
    sqrtdf2 fast2_sqrtf fast2_sqrtdf2 divsi3 modsi3 udivsi3 umodsi3 divdi3 moddi3 udivdi3 umoddi3
    memcpy_likely_aligned_min32bytes_mult8bytes"""
FUNCTIONS = (
    *(name + suffix for name in MATHS.split() for suffix in ("", "f")),
    *(f"__hexagon_{name}" for name in _HELPERS.split()),
    *("__extendhfsf2", "__truncsfhf2", "__truncdfhf2", "__gnu_h2f_ieee", "__gnu_f2h_ieee"),
    *("memcmp", "bcmp", "memcpy", "memmove", "memset"),
)
# What zig still takes from musl's C. Building all of musl for these would take a minute.
_MUSL = """math/__expo2 math/__expo2f math/__math_invalid math/__math_invalidf math/__math_oflow math/__math_oflowf
    math/__math_uflow math/__math_uflowf math/__math_xflow math/__math_xflowf math/acosh math/asinf math/asinh
    math/asinhf math/atan2 math/atan2f math/atanh math/atanhf math/erf math/erff math/exp2f_data math/exp_data
    math/expm1 math/expm1f math/ldexp math/ldexpf math/nearbyint math/nearbyintf math/pow math/pow_data math/powf
    math/powf_data math/scalbn math/scalbnf math/sinh math/sinhf fenv/fenv"""
_IN_FIRMWARE = ("memcpy", "memset")
_VALUE_OFFSET, _INFO_OFFSET = 4, 12
_GLOBAL, _WEAK, _DEFAULT_VISIBILITY, _UNDEFINED = 1, 2, 0, 0


def dsp_arithmetic() -> Path:
    """One object file. Its FUNCTIONS are weak, and a shared object can export them."""

    def make(folder: Path) -> None:
        with progress("Building the DSP's arithmetic library, once"):
            gather([partial(_zig, folder, *command) for command in _commands()])
        parts = sorted(folder.glob("*.o"))
        _zig(folder, "ld.lld", "-r", "--gc-sections", *(f"-u{name}" for name in FUNCTIONS), *parts, "-o", "dsp.o")
        for part in parts:
            part.unlink()
        _expose(folder / "dsp.o")

    return cache.cached("arithmetic", (FUNCTIONS, _commands(), tools.zig_key()), make) / "dsp.o"


def _commands() -> list[list[str | Path]]:
    library = tools.package_folder("ziglang") / "lib"
    musl, headers = library / "libc" / "musl", library / "libc" / "include"
    sections = ["-fPIC", "-ffunction-sections", "-fdata-sections"]
    build = ["build-obj", "-mcpu", zig.HEXAGON_CPU, "-OReleaseFast", "-fstrip", "-fno-builtin", *sections]
    includes = [musl / name for name in ("arch/hexagon", "arch/generic", "src/include", "src/internal")]
    includes += [headers / "hexagon-linux-musl", headers / "generic-musl"]
    clang = ["clang", "--target=hexagon", f"-mcpu={zig.HEXAGON_CPU}", "-G0", "-O2", "-w", "-c", *sections]
    clang += ["-std=c99", "-D_XOPEN_SOURCE=700", "-ffreestanding", "-nostdinc", "-fvisibility=hidden"]
    return [
        [*build, library / "compiler_rt.zig", "-target", "hexagon-freestanding"],
        [*build, library / "c.zig", "-target", "hexagon-linux-musl", "-lc"],
        [*clang, *(f"-I{path}" for path in includes), *(musl / "src" / f"{name}.c" for name in _MUSL.split())],
    ]


def _zig(folder: Path, *arguments: str | Path) -> None:
    if (done := zig.zig(*arguments, cwd=folder)).status:
        raise BuildError(f"zig cannot build the DSP's arithmetic library:\n{done.output}")


def skel_arithmetic() -> Path:
    """The same object without memcpy and memset, so that a skel calls the firmware's, which are tuned for its core."""
    whole = dsp_arithmetic()

    def make(folder: Path) -> None:
        image = bytearray(whole.read_bytes())
        for at in _symbol_offsets(whole, _IN_FIRMWARE):
            struct.pack_into("<IIBBH", image, at + _VALUE_OFFSET, 0, 0, _GLOBAL << 4, _DEFAULT_VISIBILITY, _UNDEFINED)
        (folder / whole.name).write_bytes(image)

    return cache.cached("arithmetic", (whole, _IN_FIRMWARE), make) / whole.name


def _expose(path: Path) -> None:
    """zig hides every function of these libraries, and has no option against it."""
    image = bytearray(path.read_bytes())
    for at in _symbol_offsets(path, FUNCTIONS):
        struct.pack_into(
            "BB", image, at + _INFO_OFFSET, _WEAK << 4 | image[at + _INFO_OFFSET] & 15, _DEFAULT_VISIBILITY
        )
    path.write_bytes(image)


def _symbol_offsets(path: Path, names: Sequence[str]) -> list[int]:
    """Where in the file the symbol table has its entries for these names."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with path.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        return [
            table["sh_offset"] + index * table["sh_entsize"]
            for index, symbol in enumerate(table.iter_symbols())
            if symbol.name in names and symbol["st_info"]["bind"] != "STB_LOCAL"
        ]
