"""A generator with its parameters, and what comes of running it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from hexrig_toolchain.projects import CPP_SUFFIXES, Project
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS

SUFFIXES = (".py", *CPP_SUFFIXES)


@dataclass(frozen=True)
class Generator:
    """A Halide generator in a Python or C++ file, with its parameters and all else that it needs to run."""

    path: Path  # absolute
    name: str | None = None  # needed where the file holds several
    params: Mapping[str, str] = field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    plan: Sequence[str] = ()  # changes to its pipeline, as plans.py describes them
    variables: bytes = field(default=b"", repr=False)  # from variables.py
    project: Project = field(default_factory=Project)  # for C++
    llvm_options: Sequence[str] = ()  # for HVX, beyond the usual ones
    trusted: bool = False  # whether its caller always passes what it takes, so that the DSP need not check
    original: "Generator | None" = None  # the user's own, if hexrig wrote this one to give it a schedule
    demands: Sequence[str] = ()  # that such a schedule adds, in words

    @property
    def is_python(self) -> bool:
        return self.path.suffix.lower() == ".py"

    @property
    def is_autoscheduled(self) -> bool:
        """Whether its parameters name an autoscheduler."""
        return "autoscheduler" in self.params

    def with_plan(self, plan: Sequence[str]) -> Self:
        """The same generator under a plan. A plain schedule replaces an autoscheduler's too."""
        dropped = "autoscheduler" if "plain" in plan else None
        params = {name: value for name, value in self.params.items() if name.split(".")[0] != dropped}
        return replace(self, params=params, plan=tuple(plan))


@dataclass(frozen=True)
class Description:
    """A generator's name, and the parameters that it takes."""

    name: str
    parameters: Mapping[str, Any]  # with their defaults, which are None for C++


@dataclass(frozen=True)
class Identity:
    """What running a generator shows, before anything is compiled."""

    pipeline: str  # a digest of the algorithm, the schedule, the constants and the arguments
    sources: Sequence[str]  # the user's modules or headers that it consists of
    autoscheduler: Mapping[str, str]  # its name and its settings, as generator parameters, whoever set them


@dataclass(frozen=True)
class Generated:
    """A compiled generator: the folder that holds Halide's outputs, and what Halide warned of."""

    folder: Path  # in the cache, with Halide's outputs
    identity: Identity
    notes: Sequence[str]  # Halide's warnings, and the faults of the compiler that were avoided
