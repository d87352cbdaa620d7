"""Other builds of a pipeline, in which the runner sees races that it cannot see in the usual one."""

import struct
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hexrig.devices.runner import Runner
from hexrig_toolchain import tools
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.machine_code.packets import DUPLEX, LAST

_FOLDER = tools.C_FOLDER / "runner"
# One sanitizer reports accesses of any width, and the other atomics. Neither needs its library with these options.
_SANITIZER_OPTIONS = """asan-instrumentation-with-call-threshold=0 asan-stack=0 asan-globals=0 asan-opt=0
    asan-kernel-mem-intrinsic-prefix=1 tsan-instrument-memory-accesses=0 tsan-instrument-func-entry-exit=0
    tsan-instrument-memintrinsics=0"""
_FOLLOWED = [
    *("-Xclang", "-fsanitize=thread,kernel-address", "-include", str(_FOLDER / "watched_calls.h")),
    *(word for option in _SANITIZER_OPTIONS.split() for word in ("-mllvm", f"-{option}")),
]
_OPCODE_BITS, _LOCKED_STORE = 0xFFA020FC, 0xA0A00000


def users_c_objects(runner: Runner) -> list[Path]:
    """The objects of the user's own C and assembly."""
    compiled = zip(runner.sources.c_files, runner.pipeline.objects[1 + len(runner.sources.parts) :], strict=False)
    return [code for source, code in compiled if _is_users(source)]


def _is_users(source: Path) -> bool:
    """Whether a file is neither hexrig's own, nor the copy of its driver that a network gets."""
    return tools.C_FOLDER not in source.parents and not source.match("entries/network-*/driver.c")


def closer_runner(runner: Runner, updated: Collection[str], *, variables: bool, every_store: bool) -> Runner:
    """A build in which every word is watched, and so is each load and store of the Funcs in `updated`.

    With `variables`, so are the accesses of the user's C to its own variables, and with `every_store` its other stores.
    """
    sources = replace(runner.sources, c_files=[*runner.sources.c_files, _FOLDER / "records.c"], also_emit=())
    if variables or every_store:
        flags = [*_FOLLOWED, *["-DHEXRIG_EVERY_STORE"] * every_store]
        sources = replace(sources, c_files=[*sources.c_files, _FOLDER / "c_accesses.c"], c_flags=flags)
    if updated:
        plan = ["ramps", *(f"{verb} {func}" for func in sorted(updated) for verb in ("stores", "loads"))]

        def traced(generator: Generator) -> Generator:
            return generator.with_plan([*generator.plan, *plan])

        tracing = replace(sources.changed(traced), c_files=[*sources.c_files, _FOLDER / "updated_cells.c"])
        # Halide cannot compile the tracing of every schedule. Watching every word is then the most that can be done.
        with suppress(BuildError):
            return Runner(tracing, runner.target, runner.device)
    return Runner(sources, runner.target, runner.device)


def has_atomics_in_assembly(followed: Runner) -> bool:
    """Whether the user's code has a locked store of Hexagon's even where its atomics have become calls."""
    from elftools.elf.elffile import ELFFile

    for path in users_c_objects(followed) if followed.target.arch == "hexagon" else ():
        with path.open("rb") as file:
            code = [part.data() for part in ELFFile(file).iter_sections() if part.name.startswith(".text")]
        words = (word for data in code for (word,) in struct.iter_unpack("<I", data[: len(data) & -4]))
        if any(word & _OPCODE_BITS == _LOCKED_STORE and word & LAST != DUPLEX for word in words):
            return True
    return False
