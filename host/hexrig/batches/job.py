"""One run that is yet to be made, and what comes of it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from msgspec import Struct

from hexrig.loading import catalog
from hexrig.loading.arguments import Arguments, as_text, for_record, looks_like_path
from hexrig.loading.cases import Case, load_case
from hexrig.loading.catalog import WorkloadSource
from hexrig.model.results import Result, Value
from hexrig.runs.api import error_result
from hexrig.runs.options import Options
from hexrig_toolchain.errors import HexrigError, TransientError, UnsupportedError
from hexrig_toolchain.targets import Target

Sizes = dict[str, list[tuple[int, int]]]  # by buffer, the start and the end of each side


@dataclass(frozen=True)
class Job:
    """One run that is yet to be made, described as for `hexrig.run`. `device` may also name a pool."""

    workload: WorkloadSource
    arguments: Arguments = field(default_factory=dict)
    device: str = "sim"
    target: str = "hexagon"
    power: str | None = None
    iterations: int | None = None
    threads: int | None = None
    timeout: float | None = None
    tolerance: float | None = None
    folder: Path = field(default_factory=Path.cwd)
    """Where relative paths start."""
    files: tuple[Path, ...] = ()
    """For a cluster: files and folders that the workload's own code opens, which hexrig cannot know of."""
    checked_with: Arguments | None = None
    """Without a reference, the output must be that of the workload with these arguments."""
    usual_timeouts: tuple[float, float] | None = None
    """For a build and for a run, where `timeout` is not given."""
    usual_sizes: Sizes | None = None
    """Those of another outcome. Outputs that are not given take them, so that no candidate wins by computing less."""
    pad: bool = False
    no_check: bool = False
    estimate: bool | Literal["auto"] | None = None
    """None leaves it to the batch: a search estimates wherever it can, and a suite only if it names a core."""
    core: str | Path | None = None
    sources: Sequence[str | Path] = ()
    include_dirs: Sequence[str | Path] = ()
    defines: Sequence[str] = ()
    earlier: "Outcome | None" = None
    """What an interrupted batch found. It stands if nothing that it rests on has changed."""

    @property
    def options(self) -> Options:
        """The job's settings, as the keyword options of `hexrig.run`."""
        return Options(
            device=self.device,
            target=self.target,
            power=self.power,
            iterations=self.iterations,
            threads=self.threads,
            timeout=self.timeout,
            tolerance=self.tolerance,
            pad=self.pad,
            no_check=self.no_check,
            estimate="auto" if self.estimate is None and self.core else self.estimate or False,
            core=None if self.estimate is False else self.core,
            sources=self.sources,
            include_dirs=self.include_dirs,
            defines=self.defines,
        )

    @property
    def is_plain(self) -> bool:
        """Whether it can be written down: it holds names and numbers, and no function or array."""
        values = [self.workload, *self.arguments.values()]
        return all(isinstance(value, Value | Path | tuple | None) for value in values)

    def __str__(self) -> str:
        words = [f"{name}={as_text(for_record(value))}" for name, value in self.arguments.items()]
        words += [f"-D{define}" for define in self.defines]
        where = ", ".join(filter(None, (self.device, self.target, self.power)))
        return f"{' '.join([catalog.name_of(self.workload), *words])} ({where})"

    def with_arguments(self, more: Arguments) -> "Job":
        """Return a copy with more arguments, which replace any of the same names."""
        return replace(self, arguments={**self.arguments, **more})

    def case(self) -> Case:
        """Load the job's workload with its arguments, without building it."""
        located = self.located()
        return load_case(located.workload, located.arguments, Target.parse(self.target), options=located.options)

    def located(self) -> "Job":
        """Return a copy with a full Path in place of each name of a file. Such a job is called located."""
        workload = self.workload
        if isinstance(workload, str | Path) and (split := catalog.split_name(str(workload)))[0].suffix:
            file = (self.folder / split[0].expanduser()).resolve()
            workload = Path(f"{file}:{split[1]}") if split[1] else file
        return replace(
            self,
            workload=workload,
            arguments=self._located(self.arguments),
            checked_with=self.checked_with and self._located(self.checked_with),
            files=tuple(self._full_path(path) for path in self.files),
            sources=tuple(map(self._full_path, self.sources)),
            include_dirs=tuple(map(self._full_path, self.include_dirs)),
            core=self._full_path(self.core) if self.core and self._is_file(self.core) else self.core,
        )

    def _located(self, arguments: Arguments) -> Arguments:
        return {name: self._full_path(value) if self._is_file(value) else value for name, value in arguments.items()}

    def _is_file(self, value: object) -> bool:
        may_be = isinstance(value, Path) or (isinstance(value, str) and looks_like_path(value))
        return may_be and os.path.exists(self._full_path(str(value)))

    def _full_path(self, name: str | Path) -> Path:
        return Path(os.path.abspath(self.folder / os.path.expanduser(name)))


class Outcome(Struct):
    """What came of a job: its result, how long it took, and what a batch needs in order to resume or retry it."""

    result: Result
    exit_status: int  # as `hexrig run` would give it
    build_seconds: float = 0.0  # on this computer's clock; never shown as the workload's cost
    run_seconds: float = 0.0
    basis: str = ""  # a digest of all that it rests on; empty where that cannot be known
    sizes: Sizes = {}
    unsupported: bool = False  # the device lacks the target
    transient: bool = False  # another attempt may end otherwise
    resumed: bool = False


def failed_outcome(job: Job, error: HexrigError, options: Options | None = None) -> Outcome:
    """Make the outcome of a job that ended in this error."""
    return Outcome(
        error_result(error, job.workload, job.arguments, options or job.options),
        error.exit_status,
        unsupported=isinstance(error, UnsupportedError),
        transient=isinstance(error, TransientError),
    )


def name_as_written(result: Result, job: Job) -> None:
    """Name a result as its job was written, without the full paths that it ran with.

    A case then keeps its name in any checkout and on any worker, so that results match.
    """
    located = job.located()
    if isinstance(located.workload, Path):
        result.workload = catalog.name_of(job.workload)
    for name, value in located.arguments.items():
        if isinstance(value, Path) and name in result.params:
            result.params[name] = for_record(job.arguments[name])
