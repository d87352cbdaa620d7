"""Where a result came from: when it was run, from which file, and at which commit."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hexrig.model.results import Checkout, Result, WorkloadFile
from hexrig_toolchain import cache, generators, processes
from hexrig_toolchain.fingerprints import digest
from hexrig_toolchain.generators import python_files

_CODE = ["*.py", "*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hpp", "*.s", "*.S"]
# A wrong clock dates a commit before its parents. This many ancestors are searched for a later date.
_DATED_ANCESTORS = 1000
_MARK_LETTERS = 12


@dataclass(frozen=True)
class Provenance:
    """What a result records of the place where its code is kept."""

    file: WorkloadFile | None
    commit: str | None = None
    checkout: Checkout | None = None

    def stamp(self, result: Result) -> Result:
        """Write this into a result, and return it."""
        result.file, result.commit, result.checkout = self.file, self.commit, self.checkout
        return result


def now() -> str:
    """The present time in UTC, spelled as a result stores it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def provenance_of(file: Path | None, sources: Collection[str] | None) -> Provenance:
    """Ask git about a workload. `file` is None for a shipped one, and `sources` where it did not build."""
    # A model is data, which often lies outside the project that runs it.
    folder = file.parent if file and file.suffix.lower() in generators.SUFFIXES else Path.cwd()
    alone = WorkloadFile(f"{file.parent.name}/{file.name}", [_mark(file)]) if file else None
    facts = _git(folder, "rev-parse", "--show-toplevel", "--is-shallow-repository", "HEAD", "--abbrev-ref", "HEAD")
    if len(facts) != 4:
        return Provenance(alone)
    top, is_shallow, commit, branch = Path(facts[0]), facts[1] == "true", facts[2], facts[3]
    committed, depth, roots = _ancestry(top, commit, is_shallow)
    code: list[str | Path] = [*([file] if file else []), *(sources or ()), *python_files.own_folders()]
    own = [path for path in code if Path(path).is_relative_to(top)]
    modified = bool(own and _git(top, "--literal-pathspecs", "status", "--porcelain", "-unormal", "--", *own))
    if sources is None and not modified:
        modified = bool(_git(top, "status", "--porcelain", "-uno", "--", *_CODE))
    checkout = Checkout(committed, depth, modified, detached=branch == "HEAD")
    if not (file and file.is_relative_to(top)):
        return Provenance(alone, commit, checkout)
    inside = file.relative_to(top)
    homes = [*roots, *map(_address, _git(top, "config", "remote.origin.url"))]
    marks = [_mark(file), *(_mark(f"{home}/{inside}") for home in homes)]
    return Provenance(WorkloadFile(f"{top.name}/{inside}", marks), commit, checkout)


def _ancestry(top: Path, commit: str, is_shallow: bool) -> tuple[str, int, list[str]]:
    """The commit's date, its count of commits, and its first commits. A long history takes seconds to walk."""

    def make(folder: Path) -> None:
        seconds = max(map(int, _git(top, "rev-list", "--no-commit-header", "--format=%ct", most, commit)), default=0)
        depth = sum(map(int, _git(top, "rev-list", "--count", commit)))
        # A shallow clone's history ends where it was cut.
        roots = [] if is_shallow else _git(top, "rev-list", "--max-parents=0", commit)
        (folder / "facts").write_text(json.dumps([datetime.fromtimestamp(seconds, UTC).isoformat(), depth, roots]))

    most = f"--max-count={_DATED_ANCESTORS}"
    committed, depth, roots = json.loads((cache.cached("commit", (commit, is_shallow), make) / "facts").read_text())
    return committed, depth, roots


def _address(url: str) -> str:
    """Spell a remote in one way for ssh and for https, and without any password."""
    return re.sub(r"^(\w+://)?([^/]*@)?|(\.git)?/*$", "", url).replace(":", "/")


def _mark(place: object) -> str:
    return digest(place)[:_MARK_LETTERS]


def _git(folder: Path, *arguments: str | Path) -> list[str]:
    """The lines that git prints, or none where it fails or is not installed."""
    try:
        done = processes.run(["git", "--no-optional-locks", *arguments], cwd=folder, timeout=60)
    except OSError:
        return []
    return [] if done.status else done.stdout.splitlines()
