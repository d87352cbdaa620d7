"""What a search has found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hexrig.batches.job import Job, Outcome
from hexrig.loading.arguments import as_text, for_record
from hexrig.model.measurement import Measure
from hexrig.model.results import Result
from hexrig.reports.cases import place, ranked_cost
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import FileKind

TUNED_FILE = FileKind("winner of a search", rb"# .+: .+ on .+, .+\r?\n", b"# %s")


@dataclass(frozen=True)
class Candidate:
    """One choice of parameter values in a search, with what came of running it."""

    values: Mapping[str, str]  # of the searched parameters
    outcome: Outcome

    @property
    def result(self) -> Result:
        return self.outcome.result

    @property
    def cost(self) -> Measure | None:
        """The cost by which it is ranked, or None where it cannot win because it is wrong or did not run."""
        return ranked_cost(self.result)


@dataclass
class Tuning:
    """The state of a search for the best parameters, with the candidates that have run so far."""

    job: Job
    size: int  # of the whole space
    planned: int
    defaults: Result | None = None
    candidates: list[Candidate] = field(default_factory=list)
    confirmed: list[Candidate] | None = None  # the best few again, on the device that decides

    @property
    def ranking(self) -> list[Candidate]:
        """The candidates that can win, cheapest first."""
        return rank(self.candidates)

    @property
    def best(self) -> Candidate | None:
        """The winner so far, or None. Where candidates are confirmed on another device, only those runs count."""
        return next(iter(rank(self.candidates if self.confirmed is None else self.confirmed)), None)

    @property
    def results(self) -> list[Result]:
        """The result of every candidate's run, and then of every run that confirmed one."""
        return [candidate.result for candidate in [*self.candidates, *(self.confirmed or ())]]

    @property
    def exit_status(self) -> int:
        """The status with which `hexrig tune` exits.

        Without a winner, it is the mildest failure among the candidates that were to decide it.
        """
        deciding = self.confirmed or self.candidates
        return 0 if self.best else min((candidate.outcome.exit_status or 1 for candidate in deciding), default=1)

    def best_arguments(self) -> tuple[dict[str, str], dict[str, str]]:
        """The winner's parameters; and the inputs, scalars and extents that it ran on, which a build does not take."""
        if (best := self.best) is None:
            raise UsageError("No candidate passed, so there is no winner to save.")
        job = self.job.with_arguments(best.values)
        texts = {name: as_text(for_record(value)) for name, value in job.arguments.items()}
        data = {name: texts.pop(name) for name in job.case().bindings}
        return texts, data

    def save_best(self, path: Path | str) -> None:
        """Write the fixed and the winning parameters, one a line, for `hexrig run` and `hexrig build` as @FILE."""
        (parameters, data), best = self.best_arguments(), self.best
        assert best is not None
        lines = [f"# {best.result.workload}: {best.cost} on {place(best.result)}"]
        lines += [f"# It ran on {name}={value}" for name, value in data.items()]
        lines += [f"{name}={value}" for name, value in parameters.items()]
        TUNED_FILE.write(path, "".join(f"{line}\n" for line in lines).encode())


def rank(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Sort the candidates that can win, cheapest first.

    Ties are broken by value, so that the order of finishing does not pick the winner.
    """
    costed = [(candidate.cost, candidate) for candidate in candidates if candidate.cost]
    costed.sort(key=lambda pair: (pair[0], [(len(value), value) for value in pair[1].values.values()]))
    return [candidate for _, candidate in costed]
