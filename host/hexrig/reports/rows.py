"""Runs as the rows that every form of report draws on."""

from collections.abc import Sequence

from msgspec import Struct

from hexrig.model.measurement import Measure
from hexrig.model.results import Result
from hexrig.model.samples import summarize
from hexrig.reports.cases import (
    abbreviator,
    cells_of,
    failure_text,
    headings_of,
    ignores_power,
    measure,
    notes_of,
    over_limit,
    params_text,
    short_commit,
    version_text,
)
from hexrig.reports.comparison import Change, Comparison, comparable, compare, judge
from hexrig.reports.matching import CaseKey
from hexrig.reports.timelines import Step, in_time_order, timelines
from hexrig_toolchain.fingerprints import digest

_LINK_LETTERS = 10


class Against(Struct):
    """The run that another was judged against."""

    cost: str  # in the measure that was compared, or else its status
    value: float | None
    version: str
    started: str | None


class Row(Struct):
    """One run, with all that a report shows of it worked out."""

    run: Result
    case: int  # shared by the runs of one case
    link: str  # names the case in any report
    modes: int  # shared by the cases that differ only in their power mode
    name: str  # the workload's, with its folder where projects share it
    step: int  # in `Table.steps`
    modified: bool
    newest: bool  # whether it stands for its case
    code: str  # shared by the runs of the same code
    older_code: bool  # than the case last ran, in any power mode
    params: str
    brief_params: str
    cost: Measure | None
    measures: dict[str, tuple[float, str]]  # as `cells_of` gives them
    parts: dict[str, float] | None  # of the estimated cycles
    ignores_power: bool
    failure: str
    notes: list[str]
    warnings: list[str]  # those notes that put the result in doubt
    spread: float | None
    over_limit: float | None  # packets over the workload's limit
    ratio: float | None = None  # the cost over the baseline's
    ratio_of: str | None = None  # the measure that was compared
    verdict: str | None = None
    regressed: bool = False
    against: Against | None = None
    rank: int = 0  # of its case, with the regressions first


class Table(Struct):
    """The contents of a report in any format: a row for each run, and how they compare with the baseline."""

    rows: list[Row]  # oldest first
    steps: list[str]  # the states of the code, in the order of the history
    baseline: str  # what the ratios are against
    baseline_versions: list[str]
    geometric_means: dict[str, float]
    missing: list[Result]
    notes: list[str]
    headings: dict[str, str]  # of the measures that the runs have, by unit

    @property
    def newest(self) -> list[Row]:
        """The row that stands for each case, with the regressions first."""
        return sorted((row for row in self.rows if row.newest), key=lambda row: row.rank)


def tabulate(results: Sequence[Result], baseline: Sequence[Result] | None = None) -> Table:
    """Turn results into a report's rows.

    Without a baseline, the newest run of each case is set against the one before it.
    """
    (cases,) = timelines(results)
    if baseline is None:
        pairs = [(each.previous, each.current) for each in cases.values()]
        comparison = Comparison([judge(old, new) for old, new in pairs if old and comparable(old, new)], [], [])
    else:
        comparison = compare(baseline, results)
    changes = {id(change.new): change for change in comparison.changes}

    in_time = in_time_order(results)
    order = {id(run): index for index, run in enumerate(in_time)}
    in_any_mode = {
        key._replace(power=""): each.current
        for key, each in sorted(cases.items(), key=lambda item: order[id(item[1].current)])
    }
    families = {key: number for number, key in enumerate(in_any_mode)}
    steps = {step: n for n, step in enumerate(sorted({step for each in cases.values() for step, _ in each.runs}))}
    brief = abbreviator(each.current for each in cases.values())
    rows: dict[int, Row] = {}
    for number, (key, timeline) in enumerate(cases.items()):
        link, family = _link(key), key._replace(power="")
        for step, run in timeline.runs:
            cost, (notes, warnings), code = measure(run), notes_of(run), _code(run)
            rows[id(run)] = Row(
                run=run,
                case=number,
                link=link,
                modes=families[family],
                name=key.name,
                step=steps[step],
                modified=bool(step.commit and step.edit),
                newest=run is timeline.current,
                code=code,
                older_code=_ran_other_code(run, in_any_mode[family]),
                params=params_text(run.params),
                brief_params=brief(run),
                cost=cost,
                measures=cells_of(run),
                parts=run.estimate.split.parts if cost and run.estimate else None,
                ignores_power=ignores_power(run),
                failure=failure_text(run),
                notes=notes,
                warnings=warnings,
                spread=summarize(run.seconds).spread if cost and run.seconds else None,
                over_limit=over_limit(run),
            )
    for run_id, change in changes.items():
        _add_change(rows[run_id], change)
    ranks = {row.case: rank for rank, row in enumerate(sorted((r for r in rows.values() if r.newest), key=_urgency))}
    for row in rows.values():
        row.rank = ranks[row.case]
    return Table(
        rows=[rows[id(run)] for run in in_time],
        steps=list(map(_step_text, steps)),
        baseline="previous run" if baseline is None else "baseline",
        baseline_versions=list(dict.fromkeys(filter(None, map(version_text, baseline or ())))),
        geometric_means=comparison.geometric_means,
        missing=list(comparison.missing),
        notes=list(comparison.notes),
        headings=headings_of(results),
    )


def _link(key: CaseKey) -> str:
    return digest(key._replace(params=sorted(key.params)))[:_LINK_LETTERS]  # type: ignore[arg-type]


def _code(run: Result) -> str:
    return run.source_hash or run.commit or ""


def _ran_other_code(run: Result, last: Result) -> bool:
    if run.source_hash and last.source_hash:
        return run.source_hash != last.source_hash
    # What did not build has no hash.
    return version_text(run) != version_text(last)


def _add_change(row: Row, change: Change) -> None:
    row.ratio, row.ratio_of, row.verdict, row.regressed = change.ratio, change.unit, change.verdict, change.regressed
    if old := change.old:
        cost = change.costs[0] if change.costs else measure(old)
        row.against = Against(str(cost or old.status), cost.value if cost else None, version_text(old), old.started)


def _urgency(row: Row) -> tuple[bool, bool, float, int]:
    """What has just broken comes first, then what is most slowed, then what was already broken."""
    slowdown = row.ratio if row.regressed and row.ratio else 0
    return not row.regressed, row.run.status == "passed", -slowdown, row.case


def _step_text(step: Step) -> str:
    if step.commit:
        return short_commit(step.commit) + (f" modified {step.edit}" if step.edit else "")
    minute = step.date[:-3].replace("T", " ")
    return f"run {step.edit}" if not minute else f"{minute} ({step.edit})" if step.edit > 1 else minute
