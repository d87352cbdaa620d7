"""Links the shared objects that a real cDSP loads."""

import shutil
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hexrig_toolchain import cache, tools, zig
from hexrig_toolchain.errors import BuildError, UsageError
from hexrig_toolchain.fingerprints import fingerprint
from hexrig_toolchain.linking import programs
from hexrig_toolchain.linking.arithmetic import skel_arithmetic
from hexrig_toolchain.pipelines import FUNCTION, Pipeline, halide_runtime
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import DEFAULT_HVX, Target

JOB_SKEL = "libhexrig_skel.so"
# Halide's offloaded code names this file as its dependency.
OFFLOAD_SKEL = "libhalide_hexagon_remote_skel.so"
DSP = Target.parse("hexagon")

# What the open skels of Halide, TVM, llama.cpp and Qualcomm import, and so what every firmware is taken to have.
FIRMWARE_FUNCTIONS = frozenset(
    """HAP_debug HAP_mem_set_grow_size HAP_perf_get_pcycles HAP_perf_get_time_us HAP_power_get HAP_power_set
    HAP_release_VTCM HAP_request_VTCM __wrap_free __wrap_malloc __wrap_memalign abort atoi dlclose dlerror dlopenbuf
    dlsym fopen getenv memcpy memset strcmp strlen
    qurt_cond_destroy qurt_cond_init qurt_cond_signal qurt_cond_wait qurt_hvx_get_units
    qurt_hvx_lock qurt_hvx_unlock qurt_mutex_destroy qurt_mutex_init qurt_mutex_lock qurt_mutex_unlock qurt_pmu_enable
    qurt_pmu_get qurt_pmu_set qurt_sleep qurt_thread_create qurt_thread_get_id qurt_thread_get_priority
    qurt_thread_join qurt_thread_set_priority""".split()  # noqa: SIM905
)

# What every skel holds.
COMMON = tuple(f"skel/{name}.c" for name in ("entry", "counters", "memory", "power", "threads"))
_WRAPPED = ("malloc", "free", "memalign", "qurt_thread_create", "HAP_request_VTCM", "HAP_release_VTCM")
_FLAGS = ("-shared", "-Bsymbolic", "--gc-sections", *(f"--wrap={name}" for name in _WRAPPED))
_ON_PAGES = """--hash-style=sysv -z max-page-size=4096 -z common-page-size=4096 -z separate-loadable-segments
    -z norelro -z now --build-id=none"""
_DT_HEXAGON_VER, _ABI_VERSION = 0x70000001, 3


@dataclass(frozen=True)
class Variant:
    """One way to lay a skel out. No real loader is known to need any of them, or to take the standard one."""

    about: str
    # Two segments on 4 KiB pages, as the SDK's linker lays them out. lld's default is four, three of them unaligned.
    flags: str = f"{_ON_PAGES} --no-rosegment"
    script: str | None = None
    needs: tuple[str, ...] = ()
    has_version_tag: bool = True
    names_the_core: bool = False


_SDK_LIBRARIES = ("libc.so", "libgcc.so")
VARIANTS = {
    "standard": Variant("two segments, as the SDK lays them out"),
    "libraries": Variant("it also names libc.so and libgcc.so, as the SDK's skels do", needs=_SDK_LIBRARIES),
    "core": Variant("those libraries, and marked for the device's own core", needs=_SDK_LIBRARIES, names_the_core=True),
    "untagged": Variant("without the tag DT_HEXAGON_VER", has_version_tag=False),
    "segments": Variant("three segments, with the constants apart from the code", flags=_ON_PAGES),
    "pages": Variant("each section on a page of its own, as tinygrad links", script="paged.ld"),
}


@dataclass(frozen=True)
class Hooks:
    """How the device file has a skel linked: by the user's own commands, where there are any, and in which variant."""

    linker: Sequence[str] = ()  # takes the options of hexagon-link
    sign: Sequence[str] = ()  # gets the unsigned file, and the signed one to write
    variant: str = "standard"
    core: int = DEFAULT_HVX


def job_support(target: Target) -> list[Path]:
    """All that the runner's skel holds besides the pipeline."""
    return pipeline_support((*programs.RUNNER, programs.VTCM_POISON, "ports/dsp.c"), target)


def pipeline_support(own: Sequence[str | Path], target: Target) -> list[Path]:
    """The objects of a skel's `own` C files, and what every skel with a pipeline in it needs."""
    sources = (*own, *COMMON, "skel/pool.c")
    # A pipeline that is built for no OS, as a profiled one is, still runs on QuRT's threads.
    runtime_target = replace(target, os="qurt")
    arithmetic, runtime, objects = gather(
        [
            lambda: [skel_arithmetic()],
            lambda: [halide_runtime(runtime_target)],
            lambda: zig.compile_all(sources, target),
        ]
    )
    return [*objects, *runtime, *arithmetic]


def job_skel(
    pipeline: Pipeline, support: Sequence[Path], hooks: Hooks, timed_parts: Sequence[str] = (), name: str = JOB_SKEL
) -> Path:
    """The skel that holds a pipeline and its support, and a timer around each of `timed_parts`."""
    inputs: list[str | Path] = [f"--version-script={tools.C_FOLDER / 'skel' / 'entry_only.map'}"]
    if timed_parts:
        listed = " ".join(f"PART({part})" for part in timed_parts)
        inputs += [f"--wrap={function}_argv" for function in (FUNCTION, *timed_parts)]
        inputs.append(zig.compile_c("skel/layers.c", DSP, [f"-DPARTS={listed}"]))
    return link_skel(name, [*inputs, *pipeline.objects, *support], hooks)


def offload_skel(hooks: Hooks) -> Path:
    """Build the skel that runs offloaded stages on the DSP.

    It also exports the arithmetic, so that offloaded code does not depend on what one firmware has.
    """
    sources = (*COMMON, "skel/imports.c", "skel/offload.c", "skel/offload_trace.c", "trace/trace.c")
    objects = zig.compile_all(sources, DSP, ["-fvisibility=hidden"])
    return link_skel(OFFLOAD_SKEL, [*objects, skel_arithmetic()], hooks)


def link_skel(name: str, inputs: Sequence[str | Path], hooks: Hooks) -> Path:
    """Link, check and perhaps sign a shared object for the DSP."""
    variant = VARIANTS[hooks.variant]
    arguments = [*_FLAGS, f"-soname={name}", *inputs, *map(_empty_library, variant.needs)]
    script = tools.C_FOLDER / "skel" / variant.script if variant.script else None
    arguments += ["-T", script] if script else []
    core = hooks.core if variant.names_the_core else None

    def make(folder: Path) -> None:
        if hooks.linker:
            _run_hook("linker", [*hooks.linker, *arguments, "-o", folder / name], folder / name)
        elif (done := zig.zig("ld.lld", *variant.flags.split(), *arguments, "-o", folder / name)).status:
            raise BuildError(f"Linking for the DSP failed:\n{done.output}")
        _check_and_mark(folder / name, variant, core)
        if hooks.sign:
            unsigned = (folder / name).rename(folder / "unsigned.so")
            _run_hook("sign", [*hooks.sign, unsigned, folder / name], folder / name)

    # A hook's program, and each file among its arguments, may change under the same name.
    words = [(word, fingerprint(shutil.which(word) or word)) for word in (*hooks.linker, "", *hooks.sign)]
    key = (arguments, variant, script and fingerprint(script), core, words, tools.zig_key())
    return cache.cached("skel", key, make) / name


def _empty_library(name: str) -> Path:
    """Linking against it only adds its name to those that a skel needs."""
    code = zig.compile_c("system/empty.c", DSP, ["-fvisibility=hidden"])
    return zig.link(name, ["ld.lld", "-shared", "-soname", name, code], where="the DSP")


def _run_hook(setting: str, command: Sequence[str | Path], output: Path) -> None:
    try:
        done = tools.run_compiler(command)
    except OSError as error:
        raise UsageError(f"The device's '{setting}' command, {command[0]}, cannot start: {error.strerror}.") from None
    if done.status or not output.is_file():
        outcome = f"ended with status {done.status}" if done.status else f"did not write {output.name}"
        raise BuildError(f"The device's '{setting}' command, {command[0]}, {outcome}.\n{done.output}".strip())


def _check_and_mark(path: Path, variant: Variant, core: int | None) -> None:
    """Name a missing function now, since a DSP says only that it cannot load the file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    with path.open("r+b") as file:
        try:
            (dynamic,) = (part for part in ELFFile(file).iter_segments() if isinstance(part, DynamicSegment))
        except (ELFError, ValueError):
            raise BuildError(f"The linker wrote something other than a shared object as {path.name}.") from None
        undefined = [symbol for symbol in dynamic.iter_symbols() if symbol["st_shndx"] == "SHN_UNDEF"]
        required = {symbol.name for symbol in undefined if symbol["st_info"]["bind"] == "STB_GLOBAL"}
        if lacking := required - FIRMWARE_FUNCTIONS:
            raise zig.UndefinedSymbolsError(sorted(lacking), "the DSP")
        # Qualcomm's linker and Halide's both write this tag. It takes the place of one that only repeats `-z now`.
        tags = [tag["d_tag"] for tag in dynamic.iter_tags()]
        if variant.has_version_tag and "DT_FLAGS_1" in tags and _DT_HEXAGON_VER not in tags:
            file.seek(dynamic["p_offset"] + 8 * tags.index("DT_FLAGS_1"))
            file.write(struct.pack("<II", _DT_HEXAGON_VER, _ABI_VERSION))
        if core:
            file.seek(programs.ELF_FLAGS_OFFSET)
            file.write(struct.pack("<I", int(str(core), 16)))
