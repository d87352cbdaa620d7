"""What a search for a schedule has found."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from hexrig.batches.candidates import Candidate, Tuning, rank
from hexrig.reports.cases import place
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.scheduling import SCHEDULE_PREFIX

SCHEDULE_FILE = FileKind("schedule", comment=b"# %s")
# The estimate is seldom closer than this to a measured time, and fewer packets also leave more of the DSP to others.
_NOISE = 1.05


@dataclass
class Scheduling(Tuning):
    """The state of a search for a schedule. The generator's own is one of its candidates, if it comes close."""

    source: str = ""  # the winner, as a Python generator
    demands: list[str] = field(default_factory=list)  # that the winner adds to the generator's own
    notes: list[str] = field(default_factory=list)

    @property
    def ranking(self) -> list[Candidate]:
        """The candidates that can win, best first. Between estimates that are all but equal, packets decide."""
        ranked = rank(self.candidates)
        times = {id(each): each.cost.value for each in ranked if each.cost and each.cost.unit == "estimate"}
        own = [times[id(each)] for each in ranked if is_own(each) and id(each) in times]
        limit = min([_NOISE * min(times.values(), default=0), *own])
        close = [each for each in ranked if times.get(id(each), limit + 1) <= limit]
        return [
            *sorted(close, key=lambda each: each.result.packets or 0),
            *(each for each in ranked if each not in close),
        ]

    @property
    def best(self) -> Candidate | None:
        """The winner so far, or None."""
        return next(iter(self.ranking), None)

    def save_best(self, path: Path | str) -> None:
        """Write the generator's parameters and the winning choices, for `hexrig run` and `hexrig build` as @FILE."""
        if (best := self.best) is None:
            raise UsageError("No schedule passed its check, so there is none to save.")
        parameters, data = self.best_arguments()
        ran_on = " ".join(f"{name}={value}" for name, value in data.items()) or "the workload's own data"
        comments = [
            f"A schedule for {best.result.workload}: {best.cost} on {place(best.result)}, with {ran_on}.",
            *self.demands,
        ]
        lines = [f"# {line}" for comment in comments for line in textwrap.wrap(comment, 118)]
        lines += [f"{name}={value}" for name, value in parameters.items()]
        SCHEDULE_FILE.write(path, "".join(f"{line}\n" for line in lines).encode())


def is_own(candidate: Candidate) -> bool:
    """Whether it keeps the generator's own schedule."""
    return f"{SCHEDULE_PREFIX}own" in candidate.values
