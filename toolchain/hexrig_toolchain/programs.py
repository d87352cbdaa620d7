"""Links a pipeline with the runner and a port, for QEMU's Hexagon and for Linux."""

import struct
from collections.abc import Sequence
from pathlib import Path

from hexrig_toolchain import android, cache, zig
from hexrig_toolchain.pipelines import Pipeline, halide_runtime
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

# What runs beside the pipeline, and what runs beside the files. One program usually holds both.
RUNNER = ("runner.c", "describe.c", "guards.c", "heap.c", "messages.c", "report.c")
MAIN = ("main.c", "linux.c")
QEMU_SYSTEM = ("qemu_start.S", "qemu_libc.c", "qemu_qurt.c", "qemu_counters.c", "poisoned_calls.S")

# The C99 maths functions, which a DSP's firmware has and zig's compiler_rt mostly lacks.
_MATHS = "acos acosh asin asinh atan atan2 atanh cbrt cosh erf erfc expm1 hypot log1p nearbyint pow rint sinh tanh"
MATHS_FUNCTIONS = frozenset(name + suffix for name in _MATHS.split() for suffix in ("", "f"))

_ELF_FLAGS_OFFSET = 36


def hexagon_builtins() -> list[Path]:
    """compiler_rt: division, double arithmetic and the mem* functions."""
    with progress("Building the DSP's arithmetic library, once"):
        return zig.libraries("-target", "hexagon-freestanding", f"-mcpu={zig.HEXAGON_CPU}")


def hexagon_maths() -> list[Path]:
    with progress("Building the DSP's maths library, once (about a minute)"):
        return zig.libraries("-target", "hexagon-linux-musl", f"-mcpu={zig.HEXAGON_CPU}")


def support(target: Target) -> list[Path]:
    """All that is linked besides the pipeline. Asking early lets it build at the same time."""
    if target.arch == "hexagon":
        sources = (*RUNNER, *MAIN, *QEMU_SYSTEM, "port_qemu.c")
        libraries = hexagon_builtins
    else:
        sources = (*RUNNER, *MAIN, "port_cpu.c")

        def libraries() -> list[Path]:
            if target.os != "android":
                with progress(f"Building the C library's stubs for {target.name}, once"):
                    zig.libraries(*zig.target_flags(target))
            return []

    archives, runtime, objects = gather(
        [libraries, lambda: [halide_runtime(target)], lambda: zig.compile_all(sources, target)]
    )
    return [*objects, *runtime, *archives]


def link_program(pipeline: Pipeline, linked: Sequence[Path]) -> Path:
    """The runner as an executable, from a pipeline and its `support`."""
    inputs = [*pipeline.objects, *linked]
    if pipeline.target.arch == "hexagon":
        return link_for_qemu("runner", inputs)
    return link_for_cpu("runner", inputs, pipeline.target)


def link_for_cpu(name: str, inputs: Sequence[Path], target: Target, *, shared: bool = False) -> Path:
    """An executable, or a library that is never unloaded, for Linux or Android."""
    if target.os == "android":
        return android.link(name, inputs, target, shared=shared)
    flags = [*zig.target_flags(target), "-O2", "-Wl,--gc-sections"]
    flags += ["-shared", f"-Wl,-soname,{name}", "-Wl,-z,nodelete"] if shared else []
    return zig.link(name, ["cc", *flags, *inputs], where=f"the {target.name} target")


def link_for_qemu(name: str, inputs: Sequence[Path]) -> Path:
    """A static executable for qemu-hexagon."""
    command: list[str | Path] = ["ld.lld", "-static", "--gc-sections", "--error-limit=0", *inputs]
    try:
        program = zig.link(name, command, where="the DSP")
    except zig.UndefinedSymbolsError as error:
        if lacking := [symbol for symbol in error.names if symbol not in MATHS_FUNCTIONS]:
            raise zig.UndefinedSymbolsError(lacking, "the DSP") from None
        program = zig.link(name, [*command, *hexagon_maths()], where="the DSP")
    return _marked_as_v66(program)


def _marked_as_v66(program: Path) -> Path:
    """QEMU 7.2 runs v68 integer code, but refuses a file that says so."""
    with program.open("rb") as file:
        (version,) = struct.unpack_from("<I", file.read(64), _ELF_FLAGS_OFFSET)
    if version <= 0x66:
        return program

    def make(folder: Path) -> None:
        image = bytearray(program.read_bytes())
        struct.pack_into("<I", image, _ELF_FLAGS_OFFSET, 0x66)
        (folder / program.name).write_bytes(image)
        (folder / program.name).chmod(0o755)

    return cache.cached("link", (program, "v66"), make) / program.name
