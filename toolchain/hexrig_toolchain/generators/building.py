"""A generator and a target give an object file.

Nothing can tell which files and variables a generator reads. So it is run every time, which is quick, and the slow
step, compiling, is cached under the pipeline that it made.
"""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache as memoize
from functools import partial
from pathlib import Path

from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.fingerprints import digest, file_digest, fingerprint
from hexrig_toolchain.generators import aborts, cpp, mending, messages, plans, python
from hexrig_toolchain.generators.generator import Description, Generated, Generator, Identity
from hexrig_toolchain.processes import Completed
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target
from hexrig_toolchain.zig import HVX_LLVM_OPTIONS

_UNKNOWN = "unknown-"
_CHANGES = (
    "The generator makes another pipeline each time it runs, as it would with random constants that have no seed. So "
    "no other build of it, such as the one that checks it, computes the same. Give its random numbers a seed."
)


class _PipelineChangedError(Exception):
    """The generator made another pipeline on its second run."""


def describe(generator: Generator, candidates: Collection[str] = ()) -> Description:
    """Find a generator's name and its parameters. For C++, those are the parameters among `candidates`."""
    return python.describe(generator) if generator.is_python else cpp.describe(generator, candidates)


def identify(generator: Generator, target: Target) -> Identity:
    """Run the generator as far as its pipeline, and compile nothing."""
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        stopping = replace(generator, plan=(*generator.plan, "stop"))
        _run(stopping, target, "pipeline", ["object"], Path(scratch), generator.params)
        return _take_identity(Path(scratch))


def serialise(generator: Generator, target: Target) -> tuple[bytes, bytes]:
    """Run the generator as far as its pipeline. Return that as Halide serialises it, and its arguments."""
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        folder = Path(scratch)
        _run(
            replace(generator, plan=(*generator.plan, "stop")), target, "pipeline", ["object"], folder, generator.params
        )
        if not (folder / plans.PIPELINE).exists():
            raise UsageError(
                f"Halide cannot serialise the pipeline of {generator.path.name}, so hexrig cannot read it."
            )
        return (folder / plans.PIPELINE).read_bytes(), (folder / plans.ARGUMENTS).read_bytes()


def generate(generator: Generator, target: Target, function: str, emit: Sequence[str] = ("object",)) -> Generated:
    """Compile the generator's pipeline, unless the cache has it. Halide's outputs are named after `function`."""
    target = target.with_features("no_bounds_query") if generator.trusted else target
    identity = identify(generator, target)
    if identity.autoscheduler and tuple(generator.plan) == ("plain",) and not generator.is_autoscheduled:
        # An alias names an autoscheduler, so its own schedule may store nothing.
        generator = generator.with_plan(["plain", "root *"])
        identity = identify(generator, target)

    def make(expected: str | None, folder: Path) -> None:
        notes = _run(generator, target, function, emit, folder, identity.autoscheduler)
        made = _take_identity(folder).pipeline
        if expected not in (made, None):
            raise _PipelineChangedError
        if made != identity.pipeline and not made.startswith(_UNKNOWN):
            notes.append(_CHANGES)
        (folder / "notes").write_text(json.dumps(notes))

    # An autoscheduler changes the pipeline afterwards, and may be given a file of weights.
    scheduling = {
        name: (value, fingerprint(generator.path.parent / value)) for name, value in identity.autoscheduler.items()
    }
    compiler = (halide_key(target), mending.key(generator), generator.llvm_options)
    key = (identity.pipeline, scheduling, function, emit, str(target), compiler)
    try:
        folder = cache.cached("pipeline", key, partial(make, identity.pipeline))
    except _PipelineChangedError:
        folder = cache.cached("pipeline", uuid.uuid4(), partial(make, None))
    return Generated(folder, identity, json.loads((folder / "notes").read_text()))


def halide_key(target: Target | None) -> object:
    """Everything besides the pipeline and the target that decides what Halide generates."""
    settings = {name: value for name, value in os.environ.items() if name.startswith("HL_")}
    return tools.halide_key(), settings, _llvm_flags(target), _processor() if target and target.native else None


def _take_identity(folder: Path) -> Identity:
    serialised = folder / plans.PIPELINE, folder / plans.ARGUMENTS
    # Halide cannot serialise every pipeline, and such a one is never taken for another.
    pipeline = digest(*map(file_digest, serialised)) if serialised[0].exists() else f"{_UNKNOWN}{uuid.uuid4().hex}"
    if "-" in (zeros := (folder / plans.ZEROS).read_text()):
        pipeline += digest(zeros)
    for path in serialised:
        path.unlink(missing_ok=True)
    settings = (line.partition("=") for line in (folder / plans.AUTOSCHEDULER).read_text().splitlines())
    autoscheduler = {name: value for name, _, value in settings}
    return Identity(pipeline, json.loads((folder / plans.SOURCES).read_text()), autoscheduler)


def _run(
    generator: Generator,
    target: Target,
    function: str,
    emit: Sequence[str],
    folder: Path,
    scheduling: Mapping[str, str],
) -> list[str]:
    """Run the generator with the autoscheduler that `scheduling` names, if any, and return the notes on its build."""
    arguments = ["-f", function, "-n", function, "-e", ",".join(emit), "-o", str(folder), f"target={target}"]
    if "autoscheduler" in scheduling:
        arguments += ["-p", str(_autoscheduler(scheduling["autoscheduler"]))]
    (folder / plans.PLAN).write_text("\n".join([*generator.plan, *([] if target.hvx else ["cpu"])]))
    run = python.run if generator.is_python else cpp.run
    environment, notes = {}, []
    if mending.is_wanted(generator) and cpp.compiler():
        environment[mending.LIBRARY] = str(mending.library())
        environment["HEXRIG_TRACE_RAMPS"] = "1" if "ramps" in generator.plan else ""
        environment["HEXRIG_TRUSTED"] = "1" if generator.trusted and target.kind == "hexagon" else ""
        if target.kind == "offload":
            environment["HEXRIG_DSP_RUNTIMES"] = str(cache.state_folder("dsp-runtimes", halide_key(target)))
    elif mending.is_wanted(generator) and target.hvx:
        notes.append(mending.NO_COMPILER)
    if aborts.NO_PIPELINER in generator.llvm_options:
        notes.append(
            f"The values were wrong with LLVM's software pipeliner, so hexrig built it with {aborts.NO_PIPELINER}."
        )

    def attempt(options: Sequence[str], unvectorised: Sequence[str]) -> Completed:
        flags = " ".join([*_llvm_flags(target), *generator.llvm_options, *options])
        settings = {**environment, "HL_LLVM_ARGS": flags, "HEXRIG_UNVECTORISED": " ".join(unvectorised)}
        return run(generator, arguments, folder, settings)

    with progress(f"Building {generator.name or generator.path.name} for {target.name}"):
        if "stop" in generator.plan:
            done = attempt((), ())
        else:
            done, ways = aborts.compile_round_aborts(attempt, f"{generator.path.name} for {target.name}", target)
            notes += ways
    if done.status or not (folder / plans.SOURCES).exists():
        raise messages.failure(generator, target, done)
    return [
        *(f"Halide warns: {text}" for text in messages.warnings_in(done.output)),
        *mending.notes(done.output),
        *notes,
    ]


def _autoscheduler(name: str) -> Path:
    plugins = tools.halide_library_folder().glob("libautoschedule_*.so")
    known = {path.stem.partition("_")[2].capitalize(): path for path in plugins}
    if name not in known:
        raise UsageError(f"Halide has no autoscheduler '{name}'. {suggest(name, known)}")
    return known[name]


@memoize
def _processor() -> str:
    text = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    return digest(re.findall(r"^(?:flags|Features|model name).*", text, re.MULTILINE)[:2])


def _llvm_flags(target: Target | None) -> list[str]:
    """The user's flags come last, and win."""
    return [*(HVX_LLVM_OPTIONS if target and target.hvx else []), *os.environ.get("HL_LLVM_ARGS", "").split()]
