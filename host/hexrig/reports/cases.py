"""Which runs are the same case, and what one run cost."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from hexrig.model.measurement import MEASURES, Measure, measures_of
from hexrig.model.results import Result, Value

# A workload may have twenty, and lists its shape first.
_LEADING_PARAMS = 5


class CaseKey(NamedTuple):
    """What identifies a case. Runs that agree in all of this measure the same thing."""

    workload: str
    params: tuple[tuple[str, str], ...]
    device: str
    target: str
    power: str


def case_key(result: Result) -> CaseKey:
    """The key by which a result is matched with other runs of the same case."""
    # 2 and 2.0 are one value, and tools such as jq write one for the other.
    params = tuple(sorted((name, spell(_whole_if_possible(value))) for name, value in result.params.items()))
    return CaseKey(result.workload, params, result.device, result.target.lower(), result.power.requested or "")


def _whole_if_possible(value: Value) -> Value:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def measure(result: Result) -> Measure | None:
    """The cost of one call. A run that did not pass has none: a wrong answer can be had at any speed."""
    return next(iter(measures_of(result)), None) if result.status == "passed" else None


def cells_of(result: Result) -> dict[str, tuple[float, str]]:
    """Each measure of a run that passed, by its unit: the value, and the text for its column."""
    return {
        unit: (value, MEASURES[unit].spell(value) + MEASURES[unit].qualify(result))
        for unit, value in (measures_of(result) if result.status == "passed" else ())
    }


def headings_of(results: Iterable[Result], *, after_first: bool = False) -> dict[str, str]:
    """The heading of each measure that any run has. `after_first` passes over the one that is each run's cost."""
    units = {each.unit for run in results if run.status == "passed" for each in measures_of(run)[after_first:]}
    return {unit: kind.heading for unit, kind in MEASURES.items() if unit in units}


def ranked_cost(result: Result) -> Measure | None:
    """The cost by which a run is ranked: that of `measure`, but an estimated time replaces a count of packets."""
    cost = measure(result)
    return Measure("estimate", result.estimate.seconds) if cost and cost.unit == "packets" and result.estimate else cost


def in_time_order(results: Iterable[Result]) -> list[Result]:
    """Sort results with the oldest first. Where a run does not say when it started, the given order stands."""
    runs = list(results)
    return sorted(runs, key=lambda run: run.started or "") if all(run.started for run in runs) else runs


def latest(results: Iterable[Result]) -> list[Result]:
    """The newest run of each case, in the order in which the cases first appear."""
    runs = list(results)
    newest = {case_key(run): run for run in in_time_order(runs)}
    return [newest[key] for key in dict.fromkeys(map(case_key, runs))]


def with_earlier_runs(results: Sequence[Result], history: Iterable[Result]) -> list[Result]:
    """Put before `results` the earlier runs of the same cases that the history holds."""
    first = {case_key(run): run.started or "" for run in reversed(in_time_order(results))}
    return [*(run for run in history if (run.started or "") < first.get(case_key(run), "")), *results]


def spell(value: Value) -> str:
    """Spell a value as it is typed after NAME=."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def params_text(params: Mapping[str, Value]) -> str:
    """Spell parameters as NAME=VALUE words that can be pasted into a shell."""
    return " ".join(f"{name}={shlex.quote(spell(value))}" for name, value in params.items())


def abbreviator(results: Iterable[Result]) -> Callable[[Result], str]:
    """Make a function that spells a run's parameters briefly.

    It gives the first few, and every other that tells the runs of that workload apart.
    """
    first: dict[str, Mapping[str, Value]] = {}
    telling: dict[str, set[str]] = {}
    for result in results:
        differences = first.setdefault(result.workload, result.params).items() ^ result.params.items()
        telling.setdefault(result.workload, set()).update(name for name, _ in differences)

    def abbreviate(result: Result) -> str:
        kept = telling[result.workload].union(list(result.params)[:_LEADING_PARAMS])
        shown = {name: value for name, value in result.params.items() if name in kept}
        return params_text(shown) + (" ..." if len(shown) < len(result.params) else "")

    return abbreviate


def title(result: Result) -> str:
    """Name a run by its workload and its parameters."""
    return f"{result.workload} {params_text(result.params)}".rstrip()


def place(result: Result) -> str:
    """Say where a run was made: its device, its target and its power mode."""
    return ", ".join(filter(None, (result.device, result.target, result.power.requested)))


def failure_text(result: Result) -> str:
    """Why a run did not pass."""
    if result.error:
        return result.error
    if result.status == "unchecked":
        return "The values were not checked."
    if result.status != "passed" and not result.validation.mismatches:
        return "No reason was recorded."
    return "\n".join(
        f"{wrong.output}: {wrong.count:,} of {wrong.total:,} values differ. "
        f"The first, at {tuple(wrong.first)}, is {wrong.actual} and should be {wrong.expected}."
        for wrong in result.validation.mismatches
    )
