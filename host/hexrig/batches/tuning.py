"""Searches a workload's parameters for the cheapest right answer."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

from hexrig.batches.candidates import Candidate, Tuning
from hexrig.batches.dispatch import BatchOptions, Dispatcher
from hexrig.batches.job import Job, Outcome
from hexrig.batches.space import Point, Sampler, Space
from hexrig.loading.arguments import as_text
from hexrig.model.workload import Scalar
from hexrig.reports.cases import measure, ranked_cost
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.fingerprints import fingerprint
from hexrig_toolchain.generators import describe, identify
from hexrig_toolchain.targets import Target

DEFAULT_BUDGET = 64
# A candidate that takes ten times as long as the defaults is taken to hang. The floors allow for a busy computer.
_PATIENCE = 10
_LEAST_TIMEOUTS = (120.0, 10.0)  # for a build and for a run


def tune(
    job: Job,
    space: Mapping[str, Sequence[Scalar]] | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    seconds: float | None = None,
    seed: int = 0,
    confirm: str | None = None,
    top: int = 3,
    on_candidate: Callable[[Tuning, Job, Outcome], object] | None = None,
    **options: Unpack[BatchOptions],
) -> Tuning:
    """Try the values in `space`, or else those that the workload declares, beside the job's own arguments.

    Where a simulator runs `hexagon`, the estimated time decides, unless the job's `estimate` is False.
    At most `budget` candidates are tried, and none starts after `seconds`. The device `confirm` runs the best `top`
    again and picks the winner. A later call takes up the candidates of earlier ones whose files are unchanged.
    """
    if budget < 1 or top < 1:
        raise UsageError("The budget, and the number of candidates to confirm, must be at least 1.")
    if job.no_check:
        raise UsageError("A search must check its candidates, or a wrong one could win.")
    searched = Space(space or _declared_space(job))
    job = replace(job, arguments={name: value for name, value in job.arguments.items() if name not in searched.values})
    job = replace(job, estimate="auto") if job.estimate is None else job
    sampler = Sampler(searched, seed) if searched.size > budget else None
    state = Tuning(job, searched.size, min(searched.size, budget))
    end = time.monotonic() + (math.inf if seconds is None else seconds)

    name = ["tune", str(job.folder), str(job.workload), job.device, job.target, _version(job)]
    with Dispatcher(name, filter(None, (job.device, confirm)), **options) as dispatcher:
        search = _Search(state, searched, sampler, dispatcher, on_candidate)
        points = sampler.points(search.starting_points()) if sampler else searched.points()
        search.explore(itertools.takewhile(lambda _: time.monotonic() < end, itertools.islice(points, budget)))
        if confirm:
            search.confirm(confirm, top)
    return state


def _version(job: Job) -> object:
    """After an edit, the candidates of earlier searches should not use up the budget."""
    with suppress(HexrigError):
        return list(map(fingerprint, identify(job.case().sources.main, Target.parse(job.target)).sources))
    return None


def _declared_space(job: Job) -> Mapping[str, Sequence[Scalar]]:
    if space := {name: values for name, values in job.case().workload.search.items() if name not in job.arguments}:
        return space
    raise UsageError(
        "There is nothing to search. Give a parameter several values, as in tile=2,4,8, "
        "or declare them in the workload's `search`."
    )


@dataclass
class _Search:
    state: Tuning
    space: Space
    sampler: Sampler | None
    dispatcher: Dispatcher
    on_candidate: Callable[[Tuning, Job, Outcome], object] | None
    usual: Outcome | None = None  # of the standard
    timeouts: tuple[float, float] | None = None

    @cached_property
    def standard(self) -> Job:
        """Sets the right values and the usual time: the defaults, or the first candidate where there are none."""
        try:
            self.state.job.case()
        except UsageError:
            return self.state.job.with_arguments(self.space.arguments(next(self.space.points())))
        return self.state.job

    def job_for(self, values: Mapping[str, str]) -> Job:
        return replace(
            self.state.job.with_arguments(values),
            checked_with=self.standard.arguments,
            usual_timeouts=self.timeouts,
            usual_sizes=self.usual.sizes if self.usual else None,
        )

    def starting_points(self) -> list[Point]:
        """What earlier searches tried, and the defaults, near which the best is likely to be."""
        case = self.standard.case()
        defaults = {**case.sources.main.params, **case.params}
        if not defaults.keys() >= self.space.values.keys():
            defaults = {**describe(case.sources.main).parameters, **defaults}
        point = self.space.point({name: as_text(value) for name, value in defaults.items()})
        return list(dict.fromkeys([*self._tried_before(), *([point] if point else [])]))

    def _tried_before(self) -> list[Point]:
        """The candidates that the journal holds, best first, so that a smaller budget keeps the winner."""
        entries = self.dispatcher.journal.entries.values()
        return [
            point
            for entry in sorted(entries, key=lambda entry: ranked_cost(entry.outcome.result) or ("~",))
            if (point := self.space.point(entry.arguments))
            and entry.key == self.dispatcher.key(self.job_for(self.space.arguments(point)))
        ]

    def explore(self, points: Iterable[Point]) -> None:
        """The standard runs first and alone, since it sets every candidate's sizes and time."""
        for _, outcome in self.dispatcher.run([self.standard]):
            self._take_standard(outcome)
        for job, outcome in self.dispatcher.run(self.job_for(self.space.arguments(point)) for point in points):
            self._take(job, outcome)

    def confirm(self, device: str, top: int) -> None:
        finalists = [self.job_for(candidate.values) for candidate in self.state.ranking[:top]]
        self.state.confirmed = []
        for job, outcome in self.dispatcher.run(replace(job, device=device, usual_timeouts=None) for job in finalists):
            self._take(job, outcome)

    def _take_standard(self, outcome: Outcome) -> None:
        job, result = self.standard, outcome.result
        if outcome.exit_status == UsageError.exit_status:
            raise UsageError(result.error)
        if result.status == "passed" and measure(result) is None:
            raise UsageError(f"'{job.device}' gives no count or time for '{job.target}', so there is nothing to tune.")
        self.usual, self.state.defaults = outcome, result if job is self.state.job else None
        if result.status != "error":
            self.dispatcher.remember(job, outcome)
            build, run = _LEAST_TIMEOUTS
            self.timeouts = build + int(_PATIENCE * outcome.build_seconds), run + int(_PATIENCE * outcome.run_seconds)

    def _take(self, job: Job, outcome: Outcome) -> None:
        candidate = Candidate({name: job.arguments[name] for name in self.space.values}, outcome)
        if self.state.confirmed is not None:
            self.state.confirmed.append(candidate)
        else:
            self.state.candidates.append(candidate)
            if self.sampler and (point := self.space.point(candidate.values)):
                self.sampler.tell(point, candidate.cost.value if candidate.cost else math.inf)
        # Where the standard fails too, an error is likely to have its cause outside the candidate.
        if outcome.result.status != "error" or self.timeouts:
            self.dispatcher.remember(job, outcome)
        if self.on_candidate:
            self.on_candidate(self.state, job, outcome)
