"""Links a pipeline with the runner and a port, for QEMU's Hexagon and for Linux."""

import struct
from collections.abc import Sequence
from pathlib import Path

from hexrig_toolchain import cache, zig
from hexrig_toolchain.linking import android
from hexrig_toolchain.linking.arithmetic import dsp_arithmetic
from hexrig_toolchain.pipelines import Pipeline, halide_runtime
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

_TRIALS = ("runner/forks.c", "runner/report.c", "runner/scratch.c", "runner/tasks.c", "runner/watch.c")
# What runs beside the pipeline, and what runs beside the files. One program usually holds both.
RUNNER = (
    *_TRIALS,
    "runner/runner.c",
    "runner/describe.c",
    "runner/guards.c",
    "runner/heap.c",
    "runner/messages.c",
    "runner/takeover.c",
)
MAIN = ("runner/main.c", "system/linux.c")
QEMU_SYSTEM = ("qemu/start.S", "qemu/libc.c", "qemu/qurt.c", "qemu/counters.c", "qemu/poisoned_calls.S")
# What the simulated firmware needs for trials of offloaded code.
BOARD_TRIALS = (*_TRIALS, "qemu/board_trial.c")
# For a skel, whose VTCM comes from the firmware.
VTCM_POISON = "runner/vtcm.c"

ELF_FLAGS_OFFSET = 36


def support(target: Target) -> list[Path]:
    """All that is linked besides the pipeline. Asking early lets it build at the same time."""
    port = (*QEMU_SYSTEM, "ports/qemu.c") if target.arch == "hexagon" else ("ports/cpu.c",)
    libraries, runtime, objects = gather(
        [
            lambda: _libraries(target),
            lambda: [halide_runtime(target)],
            lambda: zig.compile_all((*RUNNER, *MAIN, *port), target),
        ]
    )
    return [*objects, *runtime, *libraries]


def _libraries(target: Target) -> list[Path]:
    if target.arch == "hexagon":
        return [dsp_arithmetic()]
    if target.os != "android":
        with progress(f"Building the C library's stubs for {target.name}, once"):
            zig.libraries(*zig.target_flags(target))
    return []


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
    # The debugging information of zig's own code names the folder where it was built.
    flags += ["-shared", f"-Wl,-soname,{name}", "-Wl,-z,nodelete", "-Wl,--strip-debug"] if shared else []
    return zig.link(name, ["cc", *flags, *inputs], where=f"the {target.name} target")


def link_for_qemu(name: str, inputs: Sequence[Path]) -> Path:
    """A static executable for qemu-hexagon."""
    command: list[str | Path] = ["ld.lld", "-static", "--gc-sections", "--error-limit=0", *inputs]
    return _marked_as_v66(zig.link(name, command, where="the DSP"))


def _marked_as_v66(program: Path) -> Path:
    """QEMU 7.2 runs v68 integer code, but refuses a file that says so."""
    with program.open("rb") as file:
        (version,) = struct.unpack_from("<I", file.read(64), ELF_FLAGS_OFFSET)
    if version <= 0x66:
        return program

    def make(folder: Path) -> None:
        image = bytearray(program.read_bytes())
        struct.pack_into("<I", image, ELF_FLAGS_OFFSET, 0x66)
        (folder / program.name).write_bytes(image)
        (folder / program.name).chmod(0o755)

    return cache.cached("link", (program, "v66"), make) / program.name
