"""Finds the workload that a name stands for: a shipped one, a generator file or a model."""

import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hexrig.model.workload import CFunction, Workload
from hexrig_toolchain import generators
from hexrig_toolchain.errors import BuildError, HexrigError, UsageError, suggest
from hexrig_toolchain.generators import python_files
from hexrig_toolchain.generators.halide_private import registered_name
from hexrig_toolchain.generators.python import uses_hexrig

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

WorkloadFunction = Callable[..., Workload]
# A shipped name, a file with an optional ":name", a `@hl.generator` class, a Workload or a function that makes one.
WorkloadSource = str | Path | type | Workload | WorkloadFunction

_IMPORTS_HEXRIG = re.compile(rb"\b(?:import|from)\s[^\n#]*\bhexrig")


@dataclass(frozen=True)
class Found:
    """A workload or a workload function, with its name and the folder from which its relative paths start."""

    name: str
    workload: Workload | WorkloadFunction
    folder: Path  # where its relative paths start


@cache
def _registered(group: str) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=f"hexrig.{group}")}


def shipped_workloads() -> dict[str, WorkloadFunction]:
    """Load the workloads that are known by name: hexrig's own, and any with a `hexrig.workloads` entry point."""
    return {name: entry.load() for name, entry in sorted(_registered("workloads").items())}


def shipped_names() -> list[str]:
    """List the names of the shipped workloads, without importing them."""
    return sorted(_registered("workloads"))


def split_name(text: str) -> tuple[Path, str | None]:
    """Split `file.py:name` into the file and the name, which may be left out."""
    file, colon, name = text.rpartition(":")
    return (Path(file), name) if colon and name.isidentifier() and not Path(text).exists() else (Path(text), None)


def name_of(source: WorkloadSource) -> str:
    """The name by which results and messages call a workload, however it was given."""
    if isinstance(source, Workload):
        return source.generator.name if isinstance(source.generator, CFunction) else name_of(source.generator)
    if isinstance(source, str | Path):
        return Path(source).name
    return registered_name(source) if isinstance(source, type) else getattr(source, "__name__", "workload")


def stem_of(source: WorkloadSource) -> str:
    """How the names of files that are written for a workload start."""
    return re.sub(r"[^\w-]+", "_", Path(name_of(source)).stem)


def file_of(source: WorkloadSource) -> Path | None:
    """The user's file that holds a workload, or None for one that is installed or cannot be found."""
    if isinstance(source, Workload):
        return None if isinstance(source.generator, CFunction) else file_of(source.generator)
    if isinstance(source, str | Path):
        path = split_name(str(source))[0].expanduser()
        return path.resolve() if path.suffix and os.path.isfile(path) else None
    code = getattr(inspect.unwrap(getattr(source, "generate", source)), "__code__", None)
    return file_of(code.co_filename) if code and python_files.belongs_to_user(code.co_filename) else None


def find(source: WorkloadSource) -> Found:
    """Find the workload that a name, a file, a generator class or a workload function stands for."""
    label = name_of(source)
    if isinstance(source, type):
        return Found(label, Workload(source), Path.cwd())
    if not isinstance(source, str | Path):
        return Found(label, source, Path.cwd())
    path, name = split_name(str(source))
    if not path.suffix and (entry := _registered("workloads").get(str(source).lower())):
        return Found(entry.name, entry.load(), Path.cwd())
    path = path.expanduser()
    if not path.is_file():
        advice = "" if path.suffix else f" Nor is it a shipped workload. {suggest(str(source), shipped_names())}"
        raise UsageError(f"There is no file '{path}'.{advice}")
    path, suffix = path.resolve(), path.suffix.lower()
    if suffix in generators.SUFFIXES:
        declared = _declared_in(path, name) if suffix == ".py" else None
        return Found(label, declared or Workload(f"{path}:{name}" if name else path), path.parent)
    formats = _registered("model_formats")
    if suffix[1:] in formats:
        return Found(label, partial(formats[suffix[1:]].load(), path), Path.cwd())
    known = ", ".join([*generators.SUFFIXES, *(f".{name}" for name in formats)])
    raise UsageError(f"Cannot tell what '{path.name}' is. A workload's file ends in one of {known}.")


def _declared_in(path: Path, name: str | None) -> Workload | WorkloadFunction | None:
    # A plain generator is only ever run by the child process, where it can do no harm.
    if not _IMPORTS_HEXRIG.search(path.read_bytes()) and not uses_hexrig(generators.Generator(path, name)):
        return None
    with users_code(f"Loading {path.name}", BuildError):
        members = vars(python_files.load_file(path))
    declared = {key: value for key, value in members.items() if isinstance(value, Workload) or _makes_workload(value)}
    if inspect.isfunction(members.get("workload")):
        declared["workload"] = members["workload"]
    if name is None and "workload" not in declared and len(declared) > 1:
        raise UsageError(f"{path.name} holds several workloads: {', '.join(declared)}. Name one, as {path.name}:NAME.")
    if name is None:
        return declared.get("workload") or next(iter(declared.values()), None)
    if name in declared:
        return declared[name]  # type: ignore[no-any-return]
    for value in members.values():
        if isinstance(value, type) and name in (names := (registered_name(value), value.__name__)):
            return _written_for(path, names, declared)
    return None


def _written_for(path: Path, names: tuple[str, str], declared: dict[str, Any]) -> Workload | WorkloadFunction | None:
    """Naming a generator must not drop the reference that was written for it."""

    def runs_it(workload: Workload) -> bool:
        if isinstance(workload.generator, type):
            return name_of(workload) in names
        file, name = split_name(str(workload.generator))
        return (path.parent / file).resolve() == path and name in (*names, None)

    matching = {key: value for key, value in declared.items() if isinstance(value, Workload) and runs_it(value)}
    if len(matching) > 1 and "workload" not in matching:
        raise UsageError(f"'{names[0]}' has several workloads: {', '.join(matching)}. Name one, as {path.name}:NAME.")
    if matching:
        return matching.get("workload") or matching.popitem()[1]
    if not inspect.isfunction(function := declared.get("workload")):
        return None

    @wraps(function)
    def checked(**arguments: Any) -> Any:
        made = function(**arguments)
        return Workload(f"{path}:{names[0]}") if isinstance(made, Workload) and not runs_it(made) else made

    return checked


def _makes_workload(value: object) -> bool:
    returned = value.__annotations__.get("return") if inspect.isfunction(value) else None
    return returned is Workload or str(returned).rpartition(".")[2] == "Workload"


@contextmanager
def users_code(doing: str, failure: type[HexrigError] = UsageError) -> Iterator[None]:
    """Turn whatever a user's function raises into a message with its place."""
    try:
        yield
    except HexrigError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if "/hexrig" not in frame.filename and "site-packages" not in frame.filename]
        frame = next((frame for frame in reversed(own) if "contextlib" not in frame.filename), frames[-1])
        place = "" if isinstance(error, SyntaxError) else f" at {Path(frame.filename).name}:{frame.lineno}"
        raise failure(f"{doing} failed{place}: {''.join(traceback.format_exception_only(error)).strip()}") from error
