"""The user's files that a job rests on. A cluster is sent them, and a resumed batch checks that they are unchanged."""

import inspect
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hexrig.batches.job import Job
from hexrig.loading import catalog
from hexrig.loading.cases import Case
from hexrig_toolchain import python_files, tools
from hexrig_toolchain.fingerprints import is_installed
from hexrig_toolchain.generators import Generator, describe


def named_files(job: Job) -> set[Path]:
    """What a located job names, and the modules that its workload file imported when it was last loaded."""
    paths = {*job.files, *(value for value in (*job.arguments.values(), job.core) if isinstance(value, Path))}
    if isinstance(job.workload, Path):
        file = catalog.split_name(str(job.workload))[0]
        paths |= {file, *map(Path, python_files.imported_files.get(file, ()))}
    return _files_in(paths)


def shipped_files(job: Job) -> set[Path]:
    """A shipped workload's module and those that it draws on, where their package is being edited."""
    if not isinstance(job.workload, str) or (module := inspect.getmodule(catalog.find(job.workload).workload)) is None:
        return set()
    used = {module, *(inspect.getmodule(value) for value in vars(module).values())}
    return _users_files(getattr(each, "__file__", None) or "" for each in used)


def case_files(case: Case) -> set[Path]:
    sources = case.sources
    paths = {sources.main.path, *(part.path for part in sources.parts.values()), *sources.c_files}
    paths |= {case.folder / value for value in case.workload.inputs.values() if isinstance(value, str | Path)}
    return _files_in(paths)


def compiled_files(objects: Sequence[Path]) -> set[Path]:
    """The modules, headers and data that the compilers read to make these objects."""
    return _listed_in([listing for path in objects if (listing := path.with_name("dependencies.json")).exists()])


def loaded_files(generator: Generator) -> set[Path]:
    """The modules and headers of a generator, found without building its pipeline."""
    return _listed_in([describe(generator).dependencies])


def _listed_in(lists: Sequence[Path]) -> set[Path]:
    return _users_files({name for listing in lists for name in json.loads(listing.read_text())})


def _users_files(names: Iterable[str]) -> set[Path]:
    harness = tuple(f"{tools.package_folder(name)}/" for name in ("hexrig", "hexrig_toolchain"))
    return {
        Path(name) for name in names if not (is_installed(name) or name.startswith(harness)) and os.path.isfile(name)
    }


def stamp(path: str | Path) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size}-{status.st_mtime_ns}"


def stamps(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): stamp(path) for path in paths}


def _files_in(paths: Iterable[Path]) -> set[Path]:
    """A folder counts as itself, whose stamp changes when a file is added, and all that it holds."""
    present = {Path(os.path.abspath(path)) for path in paths if os.path.exists(path)}
    return present.union(*(path.rglob("*") for path in present if path.is_dir()))
