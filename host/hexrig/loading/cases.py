"""A workload with its arguments sorted out: what is to be built, and what is to be passed."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hexrig.loading import catalog
from hexrig.loading.arguments import Arguments, as_text, declared_parameters, for_record, split_for
from hexrig.model.results import Value
from hexrig.model.workload import GeneratorSource, Workload
from hexrig_toolchain import generators, python_files
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.targets import Target
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS

# Halide makes these generator parameters up for each input and output.
_IMPLIED_SUFFIXES = (".type", ".dim", ".size")


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    sources: Sources
    bindings: Mapping[str, Any]  # the user's values for scalars and buffers, over those of the workload
    params: dict[str, Value]  # for the result
    parameter_names: frozenset[str]  # for suggestions
    folder: Path


def load_case(
    source: catalog.WorkloadSource, arguments: Arguments, target: Target, timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> Case:
    found = catalog.find(source)
    workload, taken, rest = found.workload, dict[str, Any](), dict(arguments)
    if not isinstance(workload, Workload):
        taken, rest = split_for(workload, arguments)
        wanted = {"target": target} if "target" in declared_parameters(workload) else {}
        with catalog.users_code(f"The workload {found.name}"):
            workload = workload(**taken, **wanted)
        if not isinstance(workload, Workload):
            raise UsageError(f"{found.name} must return a hexrig.Workload, not {type(workload).__name__}.")
    for field in ("stacked", "c_sources"):
        if isinstance(getattr(workload, field), str | Path):
            raise UsageError(f"A workload's {field} is a list, even of one name.")

    def generator(spec: GeneratorSource, params: Mapping[str, Any]) -> Generator:
        path, name = _locate(spec, found.folder)
        return Generator(path, name, {key: as_text(value) for key, value in params.items()}, timeout)

    main = generator(workload.generator, workload.params)
    unplaced = [name for name in rest if name not in workload.inputs and name not in workload.outputs]
    declared = generators.describe(main, unplaced).parameters if unplaced else {}
    chosen = {name: as_text(rest[name]) for name in unplaced if name in declared or _is_implied(name)}
    sources = Sources(
        replace(main, params={**main.params, **chosen}),
        {name: generator(part.generator, part.params) for name, part in workload.parts.items()},
        [(found.folder / path).resolve() for path in workload.c_sources],
    )
    params = _for_record(taken | rest)
    bindings = {name: value for name, value in rest.items() if name not in chosen}
    return Case(found.name, workload, sources, bindings, params, frozenset([*taken, *declared]), found.folder)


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
    if not python_files.registered_name(spec):
        raise UsageError(f"{spec.__name__} is not a generator. Mark the class with @hl.generator.")
    module = sys.modules.get(python_files.defining_module(spec))
    file = getattr(module, "__file__", None) or spec.generate.__code__.co_filename  # type: ignore[attr-defined]
    if not Path(file).is_file():
        raise UsageError(f"The generator {spec.__name__} must be in a file, because another process compiles it.")
    return Path(file).resolve(), python_files.registered_name(spec)
