"""Results and comparisons as tables for a terminal."""

from collections import Counter
from collections.abc import Callable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hexrig.model.results import Result
from hexrig.reports.cases import (
    abbreviator,
    cells_of,
    failure_text,
    headings_of,
    is_warning,
    measure,
    over_limit,
    place,
    title,
)
from hexrig.reports.comparison import Change, Comparison
from hexrig.reports.matching import case_keys

# Past this, a table scrolls away the few lines that matter.
LONG_TABLE = 100

_STYLES = {
    "passed": "green",
    "faster": "green",
    "fixed": "green",
    "unchecked": "yellow",
    "failed": "bold red",
    "error": "bold red",
    "slower": "bold red",
    "newly failing": "bold red",
    "still failing": "red",
}


def plain_console(*, stderr: bool = False) -> Console:
    """Make a console that never reads users' names as markup, and does not fold a log file to 80 columns."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 240
    return console


def print_results(console: Console, results: Sequence[Result]) -> None:
    """Print a table of the results, and why any of them did not pass."""
    failed = [result for result in results if result.status in ("failed", "error")]
    heading, brief = _case_column(results)
    beside = headings_of(results, after_first=True)
    table = figures_table([heading, "Status"], ["Cost", "vs limit", *beside.values()])
    for result in results if len(results) <= LONG_TABLE else failed:
        against_limit = f"{ratio:.2f}x" if (ratio := over_limit(result)) else ""
        cells = cells_of(result)
        figures = [cells[unit][1] if unit in cells else "" for unit in beside]
        table.add_row(brief(result), styled(result.status), cost_text(result), against_limit, *figures)
    if table.row_count:
        console.print(table)
    noted: dict[str, list[Result]] = {}
    for result in results:
        for note in result.notes:
            noted.setdefault(note, []).append(result)
    for note, (first, *others) in noted.items():
        more = f" and {len(others)} more" if others else ""
        console.print(f"{brief(first)}{more}: {note}", style="yellow" if is_warning(note) else "", soft_wrap=True)
    _print_failures(console, failed)


def print_comparison(console: Console, comparison: Comparison, *, everything: bool = False) -> None:
    """Print a table of the changes. A long one leaves out unchanged and new cases, unless `everything` is set."""
    changes = comparison.changes
    heading, brief = _case_column([change.new for change in changes])
    if len(changes) > LONG_TABLE and not everything:
        changes = [change for change in changes if change.verdict not in ("same", "not significant", "new")]
    table = figures_table([heading], ["Old", "New", "New/old"])
    table.add_column("Verdict", overflow="fold")
    for change in changes:
        ratio = "" if change.ratio is None else f"{change.ratio:.3f}x"
        costs = map(str, change.costs) if change.costs else map(_outcome, (change.old, change.new))
        table.add_row(brief(change.new), *costs, ratio, _verdict(change))
    if table.row_count:
        console.print(table)

    _print_failures(console, [change.new for change in changes if change.verdict == "newly failing"])
    lines = [f"Warning: {brief(change.new)}: {warning}" for change in changes for warning in change.warnings]
    lines += [f"Missing from the new results: {title(result)} ({place(result)})" for result in comparison.missing]
    for line in [*lines, *comparison.notes]:
        console.print(line, style="yellow", soft_wrap=True)
    for unit, mean in comparison.geometric_means.items():
        console.print(f"Geometric mean of new/old, {unit}: {mean:.3f}x")
    counts = Counter(change.verdict for change in comparison.changes)
    console.print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) + ".", style="bold")


def styled(word: str) -> Text:
    """Give a status or a verdict its colour."""
    return Text(word, style=_STYLES.get(word, ""))


def cost_text(result: Result) -> str:
    """Spell a result's cost for a table. It is empty for a run that did not pass."""
    return str(measure(result) or ("not measured" if result.status == "passed" else ""))


def figures_table(words: Sequence[str], figures: Sequence[str]) -> Table:
    """Make an empty table with left-aligned columns for `words`, and then right-aligned ones for `figures`."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _case_column(results: Sequence[Result]) -> tuple[str, Callable[[Result], str]]:
    """The heading of the column of cases, and each run's text. A place that all share goes in the heading."""
    abbreviate, places = abbreviator(results), set(map(place, results))
    names = dict(zip(map(id, results), (key.name for key in case_keys(results)), strict=True))

    def name(result: Result) -> str:
        return " ".join(filter(None, (names[id(result)], abbreviate(result), f"({place(result)})" * (len(places) > 1))))

    return f"Case ({min(places)})" if len(places) == 1 else "Case", name


def _print_failures(console: Console, failed: Sequence[Result]) -> None:
    for result in failed:
        console.print(Text.assemble("\n", styled(result.status), f": {title(result)} ({place(result)})"))
        console.print(failure_text(result), soft_wrap=True)
    console.print()


def _outcome(result: Result | None) -> str:
    return "" if result is None else cost_text(result) or result.status


def _verdict(change: Change) -> Text:
    return styled(change.verdict) + ("" if change.p_value is None else f" (p={change.p_value:.2g})")
