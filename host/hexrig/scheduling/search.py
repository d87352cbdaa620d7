"""Searches for the schedule that makes an algorithm fastest on HVX."""

import itertools
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Unpack

from hexrig.batches.candidates import Candidate
from hexrig.batches.dispatch import BatchOptions, Dispatcher
from hexrig.batches.job import Job, Outcome, Sizes
from hexrig.binding.bind import bind
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.loading.cases import Case
from hexrig.profiling.profiles import profile
from hexrig.runs.options import Options
from hexrig.runs.sweeps import sweep
from hexrig.scheduling.findings import Scheduling, is_own
from hexrig.scheduling.proposals import Proposer
from hexrig_toolchain.errors import BuildError, HexrigError, UsageError
from hexrig_toolchain.progress import progress
from hexrig_toolchain.scheduling import SCHEDULE_PREFIX
from hexrig_toolchain.scheduling.applying import algorithm_of
from hexrig_toolchain.scheduling.choices import Choices
from hexrig_toolchain.scheduling.drafts import fingerprint
from hexrig_toolchain.scheduling.writing import write_generator
from hexrig_toolchain.targets import Target

DEFAULT_BUDGET = 16
_ROUND = 4  # candidates between two looks at the best. It is fixed, so that a search repeats on any computer.
_FIRST_TIMEOUTS = (180.0, 120.0)  # for a build and for a run, until a candidate has shown what is usual
_LEAST_TIMEOUTS, _PATIENCE = (60.0, 20.0), 4
# With this many times the packets, the generator's own schedule cannot win, and checking scalar code takes minutes.
_HOPELESS = 10


def schedule(
    job: Job,
    *,
    budget: int = DEFAULT_BUDGET,
    seconds: float | None = None,
    on_candidate: Callable[[Scheduling, Job, Outcome], object] | None = None,
    **options: Unpack[BatchOptions],
) -> Scheduling:
    """Find a schedule for the job's generator, on the job's data.

    The estimated time decides on a simulator, and the measured time on a device. At most `budget` schedules are tried,
    and no round of them starts after `seconds`. A later call takes up the candidates of earlier ones.
    """
    target = Target.parse(job.target)
    if budget < 1:
        raise UsageError("The budget must be at least 1.")
    if job.no_check:
        raise UsageError("A search must check its candidates, or a wrong one could win.")
    if target.kind != "hexagon" or not target.hvx:
        raise UsageError(f"Schedules are found for HVX, and not for '{job.target}'. Use -t hexagon.")
    arguments = {name: value for name, value in job.arguments.items() if not name.startswith(SCHEDULE_PREFIX)}
    job = replace(job, arguments=arguments, estimate="auto" if job.estimate is None else job.estimate)
    case = job.case()
    if case.sources.parts or case.sources.c_files:
        raise UsageError(f"{case.name} is made of several generators or C files. Only one generator can be scheduled.")
    state, end = Scheduling(job, budget, budget), time.monotonic() + (math.inf if seconds is None else seconds)
    algorithm, sizes = algorithm_of(case.sources.main, target), _sizes(case, target, job)
    name = ["schedule", str(job.folder), str(job.workload), job.device, job.target, fingerprint(algorithm)]
    with Dispatcher(name, [job.device], **options) as dispatcher:
        search = _Search(state, Proposer(algorithm, sizes, "target"), sizes, dispatcher, on_candidate)
        search.start()
        if not state.best and not case.workload.reference:
            search.with_hosts_algorithm(case)
        search.improve(end)
        search.try_own(Choices(fingerprint(algorithm), own=True))
    search.validate({**job.located().options, "config": options.get("config"), "estimate": False, "core": None})
    return state


def _sizes(case: Case, target: Target, job: Job) -> Sizes:
    """Those of `hexrig run`, which every candidate keeps. Where its own schedule fails, the algorithm decides."""
    sources = case.sources.changed(lambda generator: replace(generator, timeout=job.timeout or _LEAST_TIMEOUTS[0]))
    try:
        bound = bind(case, Runner(sources, target, open_device()), pad=job.pad)
    except (BuildError, UsageError):
        plain = sources.changed(lambda generator: generator.with_plan(["plain", "root *"]))
        bound = bind(case, Runner(plain, Target.parse("host"), open_device()), pad=job.pad)
    return {name: [(side.start, side.stop) for side in region] for name, region in bound.regions.items()}


@dataclass
class _Search:
    state: Scheduling
    proposer: Proposer
    sizes: Sizes
    dispatcher: Dispatcher
    on_candidate: Callable[[Scheduling, Job, Outcome], object] | None

    def start(self) -> None:
        self._measure(self.proposer.first())

    def with_hosts_algorithm(self, case: Case) -> None:
        """A generator may compute other values for HVX than for the host, whose values are the check."""
        algorithm = algorithm_of(case.sources.main, Target.parse("host"))
        if fingerprint(algorithm) != self.proposer.base.algorithm and self._any_is("failed"):
            self.proposer = Proposer(algorithm, self.sizes, "host")
            self.state.planned += len(self.state.candidates)
            self.state.notes.append(
                "The generator computes other values for HVX than for this computer, which checks them. The schedule "
                "is for the algorithm that it gives this computer. To keep the other, give the workload a reference."
            )
            self.start()

    def improve(self, end: float) -> None:
        plainer = self.proposer.plainer()
        while time.monotonic() < end:
            best = self.state.best
            if not self._measure(
                itertools.islice(self.proposer.near(Choices.parse(best.values)) if best else plainer, _ROUND)
            ):
                return

    def try_own(self, choices: Choices) -> None:
        """The generator's own schedule is counted first, and only checked and estimated if it comes close."""
        best, own = self.state.best, self._job(choices)
        if best and best.result.packets:
            counted = replace(own, no_check=True, estimate=False)
            [(_, outcome)] = self.dispatcher.run([counted])
            self.dispatcher.remember(counted, outcome)
            self.state.defaults = outcome.result
            if (outcome.result.packets or math.inf) > _HOPELESS * best.result.packets:
                return
        self.state.planned = len(self.state.candidates) + 1
        for job, outcome in self.dispatcher.run([own]):
            self.state.defaults = outcome.result
            self._take(job, outcome)

    def validate(self, options: Options) -> None:
        """Check the winner at awkward sizes, and pass over any that fails there."""
        state, located = self.state, self.state.job.located()
        while (best := state.best) and not is_own(best):
            arguments = {**located.arguments, **best.values}
            options["device"] = str(best.result.device_facts.get("member", located.device))  # of a pool
            try:
                found = sweep(located.workload, arguments, **options)
            except UsageError as error:
                state.notes.append(f"It was checked at the given size alone. {error}")
            else:
                if found.failure:
                    best.result.status, best.result.error = "failed", f"At another size: {found.failure.reason}"
                    continue
                state.notes.append(f"At awkward sizes, strides and origins, {found.summary}.")
            made = self.proposer.draft(Choices.parse(best.values))
            state.source, state.demands = write_generator(made), made.context.demands.sentences
            if scalar := made.scalar_funcs:
                with progress("Profiling the winner"):
                    self._name_scalar_funcs(scalar, located.with_arguments(best.values), options)
            return

    def _name_scalar_funcs(self, scalar: dict[str, list[str]], job: Job, options: Options) -> None:
        try:
            costs = profile(job.workload, job.arguments, loops=0, **options).result.profile
        except HexrigError as error:
            self.state.notes.append(f"The winner could not be profiled: {error}")
            costs = None
        sizes = {cost.name: cost.seconds or cost.packets or 0 for cost in costs.funcs} if costs else {}
        shares = {name: size / sum(sizes.values()) for name, size in sizes.items() if size}
        for name, families in scalar.items():
            share = f", and takes {shares[name]:.0%} of the cost" if name in shares else ""
            self.state.notes.append(
                f"'{', '.join(families)}' is scalar code, as HVX has no floats or 64-bit integers{share}. Write it in "
                "integers of at most 32 bits."
            )

    def _any_is(self, status: str) -> bool:
        return any(each.result.status == status for each in self.state.candidates)

    def _job(self, choices: Choices) -> Job:
        timeouts, usual = _FIRST_TIMEOUTS, [each.outcome for each in self.state.ranking]
        if usual:
            longest = max(each.build_seconds for each in usual), max(each.run_seconds for each in usual)
            timeouts = (
                max(_LEAST_TIMEOUTS[0], _PATIENCE * longest[0]),
                max(_LEAST_TIMEOUTS[1], _PATIENCE * longest[1]),
            )
        return replace(
            self.state.job.with_arguments(choices.arguments()), usual_timeouts=timeouts, usual_sizes=self.sizes
        )

    def _measure(self, proposed: Iterable[Choices]) -> bool:
        """Run as many as the budget allows, and say whether there was any."""
        before = len(self.state.candidates)
        for job, outcome in self.dispatcher.run(
            map(self._job, itertools.islice(proposed, self.state.planned - before))
        ):
            self._take(job, outcome)
        return len(self.state.candidates) > before

    def _take(self, job: Job, outcome: Outcome) -> None:
        values = {name: value for name, value in job.arguments.items() if name.startswith(SCHEDULE_PREFIX)}
        self.state.candidates.append(Candidate(values, outcome))
        self.dispatcher.remember(job, outcome)
        if self.on_candidate:
            self.on_candidate(self.state, job, outcome)
