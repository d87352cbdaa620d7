"""Two sets of results, case by case: what became slower, faster or wrong."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hexrig.model.measurement import MEASURES, Measure
from hexrig.model.results import Result
from hexrig.reports.cases import ignores_power, measure, place, ranked_cost, timing_notes, title
from hexrig.reports.matching import CaseKey
from hexrig.reports.timelines import timelines
from hexrig_toolchain.errors import UsageError

# Counts are exact, so this only says how much growth is welcome.
COUNT_THRESHOLD = 0.01
# The samples of one run share a memory layout and a temperature. Two runs of one binary differ by a few percent
# that no test on those samples can see.
TIME_THRESHOLD = 0.05
SIGNIFICANCE = 0.05
# With fewer on each side, no ordering of the samples reaches SIGNIFICANCE.
FEWEST_FOR_TEST = 4

Verdict = Literal[
    "slower", "faster", "same", "not significant", "newly failing", "still failing", "fixed", "new", "unchecked"
]

_AXES = {"device": "device", "target": "target", "power": "power mode"}


@dataclass(frozen=True)
class Change:
    """What became of one case between its old run and its new one."""

    old: Result | None
    new: Result
    verdict: Verdict
    ratio: float | None = None  # the new cost over the old
    p_value: float | None = None  # for timings that moved by more than the threshold
    warnings: Sequence[str] = ()
    costs: tuple[Measure, Measure] | None = None  # the old and the new, where they repeat exactly

    @property
    def unit(self) -> str | None:
        """The measure whose costs give the ratio."""
        cost = self.costs[1] if self.costs else measure(self.new)
        return cost.unit if cost and self.ratio is not None else None

    @property
    def regressed(self) -> bool:
        """Whether the case became slower, began to fail, or is no longer checked."""
        return self.verdict in ("slower", "newly failing") or (
            self.verdict == "unchecked" and bool(self.old and self.old.status == "passed")
        )


@dataclass(frozen=True)
class Comparison:
    """Two sets of results, compared case by case. `missing` has the cases that only the old set ran."""

    changes: Sequence[Change]  # one for each case of the new results
    missing: Sequence[Result]  # the old cases that the new results lack
    notes: Sequence[str]

    @property
    def regressions(self) -> list[Change]:
        """The changes that are for the worse."""
        return [change for change in self.changes if change.regressed]

    @property
    def geometric_means(self) -> dict[str, float]:
        """The geometric mean of the cost ratios, for each unit.

        A mean over packets and seconds together would mean nothing.
        """
        ratios: dict[str, list[float]] = {}
        for change in self.changes:
            if change.unit and change.ratio and math.isfinite(change.ratio):
                ratios.setdefault(change.unit, []).append(change.ratio)
        return {unit: statistics.geometric_mean(values) for unit, values in ratios.items()}


def compare(
    old: Sequence[Result],
    new: Sequence[Result],
    *,
    threshold: float | None = None,
    estimates: bool = True,
    ignore_names: bool = False,
) -> Comparison:
    """Match the newest run of each case, and judge each pair.

    `threshold` is a fraction: by default 0.01 for counts and 0.05 for timings. Where each side has a single device,
    target or power mode, cases match across it, so that one phone can be compared with another.
    Two runs that were both estimated on one core are judged by that and not by packets, unless `estimates` is False.
    With `ignore_names`, cases match whatever their workloads are called, so that two kernels can be compared.
    """
    if threshold is not None and not 0 <= threshold < math.inf:
        raise UsageError("The threshold must be a number, zero or more.")
    before, after = ({key: each.current for key, each in cases.items()} for cases in timelines(old, new))
    crossed, notes = _crossed_axes(before, after)
    if ignore_names:
        if any(len({run.workload for run in runs}) > 1 for runs in (old, new)):
            raise UsageError("To compare workloads of different names, each side must hold just one.")
        # A workload's file gives the data that a bare generator takes as parameters.
        crossed += ["workload", "file", *["params"] * (len(before) == len(after) == 1)]

    moved = _moved_files(before, after)
    notes += [f"The file differs: {was} before, {now} now." for (_, was), now in moved.items() if was and now]

    def shared(key: CaseKey) -> CaseKey:
        file = moved.get((key.workload, key.file), key.file)
        return key._replace(file=file)._replace(**dict.fromkeys(crossed, ""))  # type: ignore[arg-type]

    unmatched = {shared(key): result for key, result in before.items()}
    changes = [
        judge(unmatched.pop(shared(key), None), result, threshold, estimates=estimates) for key, result in after.items()
    ]
    if all(change.old is None for change in changes):
        raise UsageError(
            f"The two results have no case in common, so nothing can be compared. "
            f"The old hold {_example(old)}, and the new hold {_example(new)}."
        )
    return Comparison(changes, list(unmatched.values()), notes)


def judge(old: Result | None, new: Result, threshold: float | None = None, *, estimates: bool = True) -> Change:
    """What became of one case. A run that was not checked is neither a pass nor a fix."""
    was_failing = bool(old and old.status in ("failed", "error"))
    if new.status == "unchecked":
        return Change(old, new, "unchecked")
    if new.status != "passed":
        return Change(old, new, "still failing" if was_failing else "newly failing")
    if old is None or old.status == "unchecked":
        return Change(old, new, "new")
    if was_failing:
        return Change(old, new, "fixed")
    if not comparable(old, new):
        raise UsageError(
            f"Cannot compare {title(new)}: the old run ({place(old)}) has {_measured(old)}, and the new run "
            f"({place(new)}) has {_measured(new)}. One cannot be turned into the other; run both on the same device."
        )
    cores = {run.estimate and run.estimate.core for run in (old, new)}
    before, after = map(ranked_cost if estimates and len(cores) == 1 else measure, (old, new))
    if before is None or after is None:
        return Change(old, new, "same")
    ratio = after.value / before.value if before.value else math.inf if after.value else 1.0
    if threshold is None:
        threshold = TIME_THRESHOLD if MEASURES[after.unit].is_noisy else COUNT_THRESHOLD
    # Not `ratio - 1`, whose rounding would put 101 against 100 over a threshold of 1%.
    moved = abs(after.value - before.value) > threshold * before.value
    verdict: Verdict = "same" if not moved else "slower" if ratio > 1 else "faster"
    if not MEASURES[after.unit].is_noisy:
        why = "Only one run has an estimate" if None in cores else "The estimates are for different cores"
        warnings = [f"{why}, so {after.unit} are compared."] if estimates and len(cores) > 1 else []
        return Change(old, new, verdict, ratio, warnings=warnings, costs=(before, after))
    return _judge_timings(old, new, verdict, ratio)


def comparable(old: Result, new: Result) -> bool:
    """Whether two runs can be set against each other, as they cannot if both passed with unlike kinds of cost."""
    return old.status != "passed" or new.status != "passed" or _measured(old) == _measured(new)


def _judge_timings(old: Result, new: Result, verdict: Verdict, ratio: float) -> Change:
    before, after = old.seconds or [], new.seconds or []
    warnings = [f"{side} run: {warning}" for side, run in (("Old", old), ("New", new)) for warning in timing_notes(run)]
    if verdict == "same":
        return Change(old, new, verdict, ratio, warnings=warnings)
    if min(len(before), len(after)) < FEWEST_FOR_TEST:
        warnings.append(f"A significance test needs {FEWEST_FOR_TEST} samples on each side; raise --iterations.")
        apart = min(after) > max(before) or max(after) < min(before)
        return Change(old, new, verdict if apart else "not significant", ratio, warnings=warnings)

    from scipy.stats import mannwhitneyu

    # By rank, because timings have a long slow tail that would mislead a t-test.
    p_value = float(mannwhitneyu(before, after).pvalue)
    return Change(old, new, verdict if p_value < SIGNIFICANCE else "not significant", ratio, p_value, warnings)


def _crossed_axes(old: Mapping[CaseKey, Result], new: Mapping[CaseKey, Result]) -> tuple[list[str], list[str]]:
    """The axes that hold one value in the old results and another in the new, with a note on each."""
    axes, notes = [], []
    for axis, noun in _AXES.items():
        before, after = ({getattr(key, axis) for key in keys} for keys in (old, new))
        if len(before) == len(after) == 1 and before != after:
            axes.append(axis)
            notes.append(f"The {noun} differs: {before.pop() or 'none'} before, {after.pop() or 'none'} now.")
    if "power" in axes and any(map(ignores_power, new.values())):
        notes.append("No power mode was applied on a CPU, so the mode explains no difference there.")
    old_tools, new_tools = (
        {name: version for run in runs.values() for name, version in run.tools.items()} for runs in (old, new)
    )
    notes += [
        f"The version of {name} differs: {old_tools[name]} before, {version} now."
        for name, version in new_tools.items()
        if old_tools.get(name, version) != version
    ]
    return axes, notes


def _moved_files(old: Collection[CaseKey], new: Collection[CaseKey]) -> dict[tuple[str, str], str]:
    """For a workload and its old file, the other file that it now comes from, where each side has only one.

    A baseline may have been made in a copy that nothing ties to this one.
    """
    sides = [{(key.workload, key.file) for key in keys} for keys in (old, new)]
    counts = [Counter(workload for workload, _ in side) for side in sides]
    now = dict(sides[1])
    return {
        (workload, file): now[workload]
        for workload, file in sorted(sides[0] - sides[1])
        if counts[0][workload] == counts[1][workload] == 1
    }


def _measured(result: Result) -> str:
    cost = measure(result)
    return MEASURES[cost.unit].origin if cost else "neither a count nor a time"


def _example(results: Sequence[Result]) -> str:
    return f"{title(results[0])} ({place(results[0])}) with {_measured(results[0])}" if results else "no runs"
