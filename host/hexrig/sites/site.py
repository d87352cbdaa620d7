"""A site runs one command in a private folder, with the files it needs, and brings files back."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class System:
    """The operating system and the processor of a site."""

    os: str  # "linux" or "android"
    machine: str  # as `uname -m` prints it
    cpu_features: frozenset[str] = frozenset()  # from /proc/cpuinfo
    facts: Mapping[str, str] = field(default_factory=dict)  # for the result: model, kernel and the like


@dataclass(frozen=True)
class Launch:
    """One command to run at a site, with the files that go there and come back."""

    command: Sequence[str]  # starts in the run's folder
    files: Mapping[str, Path]  # a plain name in that folder -> the local file; readable and executable there
    timeout: float  # then SIGTERM, so that power is released, and SIGKILL a little later
    collect: Sequence[str] = ()  # files to bring back where they exist
    environment: Mapping[str, str] = field(default_factory=dict)  # "{folder}" stands for the run's folder
    copies: Sequence[str] = ()  # the files that a remote site must not give as links
    # A remote site passes stdout and stderr to these as they come, and then leaves them out of Finished.
    live: tuple[Callable[[bytes], object], Callable[[bytes], object]] | None = None


@dataclass(frozen=True)
class Finished:
    """How a launched command ended, and what it printed."""

    status: int  # as a shell gives it: 127 for a missing program, 128 + N for a signal
    stdout: str
    stderr: str
    timed_out: bool = False
    celsius_before: float | None = None
    celsius_after: float | None = None


class Site(Protocol):
    """A computer that runs launches: this one, or one reached by ssh or adb."""

    def system(self) -> System:
        """Describe the computer. A remote one is asked once."""

    def launch(self, launch: Launch, into: Path) -> Finished:
        """Run to the end and leave the collected files in `into`. Raises only where the site itself fails."""

    def close(self) -> None:
        """Let go of any connection."""


def run_at(site: Site, launch: Launch) -> Finished:
    """Make a launch that brings no file back."""
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        return site.launch(launch, Path(scratch))
