"""A finished search for a schedule, for a terminal."""

from collections.abc import Mapping

from rich.console import Console

from hexrig.batches.candidates import rank
from hexrig.batches.standings import print_losers
from hexrig.reports.cases import failure_text, place, ranked_cost
from hexrig.reports.terminal import figures_table
from hexrig.scheduling.findings import Scheduling, is_own
from hexrig_toolchain.scheduling import SCHEDULE_PREFIX
from hexrig_toolchain.scheduling.choices import Choices

_BEST_SHOWN = 5


def label(values: Mapping[str, str]) -> str:
    """The choices in a few words: the tile, and whatever is not as usual."""
    usual = Choices("").arguments() | {f"{SCHEDULE_PREFIX}rows": ""}
    own = {
        name.removeprefix(SCHEDULE_PREFIX): value for name, value in values.items() if usual.get(name, value) != value
    }
    own.pop("algorithm", None)
    words = (f"{name}={value.replace(' ', ',')}" for name, value in own.items())
    return "its own schedule" if f"{SCHEDULE_PREFIX}own" in values else " ".join(words)


def print_scheduling(console: Console, found: Scheduling) -> None:
    """Print the winner as Halide code, then how it compares, and what it demands."""
    if found.source:
        console.print(found.source, soft_wrap=True)
    print_losers(console, [each for each in found.candidates if not each.cost], label)
    if (best := found.best) is None:
        console.print("No schedule passed its check.", style="bold red")
        return
    table = figures_table([f"Best on {place(best.result)}"], ["Ranked by", "Packets"])
    for candidate in found.ranking[:_BEST_SHOWN]:
        table.add_row(label(candidate.values), str(candidate.cost), f"{candidate.result.packets or 0:,}".lstrip("0"))
    console.print(table)
    lines = [f"Estimate: {best.result.estimate}. {best.result.estimate.bound}"] if best.result.estimate else []
    if best is not rank(found.candidates)[0]:
        lines.append("Of the estimates that are all but equal, the one with the fewest packets wins.")
    if is_own(best):
        lines.append("None beats the generator's own schedule, so that is kept.")
    elif (own := found.defaults) and own.status != "error":
        count = f"{own.packets or 0:,} packets"
        ratio = (
            f", {own.packets / best.result.packets:,.2f} times the packets"
            if own.packets and best.result.packets
            else ""
        )
        verdict = " is wrong, and" if own.status == "failed" else ""
        lines.append(f"The generator's own schedule{verdict} takes {ranked_cost(own) or count}{ratio}.")
    elif own:
        lines.append(f"The generator's own schedule gave no result: {failure_text(own).splitlines()[0]}")
    for line in [*lines, *found.notes, *(f"Demand: {demand}" for demand in found.demands)]:
        console.print(line, soft_wrap=True)
