"""What one run cost, and the words for it."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping

from hexrig.model.measurement import MEASURES, Measure, measures_of
from hexrig.model.results import Result, Value
from hexrig.model.samples import timing_warnings

# A workload may have twenty, and lists its shape first.
_LEADING_PARAMS = 5
# Most notes say what was chosen or checked. Those with these words put the result in doubt.
_WARNING = re.compile(
    r"^Halide warns|^No HVX|^The DSP|^The samples|proves nothing|on a device it may|would fail|were dropped"
)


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


def over_limit(result: Result) -> float | None:
    """A run's packets over its workload's limit, where it has both."""
    cost = measure(result)
    return cost.value / result.limit if cost and cost.unit == "packets" and result.limit else None


def timing_notes(result: Result) -> list[str]:
    """The warnings about a run's timed samples and its temperature."""
    return timing_warnings(result.seconds or [], result.power.celsius_before, result.power.celsius_after)


def is_warning(note: str) -> bool:
    """Whether a result's note asks for attention, where others only inform."""
    return bool(_WARNING.search(note))


def notes_of(result: Result) -> tuple[list[str], list[str]]:
    """All that is to be said of a run, and the warnings among it."""
    notes = list(dict.fromkeys([*result.notes, *timing_notes(result)]))
    return notes, list(filter(is_warning, notes))


def ignores_power(result: Result) -> bool:
    """Whether the run was on a CPU, to which no power mode is applied."""
    target = result.halide_target or result.target
    return result.power.applied is None and not re.search("hexagon|hvx|offload", target.lower())


def short_commit(commit: str) -> str:
    """Cut a commit's hash to the length that people quote."""
    return re.sub(r"^([0-9a-f]{8})[0-9a-f]+", r"\1", commit)


def version_text(result: Result) -> str:
    """Name the commit that a run was made at, and say if its sources were modified."""
    return short_commit(result.commit or "") + (" modified" if result.checkout and result.checkout.modified else "")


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
        kept = telling.get(result.workload, set()).union(list(result.params)[:_LEADING_PARAMS])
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
