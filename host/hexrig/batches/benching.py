"""Runs a suite."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from hexrig.batches.dispatch import BatchOptions, Dispatcher
from hexrig.batches.job import Job, Outcome
from hexrig.model.results import Result
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.fingerprints import digest


@dataclass
class Bench:
    """The jobs of a suite, and the outcomes of those that have finished."""

    jobs: Sequence[Job]
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by the job's position

    @property
    def results(self) -> list[Result]:
        """The results so far, in the suite's order. They include failures and errors."""
        return [outcome.result for _, outcome in sorted(self.outcomes.items()) if not outcome.unsupported]

    @property
    def skipped(self) -> list[Result]:
        """The cases whose device lacks their target, each with the reason as its `error`."""
        return [outcome.result for _, outcome in sorted(self.outcomes.items()) if outcome.unsupported]

    @property
    def exit_status(self) -> int:
        """The status with which `hexrig bench` exits, which is the highest of its jobs'."""
        statuses = [outcome.exit_status for outcome in self.outcomes.values() if not outcome.unsupported]
        return max(statuses, default=UsageError.exit_status)


def bench(
    suite: Path | str | Sequence[Job],
    *,
    on_outcome: Callable[[Bench, Job, Outcome], object] | None = None,
    **options: Unpack[BatchOptions],
) -> Bench:
    """Run every job of a suite file or a list, whatever becomes of the others.

    After an interruption, the same call goes on from the jobs that had finished, if their files are unchanged.
    """
    if isinstance(suite, str | Path):
        from hexrig.batches.suites import load_suite

        suite = load_suite(suite)
    state = Bench(suite)
    positions: dict[int, list[int]] = {}
    for position, job in enumerate(suite):
        positions.setdefault(id(job), []).append(position)

    name = ["bench", sorted({str(job.folder) for job in suite}), digest([str(job) for job in suite])]
    with Dispatcher(name, {job.device for job in suite}, **options) as dispatcher:
        for job, outcome in dispatcher.run(_builds_first(suite)):
            # An error is tried again on resuming, since its cause is what the user stops to mend.
            if outcome.result.status != "error":
                dispatcher.remember(job, outcome)
            state.outcomes[positions[id(job)].pop(0)] = outcome
            if on_outcome:
                on_outcome(state, job, outcome)
        dispatcher.journal.clear()
    return state


def _builds_first(jobs: Sequence[Job]) -> list[Job]:
    """Jobs that share a build are kept apart, or one core would wait for another to finish it."""
    seen: Counter[str] = Counter()

    def repeats(job: Job) -> int:
        build = repr((job.workload, job.arguments, job.target, job.device))
        seen[build] += 1
        return seen[build]

    return sorted(jobs, key=repeats)
