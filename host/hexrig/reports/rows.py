"""Runs as the rows that every form of report draws on."""

from collections.abc import Sequence

from msgspec import Struct

from hexrig.model.measurement import Measure
from hexrig.model.results import Result
from hexrig.model.samples import summarize, timing_warnings
from hexrig.reports.cases import (
    CaseKey,
    abbreviator,
    case_key,
    cells_of,
    failure_text,
    headings_of,
    in_time_order,
    measure,
    params_text,
)
from hexrig.reports.comparison import Change, Comparison, comparable, compare, judge


class Row(Struct):
    """One run, with all that a report shows of it worked out."""

    run: Result
    case: int  # shared by the runs of one case
    newest: bool  # of its case
    params: str
    brief_params: str
    cost: Measure | None
    measures: dict[str, tuple[float, str]]  # as `cells_of` gives them
    failure: str
    notes: list[str]
    spread: float | None
    over_limit: float | None  # packets over the workload's limit
    ratio: float | None = None  # the cost over the baseline's
    ratio_of: str | None = None  # the measure that was compared
    verdict: str | None = None


class Table(Struct):
    """The contents of a report in any format: a row for each run, and how they compare with the baseline."""

    rows: list[Row]  # oldest first
    baseline: str  # what the ratios are against
    geometric_means: dict[str, float]
    missing: list[Result]
    notes: list[str]
    headings: dict[str, str]  # of the measures that the runs have, by unit

    @property
    def newest(self) -> list[Row]:
        """The row of each case's newest run, in the order of the cases."""
        return sorted((row for row in self.rows if row.newest), key=lambda row: row.case)


def tabulate(results: Sequence[Result], baseline: Sequence[Result] | None = None) -> Table:
    """Turn results into a report's rows.

    Without a baseline, the newest run of each case is set against the one before it.
    """
    cases: dict[CaseKey, list[Result]] = {case_key(run): [] for run in results}
    numbers = {key: number for number, key in enumerate(cases)}
    keyed = [(case_key(run), run) for run in in_time_order(results)]
    for key, run in keyed:
        cases[key].append(run)

    if baseline is None:
        pairs = [runs[-2:] for runs in cases.values() if len(runs) > 1]
        comparison = Comparison([judge(old, new) for old, new in pairs if comparable(old, new)], [], [])
    else:
        comparison = compare(baseline, results)
    changes = {id(change.new): change for change in comparison.changes}

    brief = abbreviator(results)
    rows = [_row(run, numbers[key], run is cases[key][-1], brief(run), changes.get(id(run))) for key, run in keyed]
    against = "previous run" if baseline is None else "baseline"
    missing, notes = list(comparison.missing), list(comparison.notes)
    return Table(rows, against, comparison.geometric_means, missing, notes, headings_of(results))


def _row(run: Result, case: int, newest: bool, brief_params: str, change: Change | None) -> Row:
    cost = measure(run)
    warnings = timing_warnings(run.seconds or [], run.power.celsius_before, run.power.celsius_after)
    return Row(
        run=run,
        case=case,
        newest=newest,
        params=params_text(run.params),
        brief_params=brief_params,
        cost=cost,
        measures=cells_of(run),
        failure=failure_text(run),
        notes=list(dict.fromkeys([*run.notes, *warnings])),
        spread=summarize(run.seconds).spread if run.seconds else None,
        over_limit=cost.value / run.limit if cost and cost.unit == "packets" and run.limit else None,
        ratio=change.ratio if change else None,
        ratio_of=change.unit if change else None,
        verdict=change.verdict if change else None,
    )
