"""The user's files that a cluster's worker needs for a job."""

import os
from collections.abc import Iterable
from pathlib import Path

from hexrig.batches.job import Job
from hexrig.loading import catalog
from hexrig.loading.cases import Case
from hexrig_toolchain import generators, zig
from hexrig_toolchain.fingerprints import digest
from hexrig_toolchain.generators import Generator, python_files
from hexrig_toolchain.pipelines import Sources, compile_c_files
from hexrig_toolchain.targets import Target


def comes_with_the_worker(path: Path) -> bool:
    """Whether the file is part of hexrig or of another installed package."""
    return not python_files.belongs_to_user(str(path))


def users_pipelines(sources: Sources, target: Target) -> tuple[str, set[str]]:
    """Return a digest of the pipelines that the user's generators make on this computer, and their source files."""
    every: list[Generator] = [sources.as_written.main, *sources.parts.values()]
    # Each computer's own processor would give another schedule.
    fixed = Target.parse("x86-64-linux") if target.native else target
    found = [generators.identify(each, fixed) for each in every if not comes_with_the_worker(each.path)]
    return digest([each.pipeline for each in found]), {path for each in found for path in each.sources}


def named_files(job: Job) -> set[Path]:
    """List the files that a located job names, and the modules that its workload's file imported when last loaded."""
    paths = {*job.files, *(value for value in (*job.arguments.values(), job.core) if isinstance(value, Path))}
    if isinstance(job.workload, Path):
        file = catalog.split_name(str(job.workload))[0]
        paths |= {file, *map(Path, python_files.imported_files.get(file, ()))}
    return paths


def files_for(job: Job, case: Case, target: Target, sources: Iterable[str]) -> set[Path]:
    """List all the files to send to a worker.

    Besides `named_files`, those are the generators' `sources`, the workload's input files, and its C with the headers.
    """
    paths = {*named_files(job), *map(Path, sources), *case.sources.c_files}
    named = [*case.workload.inputs.values(), *case.workload.params.values()]
    paths |= {
        case.folder / value for value in named if isinstance(value, str | Path) and os.path.isfile(case.folder / value)
    }
    for code in compile_c_files(case.sources, target):
        paths.update(map(Path, zig.read_depfile(code.with_name("depends"))))
    paths = {Path(os.path.abspath(path)) for path in paths}
    paths = paths.union(*(path.rglob("*") for path in paths if os.path.isdir(path)))
    return {path for path in paths if os.path.isfile(path) and not comes_with_the_worker(path)}
