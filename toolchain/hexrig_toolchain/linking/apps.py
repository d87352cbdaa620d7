"""Links what an app ships to run a whole pipeline on the DSP: a library for the CPU, and a skel."""

from collections.abc import Sequence
from pathlib import Path

from hexrig_toolchain import zig
from hexrig_toolchain.linking import fastrpc, programs, skels
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.targets import Target

_LIBRARY = tuple(f"app/{name}.c" for name in ("buffers", "errors", "library", "process", "sharing"))
_HIDDEN = "-fvisibility=hidden"


def skel_name(name: str) -> str:
    """The file that holds the DSP's half of the export `name`."""
    return f"lib{name}_skel.so"


def app_skel(name: str, pipeline: Pipeline, constants: Path, hooks: skels.Hooks) -> Path:
    """The skel with the pipeline's objects. `constants` is C that defines what c/app/skel.h declares."""
    support = skels.pipeline_support(["app/skel.c", constants], pipeline.target)
    return skels.job_skel(pipeline, support, hooks, name=skel_name(name))


def app_library(name: str, functions: Path, cpu: Target) -> Path:
    """The CPU's library. `functions` is C that defines its public functions and `hexrig_export`."""
    objects = zig.compile_all((functions, *_LIBRARY, *fastrpc.SESSION), cpu, [_HIDDEN, "-DSESSION_STACK_BYTES=-1"])
    return programs.link_for_cpu(f"lib{name}.so", objects, cpu, shared=True)


def calling_runner(name: str, linked: Sequence[Path], passed: Sequence[int], cpu: Target) -> Path:
    """The runner as a program that calls a `linked` library, with the arguments that are `passed`."""
    macros = {"CALL": f"{name}_argv", "LAST_ERROR": f"{name}_last_error", "METADATA": f"{name}_metadata"}
    macros["PASSED"] = ",".join(f"arguments[{index}]" for index in passed)
    caller = zig.compile_c("app/checked.c", cpu, [f"-D{macro}={value}" for macro, value in macros.items()])
    return programs.link_for_cpu("runner", [caller, *programs.support(cpu), *linked], cpu)
