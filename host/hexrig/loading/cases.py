"""A workload with its arguments sorted out: what is to be built, and what is to be passed."""

import os
import sys
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hexrig.loading import catalog
from hexrig.loading.arguments import Arguments, as_text, declared_parameters, for_record, looks_like_path, split_for
from hexrig.loading.c_functions import as_generator
from hexrig.loading.projects import ProjectOptions, macros_for_record, read_project
from hexrig.model.results import Value
from hexrig.model.workload import CFunction, GeneratorSource, Part, Workload
from hexrig_toolchain import generators
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.generators import Generator, python_files, variables
from hexrig_toolchain.generators.halide_private import registered_name
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.projects import Project
from hexrig_toolchain.scheduling import SCHEDULE_PREFIX
from hexrig_toolchain.targets import Target
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS

# Halide makes these generator parameters up for each input and output.
_IMPLIED_SUFFIXES = (".type", ".dim", ".size")


@dataclass(frozen=True)
class Case:
    """A workload with its arguments sorted into what is built (`sources`) and what is passed (`bindings`)."""

    name: str
    workload: Workload
    sources: Sources
    bindings: Mapping[str, Any]  # the user's values for scalars and buffers, over those of the workload
    params: dict[str, Value]  # for the result
    parameter_names: frozenset[str]  # for suggestions
    folder: Path
    file: Path | None  # the user's, which holds the workload
    defaults: list[str]  # the names in `params` that were not given


def load_case(
    source: catalog.WorkloadSource,
    arguments: Arguments,
    target: Target,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    options: ProjectOptions | None = None,
) -> Case:
    """Find the workload, call its function if it has one, and sort the arguments into parameters and data."""
    found = catalog.find(source)
    function = None if isinstance(found.workload, Workload) else found.workload
    taken, rest = split_for(function, arguments) if function else ({}, dict(arguments))
    # The user's function may set a global, which another thread must not change before it is captured.
    with python_files.lock if variables.is_users(function) else nullcontext():
        workload = _made(found, taken, target)
        project = _project_of(workload, found.folder) | (added := read_project(options or {}))
        if isinstance(workload.generator, CFunction):
            workload, calling = as_generator(workload, workload.generator, found.folder)
            project |= calling
        assert not isinstance(workload.generator, CFunction)
        main = _generator(Part(workload.generator, workload.params), found, timeout, project)
        if main.is_python and project.generator_sources and not workload.parts:
            raise UsageError(f"{project.generator_sources[0].name} is C++, which a Python generator cannot use.")
        parts = {name: _generator(part, found, timeout, project) for name, part in workload.parts.items()}
    schedule = {name: as_text(value) for name, value in rest.items() if name.startswith(SCHEDULE_PREFIX)}
    unplaced = [name for name in rest if name not in {*workload.inputs, *workload.outputs, *schedule}]
    declared = generators.describe(main, unplaced).parameters if unplaced else {}
    chosen = {name: as_text(rest[name]) for name in unplaced if name in declared or _is_implied(name)}
    for name, text in chosen.items():
        if name.endswith(".size") and "x" in text:
            raise UsageError(f"To Halide, {name} is the length of an array. Write {name[:-5]}.extents={text}.")
    typed = {name: _from_users_folder(name, text, main) for name, text in chosen.items()}
    main = replace(main, params={**main.params, **typed})
    if schedule:
        from hexrig_toolchain.scheduling.applying import scheduled

        main = scheduled(main, schedule, target)
    sources = Sources(main, parts, project.target_sources)
    params = _for_record(taken | rest | macros_for_record(added.defines))
    bindings = {name: value for name, value in rest.items() if name not in chosen | schedule}
    names, defaults = frozenset([*taken, *declared]), [name for name in params if name in taken.keys() - arguments]
    return Case(found.name, workload, sources, bindings, params, names, found.folder, catalog.file_of(source), defaults)


def _made(found: catalog.Found, taken: Arguments, target: Target) -> Workload:
    workload = found.workload
    if not isinstance(workload, Workload):
        wanted = {"target": target} if "target" in declared_parameters(workload) else {}
        with catalog.users_code(f"The workload {found.name}"):
            workload = workload(**taken, **wanted)
        if not isinstance(workload, Workload):
            raise UsageError(f"{found.name} must return a hexrig.Workload, not {type(workload).__name__}.")
    for field in ("stacked", "c_sources"):
        if isinstance(getattr(workload, field), str | Path):
            raise UsageError(f"A workload's {field} is a list, even of one name.")
    return workload


def _project_of(workload: Workload, folder: Path) -> Project:
    named = ProjectOptions(sources=workload.sources, include_dirs=workload.include_dirs, defines=workload.defines)
    return Project(tuple((folder / path).resolve() for path in workload.c_sources)) | read_project(named, folder)


def _generator(part: Part, found: catalog.Found, timeout: float, project: Project) -> Generator:
    path, name = _locate(part.generator, found.folder)
    params = {key: _as_path(as_text(value), found.folder, path) for key, value in part.params.items()}
    captured = variables.capture([part.generator, found.workload])
    return Generator(path, name, params, timeout, variables=captured, project=project, trusted=part.trusted)


def _as_path(text: str, folder: Path, generator: Path) -> str:
    """A generator runs in its own folder, so the name of a file in another is given to it in full."""
    is_elsewhere = folder.resolve() != generator.parent and looks_like_path(text) and os.path.exists(folder / text)
    return os.path.abspath(folder / text) if is_elsewhere else text


def _from_users_folder(name: str, text: str, generator: Generator) -> str:
    beside = generator.path.parent / text
    if looks_like_path(text) and os.path.exists(beside) and not os.path.exists(text):
        raise UsageError(
            f"There is no '{text}' in this folder. For the one beside the generator, write {name}={beside}."
        )
    return _as_path(text, Path(), generator.path)


def recorded_params(source: catalog.WorkloadSource, arguments: Arguments) -> dict[str, Value]:
    """The parameters that a result would list, for a case that failed before it had one."""
    with suppress(HexrigError):
        if not isinstance(workload := catalog.find(source).workload, Workload):
            taken, rest = split_for(workload, arguments)
            return _for_record(taken | rest)
    return _for_record(arguments)


def _for_record(arguments: Arguments) -> dict[str, Value]:
    return {name: for_record(value) for name, value in arguments.items() if value is not None}


def _is_implied(name: str) -> bool:
    return name.endswith(_IMPLIED_SUFFIXES) or name.partition(".")[0] == "autoscheduler"


def _locate(spec: GeneratorSource, folder: Path) -> tuple[Path, str | None]:
    if not isinstance(spec, type):
        path, name = catalog.split_name(str(spec))
        if not (folder / path).is_file():
            raise UsageError(f"There is no generator file '{folder / path}'.")
        return (folder / path).resolve(), name
    if not registered_name(spec):
        raise UsageError(f"{spec.__name__} is not a generator. Mark the class with @hl.generator.")
    module = sys.modules.get(python_files.defining_module(spec))
    file = getattr(module, "__file__", None) or spec.generate.__code__.co_filename  # type: ignore[attr-defined]
    if not Path(file).is_file():
        raise UsageError(f"The generator {spec.__name__} must be in a file, because another process compiles it.")
    return Path(file).resolve(), registered_name(spec)
