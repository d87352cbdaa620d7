"""The CPU's side of FastRPC, and the simulated device that stands in for the vendor's library and the firmware."""

from collections.abc import Sequence
from pathlib import Path

from hexrig_toolchain import zig
from hexrig_toolchain.linking import programs, skels
from hexrig_toolchain.linking.arithmetic import dsp_arithmetic
from hexrig_toolchain.pipelines import halide_runtime
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target

HOST_LIBRARY = "libhalide_hexagon_host.so"
VENDOR_LIBRARY = "libcdsprpc.so"

SESSION = ("fastrpc/session.c", "fastrpc/explain.c")
_OFFLOAD = ("offload/calls.c", "offload/dsp.c", "offload/log.c", "offload/memory.c", "offload/modules.c")
_DRIVER = ("board/driver.c", "board/emulator.c", "board/registered.c", "board/window.c")
_FIRMWARE = tuple(
    f"board/{name}.c"
    for name in ("firmware", "clocks", "exports", "loader", "memory", "pmu", "power", "rewriting", "threads")
)


def launcher(cpu: Target) -> Path:
    """Build the CPU program that opens a pipeline's skel and has the DSP do the job."""
    sources = (*programs.MAIN, "runner/report.c", "fastrpc/launcher.c", "fastrpc/powered.c", *SESSION)
    return programs.link_for_cpu("launcher", zig.compile_all(sources, cpu), cpu)


def probe(cpu: Target) -> Path:
    """Build the CPU program that asks a device what its DSP can do."""
    return programs.link_for_cpu("probe", zig.compile_all(("fastrpc/probe.c", *SESSION), cpu), cpu)


def host_library(cpu: Target) -> Path:
    """Build hexrig's libhalide_hexagon_host.so, through which Halide sends offloaded stages to the DSP."""
    return _library(HOST_LIBRARY, (*_OFFLOAD, *SESSION), cpu, "-DSESSION_API=EXPORTED")


def offload_support(target: Target) -> list[Path]:
    """All that the runner of an offload pipeline holds besides the pipeline."""
    sources = (*programs.RUNNER, *programs.MAIN, "runner/shared_scratch.c", "ports/offload.c", "fastrpc/powered.c")
    objects, runtime, library = gather(
        [lambda: zig.compile_all(sources, target), lambda: [halide_runtime(target)], lambda: [host_library(target)]]
    )
    return [*objects, *runtime, *library]


def simulated_library(cpu: Target) -> Path:
    """Build the stand-in for the vendor's FastRPC library, which runs skels under QEMU."""
    return _library(VENDOR_LIBRARY, _DRIVER, cpu)


def simulated_firmware() -> Path:
    """Build the program that stands in for the DSP's firmware under QEMU."""
    objects = zig.compile_all((*_FIRMWARE, *programs.QEMU_SYSTEM, *programs.BOARD_TRIALS, "system/linux.c"), skels.DSP)
    return zig.link("firmware", ["ld.lld", "-static", "--gc-sections", *objects, dsp_arithmetic()], where="the DSP")


def _library(name: str, sources: Sequence[str], cpu: Target, *flags: str) -> Path:
    objects = zig.compile_all(sources, cpu, ["-fvisibility=hidden", *flags])
    return programs.link_for_cpu(name, objects, cpu, shared=True)
