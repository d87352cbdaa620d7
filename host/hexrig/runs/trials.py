"""The runs on a device that one result rests on. docs/internals/checks.md has the method."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hexrig.binding.bind import Bound
from hexrig.checking.validation import chunks
from hexrig.checking.verdict import Observation
from hexrig.devices.runner import Execution, RunError, Runner
from hexrig.model.workload import Array
from hexrig.protocol.conditions import MEASURED, UNUSUAL, Conditions
from hexrig.protocol.job_file import Settings
from hexrig.protocol.report import Report
from hexrig.runs.races import Sharing, sharing_in
from hexrig.runs.reruns import Outcome, Reruns, agree, bits

_THREADS = 4


@dataclass(frozen=True)
class Trial:
    """What one run gave, which must be right, with the run that was measured."""

    execution: Execution
    seen: Observation
    if_right: str = ""  # a note for the result
    if_wrong: Callable[[], str] = str  # gives more for the error, and may run the pipeline again to find it


def trials(runner: Runner, bound: Bound, settings: Settings, *, checked: bool = True) -> Iterator[Trial]:
    """Yield each run of a call whose outputs must be right.

    The first and the last are the measured run, and the caller stops at the first that is wrong.

    A run whose outputs are those of the measured one, bit for bit, is left out, since it would be judged alike.
    """
    reruns = Reruns(runner, bound.call, settings)
    measured, outcomes = reruns.measured_and(UNUSUAL if checked else ())
    ended = [outcome for outcome in outcomes if isinstance(outcome, Execution)]
    sharing = sharing_in([run.report for run in ended], runner, partial(_report_of, bound, settings))
    causes: list[Callable[[], str]] = [partial(reruns.cause, *pair) for pair in zip(UNUSUAL, outcomes, strict=False)]
    threads = _threads_to_try(runner, settings, ended, sharing)
    if threads:
        outcomes.append(reruns.on_threads(threads))
        causes.append(lambda: f"whether its tasks run one after another or on {threads} threads. They race.")
    others = list(zip(outcomes, causes, strict=True))
    differing = [(outcome, cause) for outcome, cause in others if not agree(reruns.sampled(measured), outcome)]

    first = Trial(measured, _seen(bound, reruns, measured, outcomes, sharing.races))
    first = replace(first, if_right=f"A run on {threads} threads passed too." if threads else "")
    if differing and not (first.seen.faults or first.seen.unwritten or sharing.synchronised):
        yield replace(first, if_wrong=lambda: f"The output depends on {differing[0][1]()}")
    else:
        yield first
    for outcome, cause in differing:
        explain = partial(_right_only_as_usual, cause)
        if isinstance(outcome, RunError):
            raise RunError(f"{outcome}\n{explain()}", outcome.power_calls)
        outputs = bound.cropped(reruns.spliced(measured.outputs, outcome.outputs))
        yield Trial(measured, Observation(outputs), if_wrong=explain)
    if differing:
        yield replace(first, if_right="")


def _report_of(bound: Bound, settings: Settings, runner: Runner, conditions: Conditions) -> Report:
    outcome = Reruns(runner, bound.call, settings).under(conditions)
    if isinstance(outcome, RunError):
        raise outcome
    return outcome.report


def _right_only_as_usual(cause: Callable[[], str]) -> str:
    return f"The first run was right and another was not, so the outcome depends on {cause()}"


def _threads_to_try(runner: Runner, settings: Settings, ended: Sequence[Execution], sharing: Sharing) -> int | None:
    """Counts repeat only without threads, so a simulator's threads get a run of their own."""
    usual = runner.program.usual_threads
    if runner.platform.timed or (runner.program.warms_up and not usual):
        return None
    if settings.threads:
        return settings.threads if settings.threads > 1 else None
    if sharing.synchronised or any(run.report.rows("forked") for run in ended):
        return max(usual or 0, _THREADS)
    return usual if usual != 1 and any(run.report.rows("parallel") for run in ended) else None


def _seen(
    bound: Bound, reruns: Reruns, measured: Execution, outcomes: Sequence[Outcome], races: Sequence[str]
) -> Observation:
    """The measured run's outputs, with what the guards caught in any run."""
    ended = [outcome for outcome in outcomes if isinstance(outcome, Execution)]
    faults = dict.fromkeys(fault for run in (measured, *ended) for fault in run.stray_writes)
    unwritten: dict[str, Array] = {}
    other = next((run for run in outcomes[: len(UNUSUAL)] if isinstance(run, Execution)), None)
    # The two runs have different poisons, so they can agree only where every cell was written.
    if other and not agree(reruns.sampled(measured), other):
        marks = _holding(measured.outputs, MEASURED.output_byte)
        none = {name: np.zeros(array.shape, bool) for name, array in marks.items()}
        unwritten = _in_both(bound, marks, reruns.spliced(none, _holding(other.outputs, UNUSUAL[0].output_byte)))
    return Observation(bound.cropped(measured.outputs), unwritten, [*faults, *races])


def observe(runner: Runner, bound: Bound, settings: Settings, execution: Execution) -> Trial:
    """Gather what a check needs from a finished run. It may take another run to tell which cells were never written."""
    marks, unwritten = _holding(execution.outputs, settings.conditions.output_byte), {}
    if any(array.any() for array in marks.values()):
        other = replace(settings.conditions, output_byte=settings.conditions.output_byte ^ 0xFF)
        again = runner.run(bound.call, replace(settings, conditions=other, timed=False))
        unwritten = _in_both(bound, marks, _holding(again.outputs, other.output_byte))
    return Trial(execution, Observation(bound.cropped(execution.outputs), unwritten, execution.stray_writes))


def with_rarest_poison(settings: Settings, expected: Mapping[str, Array]) -> Settings:
    """Fill the outputs with a byte that no right cell consists of, if there is one, which spares `observe` its run."""
    counts = np.zeros(256, np.intp)
    for array in expected.values():
        ones = int.from_bytes(b"\1" * array.itemsize)
        for (cells,) in chunks(bits(array)):
            repeated = cells[cells % ones == 0] if ones > 1 else cells
            counts += np.bincount(repeated.astype(np.uint8), minlength=256)
    if not counts[settings.conditions.output_byte] or counts.all():
        return settings
    return replace(settings, conditions=replace(settings.conditions, output_byte=int(counts.argmin())))


def _holding(outputs: Mapping[str, Array], byte: int) -> dict[str, Array]:
    """Marks the cells that have this value in each of their bytes."""
    return {
        name: np.asarray(bits(array) == int.from_bytes(bytes([byte]) * array.itemsize))
        for name, array in outputs.items()
    }


def _in_both(bound: Bound, first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
    """A cell was never written if it holds the poison, whichever that is."""
    both = bound.cropped({name: np.asarray(marks & second[name]) for name, marks in first.items()})
    return {name: marks for name, marks in both.items() if marks.any()}
