"""A generator file and a target give an object file."""

import json
import math
import os
import re
import signal
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache as memoize
from functools import partial
from pathlib import Path
from typing import Any

from hexrig_toolchain import cache, cpp_generators, tools, trace_plans
from hexrig_toolchain.errors import BuildError, HexrigError, UsageError, suggest
from hexrig_toolchain.fingerprints import digest, file_digest, is_installed
from hexrig_toolchain.processes import Completed
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

SUFFIXES = (".py", *cpp_generators.SUFFIXES)
_HVX_FLAGS = (
    # The pass that realigns vector accesses gives different code from one build to the next.
    "-hvc-va=false",
    # Under QEMU 7.2 a load sometimes misses the store that it follows in a :mem_noshuf packet.
    "-slot1-store-slot0-load=false",
)
# Two of LLVM's passes lead to an abort on some valid HVX loops. Without them the code is only slower.
_NO_PIPELINER, _NO_BIT_SIMPLIFIER = "-enable-pipeliner=false", "-hexagon-bit=false"
_WAYS_ROUND_AN_ABORT = ((), (_NO_PIPELINER,), (_NO_BIT_SIMPLIFIER,), (_NO_PIPELINER, _NO_BIT_SIMPLIFIER))
_CHILD_MARK = "HEXRIG_IN_GENERATOR"
_NO_FLOATS = re.compile(r"Unsupported HVX type.*float|Unhandled HVX multiply.*float", re.DOTALL)
_NO_SUCH_PARAMETER = re.compile(r"has no GeneratorParam(?:\(s\))? named: (.+)")
_NEEDS_HVX = re.compile(r"requires <?Hexagon>? but no compatible target")


@dataclass(frozen=True)
class Generator:
    path: Path  # absolute
    name: str | None = None  # needed where the file holds several
    params: Mapping[str, str] = field(default_factory=dict)
    timeout: float = tools.DEFAULT_TIMEOUT_SECONDS

    @property
    def is_python(self) -> bool:
        return self.path.suffix.lower() == ".py"


@dataclass(frozen=True)
class Description:
    name: str
    parameters: Mapping[str, Any]  # with their defaults, which are None for C++
    dependencies: Path  # the JSON list of the files that loading it read


def describe(generator: Generator, candidates: Collection[str] = ()) -> Description:
    """Its name and its parameters. For C++, those are the parameters among `candidates`."""
    if generator.is_python:
        bare = Generator(generator.path, generator.name, {}, generator.timeout)
        folder = _run_python(bare, None, [], cpu_only=False)
        reply = json.loads((folder / "reply.json").read_text())
        return Description(reply["name"], reply["parameters"], folder / "dependencies.json")
    program = cpp_generators.program(generator.path, cpu_only=False, timeout=generator.timeout)
    name = cpp_generators.choose(program, generator.path, generator.name)
    parameters = dict.fromkeys(cpp_generators.parameters_among(program, name, candidates))
    return Description(name, parameters, program.with_name("dependencies.json"))


def generate(generator: Generator, target: Target, function: str, emit: Sequence[str] = ("object",)) -> Path:
    """The cache folder that holds Halide's outputs, named after `function`."""
    arguments = ["-f", function, "-n", function, "-e", ",".join(emit), f"target={target}"]
    if scheduler := generator.params.get("autoscheduler"):
        arguments += ["-p", str(_autoscheduler(scheduler))]
    if generator.is_python:
        return _run_python(generator, target, arguments, cpu_only=target.hvx is None)
    try:
        return _run_cpp(generator, target, arguments, cpu_only=False)
    except BuildError as error:
        if not _NEEDS_HVX.search(str(error)):
            raise
        return _run_cpp(generator, target, arguments, cpu_only=True)


def _autoscheduler(name: str) -> Path:
    plugins = tools.halide_library_folder().glob("libautoschedule_*.so")
    known = {path.stem.partition("_")[2].capitalize(): path for path in plugins}
    if name not in known:
        raise UsageError(f"Halide has no autoscheduler '{name}'. {suggest(name, known)}")
    return known[name]


def source_hash(folder: Path, generator: Generator) -> str:
    """Names the generator's text and that of the user's files that it read, wherever they are kept."""
    paths = {str(generator.path), *json.loads((folder / "dependencies.json").read_text())}
    package = str(generator.path.parent)
    own = [path for path in paths if path.startswith(package) or not is_installed(path)]
    return digest(sorted(file_digest(path) for path in own if os.path.isfile(path) and not _is_harness(path)))


def _is_harness(path: str) -> bool:
    return path.startswith((f"{tools.package_folder('hexrig')}/", f"{Path(__file__).parent}/"))


@memoize
def _processor() -> str:
    text = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    return digest(re.findall(r"^(?:flags|Features|model name).*", text, re.MULTILINE)[:2])


def _llvm_flags(target: Target | None) -> list[str]:
    """The user's flags come last, and win."""
    return [*(_HVX_FLAGS if target and target.hvx else []), *os.environ.get("HL_LLVM_ARGS", "").split()]


def halide_key(target: Target | None) -> object:
    """Everything besides its sources and arguments that decides what Halide generates."""
    settings = {name: value for name, value in os.environ.items() if name.startswith("HL_")}
    return tools.halide_key(), settings, _llvm_flags(target), _processor() if target and target.native else None


def _run_python(generator: Generator, target: Target | None, arguments: list[str], *, cpu_only: bool) -> Path:
    if _CHILD_MARK in os.environ:
        raise UsageError(
            f'{generator.path.name} starts a build when it is imported. Put that under `if __name__ == "__main__":`.'
        )
    request = {
        "path": str(generator.path),
        "name": generator.name,
        "params": dict(generator.params),
        "cpu_only": cpu_only,
    }

    def make(folder: Path) -> list[str]:
        placed = [*arguments, "-o", str(folder)] if arguments else []
        deadline = math.ceil(generator.timeout) + 5
        (folder / "request.json").write_text(json.dumps({**request, "arguments": placed, "deadline": deadline}))
        command = [sys.executable, "-P", "-m", "hexrig_toolchain.python_child", str(folder)]
        # NumPy's threads take longer to start than a small build.
        done = _run_halide(command, generator, target, {_CHILD_MARK: "1", "OPENBLAS_NUM_THREADS": "1"})
        if not (folder / "reply.json").exists():
            raise _failure(generator, target, done)
        reply = json.loads((folder / "reply.json").read_text())
        if "usage" in reply:
            raise UsageError(reply["usage"])
        dependencies: list[str] = reply.pop("dependencies")
        (folder / "reply.json").write_text(json.dumps(reply))
        return [str(generator.path), *dependencies]

    key = (request, arguments, halide_key(target), sys.executable, os.environ.get("PYTHONPATH"))
    return cache.cached_with_dependencies("pipeline", key, make)


def _run_cpp(generator: Generator, target: Target, arguments: list[str], *, cpu_only: bool) -> Path:
    traced = trace_plans.PARAMETER in generator.params
    for key, value in generator.params.items():
        if not value or "=" in value:
            raise UsageError(f"Halide cannot give a C++ generator's '{key}' a value that is empty or holds '='.")
    program = cpp_generators.program(generator.path, cpu_only=cpu_only, timeout=generator.timeout, traced=traced)
    name = cpp_generators.choose(program, generator.path, generator.name)
    command = [str(program), "-g", name, *arguments, *(f"{key}={value}" for key, value in generator.params.items())]

    def make(folder: Path) -> None:
        _run_halide([*command, "-o", str(folder)], generator, target, {})
        (folder / "dependencies.json").write_bytes(program.with_name("dependencies.json").read_bytes())

    return cache.cached("pipeline", (command, halide_key(target)), make)


def _run_halide(command: list[str], generator: Generator, target: Target | None, settings: dict[str, str]) -> Completed:
    run = partial(tools.run_compiler, command, timeout=generator.timeout, cwd=generator.path.parent)
    with progress(f"Building {generator.name or generator.path.name}" + (f" for {target.name}" if target else "")):
        for fewer_passes in _WAYS_ROUND_AN_ABORT:
            done = run(environment=settings | {"HL_LLVM_ARGS": " ".join([*_llvm_flags(target), *fewer_passes])})
            if not done.status or "Couldn't find the register class" not in done.output:
                break
    if done.status:
        raise _failure(generator, target, done)
    return done


def check_features(target: Target, done: Completed) -> None:
    """Only Halide knows its features, and it lists them when it meets one that is none."""
    if listed := re.search(r"Did not understand Halide target.*Features are:(.*?)\.", done.output, re.DOTALL):
        known = re.findall(r"\w+", listed[1])
        for feature in sorted(target.features.difference(known, re.findall(r"tune_\w+", done.output))):
            raise UsageError(f"Halide has no target feature '{feature}'. {suggest(feature, known)}")


def _without_our_frames(output: str) -> str:
    """An error that came through Halide's C++ lists every Python frame in its message."""
    ours = (f"  {Path(__file__).parent}/", f"  {tools.package_folder('halide')}/", "  <frozen")
    kept = "\n".join(line for line in output.splitlines() if not line.startswith(ours))
    return kept.strip().removesuffix("At:").strip()


def _failure(generator: Generator, target: Target | None, done: Completed) -> HexrigError:
    subject = f"{generator.path.name}{f' for {target.name}' if target else ''}"
    if done.timed_out:
        return BuildError(f"Building {subject} did not end within {generator.timeout:g} s. --timeout allows longer.")
    if target:
        check_features(target, done)
    if unknown := _NO_SUCH_PARAMETER.search(done.output):
        return UsageError(f"{generator.path.name} has no generator parameter {unknown[1].strip('[]')}.")
    said = _without_our_frames(done.output).replace("Unhandled exception: ", "")
    said = said if len(said) < 4000 else f"{said[:2000]}\n...\n{said[-2000:]}"
    if target and target.hvx and target.hvx < 68 and _NO_FLOATS.search(done.output):
        return BuildError(
            f"Building {subject} failed: HVX has no floats before v68, and this is v{target.hvx}. Use fixed point, "
            f"or leave the float Funcs unvectorised, or use `-t hexagon-hvx_v68` on a device that has it.\n{said}"
        )
    how = f"the compiler died of {signal.Signals(done.status - 128).name}" if 128 < done.status < 160 else "failed"
    return BuildError(f"Building {subject}{' ' if how == 'failed' else ': '}{how}:\n{said}".strip())
