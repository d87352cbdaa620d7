"""A case that is built and has its data, and can be run and judged as often as needed."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from hexrig.binding.bind import Bound, bind, rebind
from hexrig.binding.references import call_reference, fitted
from hexrig.checking import validation
from hexrig.devices.device import Device, open_device
from hexrig.devices.runner import Execution, Runner
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import Case, load_case
from hexrig.loading.catalog import WorkloadSource, users_code
from hexrig.model.layouts import crop
from hexrig.model.results import Power, Result
from hexrig.model.samples import timing_warnings
from hexrig.model.workload import Array, Review, Tolerance
from hexrig.protocol.job_file import Settings
from hexrig.runs import provenance
from hexrig_toolchain import tools
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target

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


@dataclass(frozen=True)
class Expectation:
    against: Literal["reference", "host", "none"]
    outputs: dict[str, Array] = field(default_factory=dict)
    note: str | None = None


@dataclass
class Prepared:
    case: Case
    runner: Runner
    bound: Bound
    host: Runner | HexrigError | None  # the same generator for this computer, where that is the check
    tolerance: float | Tolerance | None = None  # over the workload's own

    def run(self, settings: Settings) -> Run:
        settings = replace(settings, timed=self.runner.platform.timed)
        if (usual := self.runner.program.usual_threads) and (threads := settings.threads or usual) > 1:
            return self._threaded_then_counted(replace(settings, threads=threads), counted_on=1)
        if self.runner.program.warms_up:
            settings = replace(settings, timed=True, iterations=1)
        if not settings.threads or settings.timed:
            return self.judge(self.runner.run(self.bound.call, settings), settings)
        return self._threaded_then_counted(settings, counted_on=None)

    def _threaded_then_counted(self, settings: Settings, counted_on: int | None) -> Run:
        """Counts repeat only without threads, so a simulator's threads get a run of their own."""
        threaded = self.judge(self.runner.run(self.bound.call, settings), settings)
        if threaded.result.status != "passed":
            return threaded
        counted = self.run(replace(settings, threads=counted_on))
        counted.result.notes.append(f"A run on {settings.threads} threads passed too.")
        return counted

    def judge(self, execution: Execution, settings: Settings) -> Run:
        result = self._measured(execution, settings)
        run = Run(result, _wanted(execution, self.bound), self.expectation.outputs, dict(self.bound.call.values))
        failures = [*self._compare(run, self._unwritten(execution, settings)), *execution.stray_writes]
        texts = execution.report.texts("print")
        if self.case.workload.review and not failures:
            with users_code("The review"):
                review = self.case.workload.review(run.outputs)
            if not isinstance(review, Review):
                raise UsageError(f"The review must return a hexrig.Review, not {type(review).__name__}.")
            result.metrics |= {name: float(value) for name, value in review.metrics.items()}
            result.notes += review.notes
            texts.append(review.text)
            failures += [review.failure] if review.failure else []
        if failures:
            result.status, result.error = "failed", "\n".join(failures)
        run.text = "\n".join(filter(None, texts))
        return run

    @cached_property
    def expectation(self) -> Expectation:
        if self.case.workload.reference:
            call, wanted, padded = self.bound.call, self.bound.wanted, self.bound.padded
            arrays = self.bound.referenced or call_reference(self.case, call.signature, call.values)
            parts = {name: fitted(name, arrays[name], call.layouts[name], wanted[name], padded) for name in wanted}
            return Expectation("reference", parts)
        reason: object = self.host
        if isinstance(self.host, Runner):
            try:
                bound = rebind(self.bound, self.host)
                execution = self.host.run(bound.call, Settings(timeout=self.runner.timeout))
                return Expectation("host", _wanted(execution, bound))
            except HexrigError as error:
                reason = error
        why = (
            f"its host build cannot serve as one: {str(reason).strip()[:400]}" if reason else "this is its host build."
        )
        return Expectation("none", note=f"The values were not checked. The workload has no reference, and {why}")

    def _measured(self, execution: Execution, settings: Settings) -> Result:
        runner, report, finished = self.runner, execution.report, execution.finished
        result = Result(
            workload=self.case.name,
            params=dict(self.case.params),
            device=runner.device.name,
            target=runner.target.name,
            status="passed",
            power=Power(
                requested=str(settings.power) if settings.power else None,
                celsius_before=finished.celsius_before,
                celsius_after=finished.celsius_after,
            ),
            halide_target=str(runner.target),
            heap_bytes=report.last("heap"),
            stack_bytes=report.last("stack"),
            limit=self.case.workload.limit if runner.target.hvx else None,
            notes=list(self.bound.notes),
            started=provenance.now(),
            source_hash=runner.pipeline.source_hash,
            commit=provenance.git_commit(self.case.folder),
            tools=dict(tools.versions()),
            device_facts=dict(runner.device.site.system().facts),
        )
        runner.platform.measure(finished, report, result)
        if result.seconds:
            result.notes += timing_warnings(result.seconds, finished.celsius_before, finished.celsius_after)
        return result

    def _unwritten(self, execution: Execution, settings: Settings) -> dict[str, Array]:
        """The runner can only count them. They are the cells that hold the poison, whichever it is."""
        if not execution.report.rows("unwritten"):
            return {}
        swapped = replace(settings, poisons=settings.poisons[::-1], timed=False)
        runs = (execution, self.runner.run(self.bound.call, swapped))
        first, second = (
            {name: _holds(array, run.report.numbers("poison")[-1]) for name, array in _wanted(run, self.bound).items()}
            for run in runs
        )
        return {name: first[name] & second[name] for name in first}

    def _compare(self, run: Run, unwritten: dict[str, Array]) -> list[str]:
        check, expectation = run.result.validation, self.expectation
        check.against = expectation.against
        run.result.notes += [expectation.note] if expectation.note else []
        for name, actual in run.outputs.items():
            expected = expectation.outputs.get(name, actual)
            asked = self.case.workload.tolerance if self.tolerance is None else self.tolerance
            asked = asked.get(name) if isinstance(asked, Mapping) else asked
            tolerance = validation.tolerance_for(asked, actual.dtype, expected)
            check.absolute, check.relative = (
                max(check.absolute, tolerance.absolute),
                max(check.relative, tolerance.relative),
            )
            if mismatch := validation.compare(
                name, actual, expected, tolerance, self.bound.wanted[name], unwritten.get(name)
            ):
                check.mismatches.append(mismatch)
                check.picture = check.picture or _picture(actual, expected, tolerance, unwritten.get(name))
            elif expectation.outputs and (weakness := validation.weakness(name, actual)):
                run.result.notes.append(weakness)
        values_differ = any(not mismatch.unwritten for mismatch in check.mismatches)
        if values_differ and expectation.against == "host" and "strict_float" not in self.runner.target.features:
            run.result.notes.append(
                "Processors round floats differently. If the pipeline has any, allow for that with --tolerance, "
                f"or build both sides alike with -t {self.runner.target.name}-strict_float."
            )
        return [validation.describe_mismatch(mismatch) for mismatch in check.mismatches]


def _wanted(execution: Execution, bound: Bound) -> dict[str, Array]:
    return {
        name: crop(array, bound.call.layouts[name].region, bound.wanted[name])
        for name, array in execution.outputs.items()
    }


def _holds(array: Array, byte: int) -> Array:
    bits = array.view(f"u{array.itemsize}")
    return np.asarray(bits == int.from_bytes(bytes([byte]) * array.itemsize))


def _picture(actual: Array, expected: Array, tolerance: Tolerance, unwritten: Array | None) -> str:
    from hexrig.formats.pictures import difference_picture

    wrong = validation.wrong_mask(actual, expected, tolerance) | (False if unwritten is None else unwritten)
    return base64.b64encode(difference_picture(expected, wrong)).decode()


def prepare(
    workload: WorkloadSource,
    arguments: Arguments,
    device: Device,
    target: str,
    *,
    timeout: float = tools.DEFAULT_TIMEOUT_SECONDS,
    instrument: Instrument | None = None,
    checked_by: Sources | None = None,
) -> Prepared:
    """Build the workload and settle its inputs. Nothing is measured yet.

    Without a reference, the check is the host build of `checked_by`, or else of the workload's own sources.
    """
    plain = device.target(target)
    device.platform(plain)  # refuses an unsupported target before any work
    case = load_case(workload, arguments, plain, timeout)
    sources, built_for = instrument(case.sources, plain) if instrument else (case.sources, plain)

    def build_for_host() -> Runner | HexrigError | None:
        if case.workload.reference or (plain.kind == "host" and not checked_by):
            return None
        try:
            return Runner(checked_by or case.sources, host_counterpart(plain), open_device())
        except HexrigError as error:
            return error

    runner, host = gather([lambda: Runner(sources, built_for, device), build_for_host])
    assert isinstance(runner, Runner)
    return Prepared(case, runner, bind(case, runner), host)


def host_counterpart(target: Target) -> Target:
    """This computer, with those of the target's features that change the values or the signature."""
    return Target.parse("host").with_features(*target.features & {"strict_float", "user_context"})
