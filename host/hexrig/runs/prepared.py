"""A case that is built and has its data and its check, and can be run as often as needed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec import structs

from hexrig.binding.bind import Bound, bind, expected_by_reference, with_scalars_of
from hexrig.binding.notes import explained_by
from hexrig.checking.expectation import Expectation
from hexrig.checking.host import HostBuild
from hexrig.checking.nudges import Nudges
from hexrig.checking.verdict import Check
from hexrig.devices.device import Device
from hexrig.devices.runner import Runner
from hexrig.loading.arguments import Arguments
from hexrig.loading.c_functions import calls_c_function
from hexrig.loading.cases import Case, load_case
from hexrig.loading.catalog import WorkloadSource
from hexrig.model.layouts import Region
from hexrig.model.measurement import Measurement
from hexrig.model.results import Result
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Settings
from hexrig.runs import provenance
from hexrig.runs.alignment import require_aligned
from hexrig.runs.estimating import core_for
from hexrig.runs.listings import write_listings
from hexrig.runs.options import Options, settings_for
from hexrig.runs.second_opinions import (
    allowing_for_rounding,
    with_other_scalars,
    with_simulated_dsp,
    without_the_pipeliner,
)
from hexrig.runs.trials import Trial, trials
from hexrig_toolchain import tools
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target

if TYPE_CHECKING:
    from hexrig.timing.cores import Core
    from hexrig.timing.estimates import Modelled

# Changes what is built, for tracing or profiling. The check stays that of the plain build.
Instrument = Callable[[Sources, Target], tuple[Sources, Target]]


@dataclass
class Run:
    """A result with its arrays, which are in NumPy's order."""

    result: Result
    outputs: dict[str, Array] = field(default_factory=dict)
    expected: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, Array] = field(default_factory=dict)
    text: str = ""  # what the pipeline printed, and the workload's review
    error: HexrigError | None = None  # only from `attempt`
    rebuilt: "Prepared | None" = field(default=None, repr=False)  # what ran, if LLVM had broken the first build


@dataclass(frozen=True)
class Prepared:
    """A case that is built for a device, with its data and its check. It can be run as often as needed."""

    case: Case
    runner: Runner
    bound: Bound
    check: Check
    variant: "Callable[[Case, Arguments, Sequence[str]], Prepared]"  # with more scalars, and more target features
    expect: Callable[[Bound], dict[str, Array]]  # the right outputs of any call
    ask_git: Callable[[], provenance.Provenance]  # once for all the calls of this build
    core: "Core | None" = None  # to estimate on

    @property
    def notes(self) -> list[str]:
        """What the compiler warned of, and what hexrig chose for the user."""
        demands = [f"For its schedule, {demand}" for demand in self.case.sources.main.demands]
        return [*self.runner.target.notes, *self.runner.pipeline.notes, *demands, *self.bound.notes]

    def run(self, settings: Settings) -> Run:
        """Run the case and judge it. It makes every trial, up to the first that is wrong."""
        with self.explaining():
            return self._run(settings)

    def explaining(self) -> AbstractContextManager[None]:
        """Add the notes to any error that the block raises, since they often hold its cause."""
        return explained_by(self.notes)

    def with_call(self, case: Case, bound: Bound) -> "Prepared":
        """The same build and the same kind of check, for other buffers."""
        check = replace(self.check, regions=bound.wanted, nudges=Nudges.of(bound, self.expect, self.runner))
        if check.expectation:
            check = replace(check, expectation=replace(check.expectation, compute=partial(self.expect, bound)))
        return replace(self, case=case, bound=bound, check=check)

    def _run(self, settings: Settings) -> Run:
        passed_too: list[str] = []
        for trial in trials(self.runner, self.bound, settings, checked=self.check.expectation is not None):
            run = self.conclude(trial, self.runner.measure(trial.execution, settings))
            if run.result.status == "failed":
                run.result.error = "\n".join(filter(None, [run.result.error, trial.if_wrong()]))
                return without_the_pipeliner(self, allowing_for_rounding(self, run, settings), settings)
            passed_too += filter(None, [trial.if_right])
        run.result.notes += passed_too
        if self.check.expectation:
            run = with_other_scalars(self, with_simulated_dsp(self, run, settings), settings)
        if self.core and run.result.status != "failed":
            self.add_estimate(run.result, settings, self.core)
        # An estimate has followed every access of the first item.
        if self.check.expectation and run.result.status != "failed" and (self.bound.call.items or not self.core):
            run.result.notes += require_aligned(self.runner, self.bound.call, settings)
        return run

    def add_estimate(self, result: Result, settings: Settings, core: "Core") -> "Modelled":
        """Add to a result an estimate of how long its call would take on this core."""
        from hexrig.timing.estimates import model_call

        modelled = model_call(self.runner, self.case.sources, self.bound.call, settings, core, result.packets)
        result.estimate, result.notes = modelled.estimate, result.notes + modelled.notes
        return modelled

    def conclude(self, trial: Trial, measurement: Measurement) -> Run:
        """Put a trial's cost and its verdict together, with where they came from."""
        verdict, runner = self.check.judge(trial.seen), self.runner
        result = Result(
            **structs.asdict(measurement),
            workload=self.case.name,
            params=dict(self.case.params),
            device=runner.device.name,
            target=runner.target.name,
            status="failed" if verdict.failures else "passed" if self.check.expectation else "unchecked",
            error="\n".join(verdict.failures) or None,
            validation=verdict.validation,
            halide_target=str(runner.target),
            limit=self.case.workload.limit if runner.target.hvx else None,
            started=provenance.now(),
            source_hash=runner.pipeline.source_hash,
            defaults=self.case.defaults,
            device_facts=dict(runner.device.site.system().facts),
        )
        self.ask_git().stamp(result)
        result.tools = tools.versions() | measurement.tools
        result.notes = [*self.notes, *measurement.notes, *verdict.notes]
        result.metrics = measurement.metrics | {name: float(value) for name, value in verdict.review.metrics.items()}
        text = "\n".join(filter(None, [*trial.execution.report.texts("print"), verdict.review.text]))
        return Run(result, trial.seen.outputs, self.check.expected, dict(self.bound.call.values), text)


def prepare(
    workload: WorkloadSource,
    arguments: Arguments,
    device: Device,
    options: Options,
    *,
    instrument: Instrument | None = None,
    checked_with: Arguments | None = None,
    like: Mapping[str, Region] | None = None,
) -> Prepared:
    """Build the workload, settle its inputs and choose its check. Nothing is measured yet.

    Without a reference, the output must be that of the workload with the arguments `checked_with`, or with its own.
    `like` is as for `bind`.
    """
    target, timeout = device.target(options.get("target", "hexagon")), settings_for(device, options).timeout
    device.platform(target)  # refuses an unsupported target before any work
    case = load_case(workload, arguments, target, timeout, options)
    needs_standard = checked_with is not None and not case.workload.reference
    standard = load_case(workload, checked_with or {}, target, timeout, options) if needs_standard else None
    return prepare_case(case, target, device, options, instrument=instrument, standard=standard, like=like)


def prepare_case(
    case: Case,
    target: Target,
    device: Device,
    options: Options,
    *,
    instrument: Instrument | None = None,
    standard: Case | None = None,
    like: Mapping[str, Region] | None = None,
) -> Prepared:
    """As `prepare`, for a case that is already loaded."""
    core = core_for(device, target, options)
    sources, built_for = instrument(case.sources, target) if instrument else (case.sources, target)
    by_host, standard = not (case.workload.reference or options.get("no_check")), standard or case
    if by_host and calls_c_function(case.workload):
        raise UsageError("A C function cannot be its own check. Give it a reference, or pass --no-check.")
    listings = write_listings(case, target, forms) if (forms := options.get("emit")) else []
    runner, host = gather(
        [
            lambda: Runner(sources, built_for, device),
            lambda: HostBuild(standard.sources, target) if by_host else None,
        ]
    )
    assert isinstance(runner, Runner)
    bound = bind(case, runner, pad=bool(options.get("pad")), like=like)
    if listings:
        bound = replace(bound, notes=[*bound.notes, f"The code is in {', '.join(map(str, listings))}."])

    def expect(call: Bound) -> dict[str, Array]:
        if isinstance(host, HostBuild):
            return host.outputs(call if standard is case else with_scalars_of(standard, call))
        return expected_by_reference(case, call)

    expectation = (
        None if options.get("no_check") else Expectation("host" if host else "reference", partial(expect, bound))
    )
    check = Check(case.workload, bound.wanted, expectation, options.get("tolerance"), Nudges.of(bound, expect, runner))

    def variant(like_this: Case, scalars: Arguments, features: Sequence[str]) -> Prepared:
        own, usual = (replace(each, bindings={**each.bindings, **scalars}) for each in (like_this, standard))
        plain: Options = {**options, "estimate": False, "core": None, "emit": ()}
        searched = None if standard is case else usual
        return prepare_case(own, target.with_features(*features), device, plain, standard=searched, like=like)

    ask_git = cache(partial(provenance.provenance_of, case.file, runner.pipeline.source_files))
    return Prepared(case, runner, bound, check, variant, expect, ask_git, core)
