"""Searches a workload's parameters for the cheapest right answer."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

from hexrig.arguments import as_text, for_record
from hexrig.batches.dispatch import BatchOptions, Dispatcher
from hexrig.batches.job import Job, Outcome
from hexrig.batches.space import Point, Sampler, Space
from hexrig.cases import load_case
from hexrig.history import write_atomically
from hexrig.reports.cases import Measure, measure, place
from hexrig.results import Result
from hexrig.workload import Scalar
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.targets import Target

DEFAULT_BUDGET = 64
# A candidate that takes ten times as long as the defaults is taken to hang. The floors allow for a busy computer.
_PATIENCE = 10
_LEAST_BUILD_SECONDS = 120.0
_LEAST_RUN_SECONDS = 10.0


@dataclass(frozen=True)
class Candidate:
    values: Mapping[str, str]  # of the searched parameters
    outcome: Outcome

    @property
    def result(self) -> Result:
        return self.outcome.result

    @property
    def cost(self) -> Measure | None:
        """None for one that cannot win: it is wrong, did not run, or could not be checked."""
        return None if self.result.validation.against == "none" else measure(self.result)


@dataclass
class Tuning:
    """A search as far as it has got."""

    job: Job
    size: int  # of the whole space
    planned: int
    defaults: Result | None = None
    candidates: list[Candidate] = field(default_factory=list)
    confirmed: list[Candidate] | None = None  # the best few again, on the device that decides

    @property
    def ranking(self) -> list[Candidate]:
        return rank(self.candidates)

    @property
    def best(self) -> Candidate | None:
        return next(iter(rank(self.candidates if self.confirmed is None else self.confirmed)), None)

    @property
    def results(self) -> list[Result]:
        return [candidate.result for candidate in [*self.candidates, *(self.confirmed or ())]]

    def save_best(self, path: Path | str) -> None:
        """Write the fixed and the winning arguments, one a line, for `hexrig run WORKLOAD @FILE`."""
        if (best := self.best) is None:
            raise UsageError("No candidate passed, so there is no winner to save.")
        fixed = {name: value for name, value in self.job.arguments.items() if not hasattr(value, "shape")}
        lines = [f"# {best.result.workload}: {best.cost} on {place(best.result)}"]
        lines += [f"{name}={as_text(for_record(value))}" for name, value in {**fixed, **best.values}.items()]
        write_atomically(path, "".join(f"{line}\n" for line in lines).encode())


def rank(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Cheapest first. Ties are broken by value, so that the order of finishing does not pick the winner."""
    costed = [(candidate.cost, candidate) for candidate in candidates if candidate.cost]
    costed.sort(key=lambda pair: (pair[0], [(len(value), value) for value in pair[1].values.values()]))
    return [candidate for _, candidate in costed]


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

    At most `budget` candidates are tried, and none starts after `seconds`. The device `confirm` runs the best `top`
    again and picks the winner. A later call takes up the candidates of earlier ones whose files are unchanged.
    """
    if budget < 1 or top < 1:
        raise UsageError("The budget, and the number of candidates to confirm, must be at least 1.")
    searched = Space(space or _declared_space(job))
    job = replace(job, arguments={name: value for name, value in job.arguments.items() if name not in searched.values})
    sampler = Sampler(searched, seed) if searched.size > budget else None
    state = Tuning(job, searched.size, min(searched.size, budget))
    end = time.monotonic() + (math.inf if seconds is None else seconds)

    name = ["tune", str(job.folder), str(job.workload), job.device, job.target]
    with Dispatcher(name, filter(None, (job.device, confirm)), **options) as dispatcher:
        standard, usual = _run_defaults(dispatcher, job, searched)
        state.defaults = usual.result
        base = replace(job, checked_with=standard.arguments, usual_timeouts=_timeouts(usual))

        def jobs(points: Iterator[Point]) -> Iterator[Job]:
            for point in itertools.islice(points, budget):
                if time.monotonic() > end:
                    return
                yield replace(base, arguments={**job.arguments, **searched.arguments(point)})

        def note(into: list[Candidate], tried: Job, outcome: Outcome) -> Candidate:
            into.append(Candidate({name: tried.arguments[name] for name in searched.values}, outcome))
            # Where the defaults fail too, the cause is likely to lie outside the candidate.
            if outcome.result.status != "error" or usual.result.status == "passed":
                outcome.files = usual.files | outcome.files
                dispatcher.remember(tried, outcome)
            if on_candidate:
                on_candidate(state, tried, outcome)
            return into[-1]

        points = sampler.points(_tried_before(dispatcher, base, searched)) if sampler else searched.points()
        for tried, outcome in dispatcher.run(jobs(points)):
            cost = note(state.candidates, tried, outcome).cost
            if sampler and (point := searched.point(tried.arguments)):
                sampler.tell(point, cost.value if cost else math.inf)

        if confirm:
            there = replace(base, device=confirm, usual_timeouts=None)
            finalists = [replace(there, arguments={**job.arguments, **best.values}) for best in state.ranking[:top]]
            state.confirmed = []
            for tried, outcome in dispatcher.run(finalists):
                note(state.confirmed, tried, outcome)
    return state


def _declared_space(job: Job) -> Mapping[str, Sequence[Scalar]]:
    located = job.located()
    declared = load_case(located.workload, located.arguments, Target.parse(job.target)).workload.search
    if space := {name: values for name, values in declared.items() if name not in job.arguments}:
        return space
    raise UsageError(
        "There is nothing to search. Give a parameter several values, as in tile=2,4,8, "
        "or declare them in the workload's `search`."
    )


def _run_defaults(dispatcher: Dispatcher, job: Job, space: Space) -> tuple[Job, Outcome]:
    """The job that sets the standard for values and for time: the defaults, or the first candidate if it has none."""
    first = replace(job, arguments={**job.arguments, **space.arguments(next(space.points()))})
    for standard in (job, first):
        [(_, outcome)] = dispatcher.run([standard])
        if outcome.exit_status != UsageError.exit_status:
            break
    else:
        raise UsageError(outcome.result.error)
    if outcome.result.status == "passed":
        if measure(outcome.result) is None:
            raise UsageError(f"'{job.device}' gives no count or time for '{job.target}', so there is nothing to tune.")
        dispatcher.remember(standard, outcome)
    return standard, outcome


def _timeouts(usual: Outcome) -> tuple[float, float] | None:
    if usual.result.status == "error":
        return None
    build, run = _PATIENCE * usual.build_seconds, _PATIENCE * usual.run_seconds
    return math.ceil(_LEAST_BUILD_SECONDS + build), math.ceil(_LEAST_RUN_SECONDS + run)


def _tried_before(dispatcher: Dispatcher, base: Job, space: Space) -> list[Point]:
    """The candidates of this space that the journal holds, best first, so that a smaller budget keeps the winner."""
    entries = sorted(dispatcher.journal.entries.values(), key=lambda entry: measure(entry.outcome.result) or ("~",))
    return [
        point
        for entry in entries
        if (point := space.point(entry.arguments))
        and entry.key == dispatcher.key(replace(base, arguments={**base.arguments, **space.arguments(point)}))
    ]
