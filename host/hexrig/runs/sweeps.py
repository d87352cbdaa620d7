"""Checks one build of a pipeline over awkward sizes, strides and origins."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Unpack

from hexrig.binding.bind import Bound, bind
from hexrig.binding.references import takes_origins
from hexrig.devices.runner import RunError
from hexrig.loading.arguments import Arguments, for_record
from hexrig.loading.cases import Case
from hexrig.loading.catalog import WorkloadSource
from hexrig.model.layouts import round_up
from hexrig.protocol.job_file import Settings
from hexrig.runs.api import error_result
from hexrig.runs.commands import run_command
from hexrig.runs.options import Options, settings_for, using_device
from hexrig.runs.prepared import Prepared, Run, prepare
from hexrig.runs.shapes import Shape, Shapes
from hexrig.runs.shrinking import shrink
from hexrig_toolchain.errors import BuildError, DeviceError, HexrigError, UsageError
from hexrig_toolchain.processes import CORES, gather
from hexrig_toolchain.progress import progress

# The sizes at which one axis stays while another varies: with a tail if the pipeline takes one, and else without.
_USUAL_WIDTHS, _USUAL_HEIGHTS = (259, 256, 384), (19, 16, 48, 128)
_BLIND_REFERENCE = (
    "A reference cannot see where an array starts. If the algorithm depends on its coordinates, give the reference "
    "a parameter such as `input_origin`, or sweep with --no-origins."
)


@dataclass
class SweptCase:
    """One case of a sweep. "rejected" is the pipeline's refusal, and "unchecked" the reference's."""

    arguments: Arguments  # for `hexrig.run`
    status: Literal["passed", "failed", "rejected", "unchecked"]
    reason: str = ""  # why it did not pass
    run: Run | None = None  # of the first case that passed, and of a failure


@dataclass
class Sweep:
    """What a sweep found. It ends at its first failure."""

    cases: list[SweptCase]
    failure: SweptCase | None = None  # the smallest that was found
    command: str | None = None  # reproduces that failure
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Literal["passed", "failed"]:
        """Whether every case that could be checked was right."""
        return "failed" if self.failure else "passed"

    @property
    def passed(self) -> int:
        """How many cases ran and were right."""
        return sum(case.status == "passed" for case in self.cases)

    @property
    def skipped(self) -> int:
        """How many cases the pipeline or the reference did not take."""
        return sum(case.status in ("rejected", "unchecked") for case in self.cases)

    @property
    def summary(self) -> str:
        """The counts, as one line."""
        counts = Counter[str](case.status for case in self.cases)
        parts = [f"{self.passed} passed", f"{counts['rejected']} skipped as the pipeline rejects them"]
        parts += [f"{counts['unchecked']} skipped as they cannot be checked"] if counts["unchecked"] else []
        parts += ["1 failed"] if self.failure else []
        return f"{len(self.cases)} case{'s' * (len(self.cases) != 1)}: {', '.join(parts)}"

    @property
    def findings(self) -> list[str]:
        """The smallest failure with its command, and the notes."""
        failure = [f"The smallest failure: {self.command}", self.failure.reason] if self.failure else []
        return [*failure, *self.notes]


def sweep(
    workload: WorkloadSource,
    arguments: Arguments | None = None,
    *,
    strides: bool = True,
    origins: bool = True,
    checked_with: Arguments | None = None,
    **options: Unpack[Options],
) -> Sweep:
    """Check a workload over awkward sizes, strides and origins with one build, and shrink the first failure.

    Wrong output or a crash gives the status "failed". A sweep in which nothing could be checked raises a UsageError.
    Without a reference, the output must be that of the workload with the arguments `checked_with`, or with its own.
    """
    if options.get("no_check"):
        raise UsageError("A sweep is made to check values, so it does not take no_check.")
    with using_device(options) as device:
        settings = replace(settings_for(device, options), iterations=1)
        first = prepare(workload, arguments or {}, device, options, checked_with=checked_with)
        trier = _Trier(workload, arguments or {}, options, replace(first, core=None), settings)
        shapes = trier.shapes
        planned = shapes.awkward(trier.usual(), strides=strides, origins=origins)
        found = Sweep(trier.until_failure([*[None] * shapes.has_given_data, *planned]))
        if (last := found.cases[-1]).status == "failed":
            shape = next((shape for shape, case in trier.tried.items() if case is last), None) or shapes.base
            # Every further run that hangs would take as long again.
            if "--timeout" not in last.reason and trier.fails(shape):
                with progress("Shrinking the failure"):
                    last = trier.tried[shape := shrink(shape, shapes, trier.fails)]
            found.failure, found.command = last, run_command(workload, last.arguments, options)
            if (
                any(shape.shifts)
                and first.case.workload.reference
                and not takes_origins(first.case, first.runner.signature)
            ):
                found.notes.append(_BLIND_REFERENCE)
        elif not any(case.status == "passed" for case in found.cases[shapes.has_given_data :]):
            raise UsageError(f"The sweep checked nothing. {found.summary}. Of the last one:\n{last.reason}")
    if unchecked := next((case for case in found.cases if case.status == "unchecked"), None):
        found.notes.append(f"A case that cannot be checked: {run_command(workload, unchecked.arguments, options)}")
    if fixed := shapes.fixed_sides():
        found.notes.append(f"These keep their size: {', '.join(fixed)}." if shapes.axes else "No size can vary.")
    return found


class _Trier:
    """Runs the cases of one build, each at most once. The shape None is the call as it was given."""

    def __init__(
        self, workload: WorkloadSource, arguments: Arguments, options: Options, first: Prepared, settings: Settings
    ) -> None:
        self._workload, self._arguments, self._options = workload, arguments, options
        self._first, self._settings = first, settings
        self.shapes = Shapes(first.case, first.bound)
        self.tried: dict[Shape | None, SweptCase] = {}

    def usual(self) -> Shape:
        """A small case that the pipeline takes."""
        shapes = self.shapes
        choices = [
            [
                shapes.fitted(axis, round_up(extent, shapes.shift_step(axis) or 1))
                for extent in (_USUAL_HEIGHTS if axis else _USUAL_WIDTHS)
            ]
            for axis in range(len(shapes.axes))
        ]
        if self._takes(shape := replace(shapes.base, extents=tuple(each[0] for each in choices))):
            return shape
        shape = shapes.base
        for axis, extents in enumerate(choices):
            shape = next(filter(self._takes, map(partial(shape.with_extent, axis), extents)), shape)
        return shape

    def until_failure(self, planned: Sequence[Shape | None]) -> list[SweptCase]:
        """The cases in order, up to the first that fails."""
        failed = [len(planned)]

        def attempt(index: int) -> None:
            if index < min(failed) and self.fails(planned[index]):
                failed.append(index)

        with progress(f"Checking {len(planned)} cases"):
            workers = 1 if self._first.runner.device.is_remote else CORES
            gather([partial(attempt, index) for index in range(len(planned))], workers=workers)
        cases = [self.tried[shape] for shape in planned[: min(failed) + 1]]
        for case in [case for case in cases if case.status == "passed"][1:]:
            case.run = None
        return cases

    def fails(self, shape: Shape | None) -> bool:
        """Whether the case gives wrong output or crashes."""
        if shape not in self.tried:
            self.tried[shape] = self._try(shape)
        return self.tried[shape].status == "failed"

    def _changed(self, values: Arguments, shape: Shape | None) -> dict[str, object]:
        if shape is None:
            return dict(values)
        kept = {name: value for name, value in values.items() if name not in self.shapes.outdated}
        return kept | self.shapes.arguments(shape)

    def _bind(self, shape: Shape) -> tuple[Case, Bound]:
        first = self._first
        params = {name: for_record(value) for name, value in self._changed(first.case.params, shape).items()}
        case = replace(first.case, bindings=self._changed(first.case.bindings, shape), params=params)
        return case, bind(case, first.runner, pad=bool(self._options.get("pad")), after=first.bound)

    def _takes(self, shape: Shape) -> bool:
        try:
            self._bind(shape)
        except (UsageError, RunError):
            return False
        return True

    def _try(self, shape: Shape | None) -> SweptCase:
        arguments, prepared = self._changed(self._arguments, shape), None
        try:
            prepared = self._first.with_call(*self._bind(shape)) if shape else self._first
            run = prepared.run(self._settings)
        except HexrigError as error:
            if isinstance(error, UsageError) and (not prepared or str(error).startswith("The pipeline refuses")):
                return SweptCase(arguments, "rejected", str(error))
            if isinstance(error, UsageError) and prepared and not _has_expected_values(prepared):
                return SweptCase(arguments, "unchecked", str(error))
            if isinstance(error, BuildError | DeviceError) and not isinstance(error, RunError):
                raise
            run = Run(error_result(error, self._workload, arguments, self._options), error=error)
        return SweptCase(
            arguments, "passed" if run.result.status == "passed" else "failed", run.result.error or "", run
        )


def _has_expected_values(prepared: Prepared) -> bool:
    try:
        return bool(prepared.check.expected)
    except UsageError:
        return False
