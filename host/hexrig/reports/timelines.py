"""The runs of each case in the order of the code that they ran, which need not be the order in which they were made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hexrig.model.results import Result
from hexrig.reports.matching import CaseKey, case_keys


class Step(NamedTuple):
    """One state of a case's code. Steps sort in the order of the history."""

    date: str  # of the commit, or else of the run
    depth: int
    commit: str
    edit: int  # 0 for the commit as it stands, and then each modified state in turn; without a commit, each run


@dataclass(frozen=True)
class Timeline:
    """The runs of one case, each with its step, in the order of the history."""

    runs: list[tuple[Step, Result]]
    current: Result  # the newest, unless that only visited an older commit

    @property
    def previous(self) -> Result | None:
        """The run that comes before the current one."""
        position = next(index for index, (_, run) in enumerate(self.runs) if run is self.current)
        return self.runs[position - 1][1] if position else None


def in_time_order(results: Iterable[Result]) -> list[Result]:
    """Sort results with the oldest first. Where a run does not say when it started, the given order stands."""
    runs = list(results)
    return sorted(runs, key=lambda run: run.started or "") if all(run.started for run in runs) else runs


def timelines(*sets: Sequence[Result]) -> list[dict[CaseKey, Timeline]]:
    """For each set of results, its cases in the order in which they first appear. A case has one key in all sets."""
    ordered = [in_time_order(results) for results in sets]
    every = [run for runs in ordered for run in runs]
    keys = dict(zip(map(id, every), case_keys(every), strict=True))
    places = _places(every)
    found = []
    for results, runs in zip(sets, ordered, strict=True):
        cases: dict[CaseKey, list[Result]] = {keys[id(run)]: [] for run in results}
        for run in runs:
            cases[keys[id(run)]].append(run)
        found.append({key: _timeline(own, places) for key, own in cases.items()})
    return found


def with_earlier_runs(results: Sequence[Result], history: Iterable[Result]) -> list[Result]:
    """Put before `results` the earlier runs of the same cases that the history holds."""
    kept, own = timelines(list(history), results)
    first = {key: min(run.started or "" for _, run in timeline.runs) for key, timeline in own.items()}
    earlier = [run for key in own if key in kept for _, run in kept[key].runs if (run.started or "") < first[key]]
    return [*in_time_order(earlier), *results]


def _places(runs: Sequence[Result]) -> dict[str | None, tuple[str, int]]:
    """The date and the depth of each commit.

    An older result has neither. Its commit goes by its first run, but stays before what ran later on a branch.
    """
    guessed: dict[str | None, tuple[str, int]] = {}
    latest = "9999"
    for age, run in enumerate(reversed(runs), 1):
        if run.checkout and not run.checkout.detached:
            latest = min(latest, run.checkout.committed)
        guessed[run.commit] = (min(run.started or "", latest), -age)
    return guessed | {run.commit: (run.checkout.committed, run.checkout.depth) for run in runs if run.checkout}


def _timeline(runs: Sequence[Result], places: dict[str | None, tuple[str, int]]) -> Timeline:
    steps: list[tuple[Step, Result]] = []
    edits: dict[str | None, tuple[int, str | None]] = {}  # for each commit, the last edit's number and its code
    clean: dict[object, str] = {}
    for run in runs:
        if not run.commit:
            minute = (run.started or "")[:16]
            edits[minute] = (edits.get(minute, (0,))[0] + 1, None)
            steps.append((Step(f"{minute}:60", 0, "", edits[minute][0]), run))
            continue
        modified = bool(run.checkout and run.checkout.modified)
        if run.source_hash and not modified:
            # Git was not asked about a file that the generator opens, nor about anything in an older result.
            build = (run.commit, run.checkout is None, run.halide_target, *sorted(run.tools.items()))
            modified = clean.setdefault(build, run.source_hash) != run.source_hash
        count, code = edits.get(run.commit, (0, None))
        if modified and (not count or code != run.source_hash):
            edits[run.commit] = (count + 1, run.source_hash)
        steps.append((Step(*places[run.commit], run.commit, edits[run.commit][0] if modified else 0), run))
    at, current = steps[0]
    for step, run in steps:
        if not (run.checkout and run.checkout.detached and at.commit and step[:2] < at[:2]):
            at, current = step, run
    return Timeline(sorted(steps, key=lambda pair: pair[0]), current)
