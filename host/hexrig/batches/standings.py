"""A finished search, for a terminal."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import shorten

from rich.console import Console
from rich.text import Text

from hexrig.batches.candidates import Candidate, Tuning, rank
from hexrig.loading.arguments import spell_values
from hexrig.reports.cases import failure_text, place, ranked_cost
from hexrig.reports.terminal import figures_table, styled

_BEST_SHOWN = 10


def print_tuning(console: Console, tuning: Tuning) -> None:
    """Print the best candidates of a search, why others could not win, and the winner."""
    usual = ranked_cost(tuning.defaults) if tuning.defaults else None
    for candidates, against in ((tuning.candidates, usual), (tuning.confirmed or [], None)):
        if ranking := rank(candidates)[:_BEST_SHOWN]:
            table = figures_table([f"Best on {place(ranking[0].result)}"], ["Cost", "vs defaults" if against else ""])
            for candidate in ranking:
                cost = candidate.cost
                ratio = f"{cost.value / against.value:.3f}x" if cost and against and against.value else ""
                table.add_row(spell_values(candidate.values), str(cost), ratio)
            console.print(table)
            console.print()
        print_losers(console, [candidate for candidate in candidates if not candidate.cost])

    resumed = sum(candidate.outcome.resumed for candidate in tuning.candidates)
    earlier = f", {resumed} of them in an earlier search (--fresh starts again)" if resumed else ""
    console.print(f"Tried {len(tuning.candidates):,} of {tuning.size:,} candidates{earlier}.")
    if tuning.best is None:
        console.print("No candidate passed its check, so there is no winner.", style="bold red")
        return
    console.print(f"Winner: {spell_values(tuning.best.values)}, {tuning.best.cost}.", style="bold", soft_wrap=True)
    if usual and (cheapest := tuning.ranking[0].cost) and usual < cheapest:
        console.print(f"The defaults cost less than any candidate: {usual}.", style="yellow")
    if estimate := tuning.best.result.estimate:
        console.print(f"Estimate: {estimate}. {estimate.bound}", soft_wrap=True)
    for note in tuning.best.result.notes:
        console.print(note, style="yellow", soft_wrap=True)


def print_losers(
    console: Console, losers: Sequence[Candidate], spell: Callable[[Mapping[str, str]], str] = spell_values
) -> None:
    """Print why these candidates cannot win."""
    for candidate in losers[:_BEST_SHOWN]:
        result = candidate.result
        reason = " ".join(failure_text(result).split())
        line = Text.assemble(styled(result.status), f"  {spell(candidate.values)}: {shorten(reason, 400)}")
        console.print(line, soft_wrap=True)
    if len(losers) > _BEST_SHOWN:
        console.print(f"{len(losers) - _BEST_SHOWN} more cannot win. --json keeps every reason.")
