"""Reads the sources, folders of headers and macros that a user names, for a workload or for one run."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from hexrig.model.workload import Scalar
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.projects import CPP_SUFFIXES, TARGET_SUFFIXES, Project


class ProjectOptions(TypedDict, total=False):
    """More sources, folders of headers and macros for a run. They are added to the `Workload`'s own."""

    sources: Sequence[str | Path]  # --source
    include_dirs: Sequence[str | Path]  # -I
    defines: Sequence[str] | Mapping[str, Scalar]  # -D


def read_project(given: ProjectOptions, folder: Path = Path()) -> Project:
    """Check each name, and make the paths absolute from `folder`."""
    for field in ProjectOptions.__annotations__:
        if isinstance(given.get(field), str | Path):
            raise UsageError(f"{field} is a list, even of one name.")
    sources, folders = (
        tuple(Path(os.path.abspath(folder / Path(name).expanduser())) for name in names)
        for names in (given.get("sources", ()), given.get("include_dirs", ()))
    )
    for path in sources:
        if path.suffix.lower() not in (*CPP_SUFFIXES, *TARGET_SUFFIXES):
            raise UsageError(
                f"Cannot tell how to compile '{path.name}'. A source is C++ for the generator "
                f"({', '.join(CPP_SUFFIXES)}), or C or assembly for the target (.c, .s, .S). Headers are found by -I."
            )
        if not path.is_file():
            raise UsageError(f"There is no source file '{path}'.")
    for path in folders:
        if not path.is_dir():
            raise UsageError(f"There is no folder of headers '{path}'.")
    defines = _spelled(given.get("defines", ()))
    for define in defines:
        if not re.match(r"[A-Za-z_]\w*(?:[=(]|$)", define):
            raise UsageError(f"Cannot read the macro '{define}'. Write it as NAME or NAME=VALUE.")
    return Project(sources, folders, tuple(defines))


def macros_for_record(defines: Sequence[str] | Mapping[str, Scalar]) -> dict[str, str]:
    """Turn a run's own macros into parameters of its result, since each value is another case."""
    return {
        f"-D{name}": value if equals else "1"
        for name, equals, value in (text.partition("=") for text in _spelled(defines))
    }


def _spelled(defines: Sequence[str] | Mapping[str, Scalar]) -> Sequence[str]:
    if not isinstance(defines, Mapping):
        return defines
    # C reads a bare `true` as 0 in #if.
    return [f"{name}={int(value) if isinstance(value, bool) else value}" for name, value in defines.items()]
