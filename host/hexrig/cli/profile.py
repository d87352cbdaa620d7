import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options

if TYPE_CHECKING:
    from hexrig.model.results import Cost, Loop

_MOST_ROWS, _BAR_WIDTH = 20, 12


@click.command()
@_options.workload
@_options.assignments
@_options.project
@_options.emit
@_options.device
@_options.target
@_options.config
@_options.core
@click.option("--power", metavar="MODE", help="[default: turbo]")
@click.option("--threads", type=click.IntRange(1), help="Worker threads.")
@click.option("--loops", default=3, show_default=True, type=click.IntRange(0), help="How many hot loops to list.")
@_options.timeout
@_options.json_file
def command(workload: str, assignments: tuple[str, ...], loops: int, json_file: Path | None, **options: Any) -> None:
    """Say which Funcs, layers and loops the cost is in."""
    from hexrig.cli._progress import showing_progress
    from hexrig.cli._results import show_result
    from hexrig.formats import history
    from hexrig.loading.arguments import parse_assignments
    from hexrig.profiling.profiles import profile

    with showing_progress():
        result = profile(workload, parse_assignments(assignments), **options).result
    # Files come first, since whoever reads the screen may hang up.
    try:
        history.record([result])
        if json_file:
            history.save_results(json_file, [result])
    finally:
        show_result(result)
    if result.profile is None:
        sys.exit(1)
    _show_costs("Layer", result.profile.layers, len(result.profile.layers))
    _show_costs("Func", sorted(result.profile.funcs, key=_weight, reverse=True), _MOST_ROWS)
    for loop in result.profile.loops[:loops]:
        _show_loop(loop, result.packets or 1)


def _show_costs(title: str, costs: "list[Cost]", most: int) -> None:
    from rich.table import Column, Table

    from hexrig.model.estimate import PARTS
    from hexrig.reports.terminal import plain_console

    if not costs:
        return
    if len(costs) > most:
        costs = [*costs[:most], _merged(costs[most:])]
    total, largest = sum(map(_weight, costs)), max(map(_weight, costs))
    headings = ["packets", "estimated cycles", "share", *PARTS, "DDR KiB"] if costs[0].estimate else ["time", "share"]
    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    table = Table(Column(title, overflow="fold"), *columns, "", box=None, padding=(0, 1, 0, 0))
    for cost in costs:
        bar = "\N{FULL BLOCK}" * round(_BAR_WIDTH * _weight(cost) / largest)
        table.add_row(cost.name, *_cells(cost, f"{_weight(cost) / total:.1%}"), bar)
    plain_console().print("", table)


def _weight(cost: "Cost") -> float:
    return cost.estimate.cycles if cost.estimate else cost.seconds or 0


def _merged(costs: "list[Cost]") -> "Cost":
    from hexrig.model.estimate import Split
    from hexrig.model.results import Cost

    merged = Cost(
        f"{len(costs)} more", sum(cost.packets or 0 for cost in costs), sum(cost.seconds or 0 for cost in costs)
    )
    if splits := [cost.estimate for cost in costs if cost.estimate]:
        causes = {cause: sum(split.causes[cause] for split in splits) for cause in splits[0].causes}
        merged.estimate = Split(causes, sum(split.ddr_bytes for split in splits))
    return merged


def _cells(cost: "Cost", share: str) -> list[str]:
    from hexrig.model.samples import format_seconds

    if not (split := cost.estimate):
        return [format_seconds(cost.seconds or 0), share]
    parts = [f"{cycles / (split.cycles or 1):.0%}" for cycles in split.parts.values()]
    return [f"{cost.packets:,}", f"{split.cycles:,.0f}", share, *parts, f"{split.ddr_bytes >> 10:,}"]


def _show_loop(loop: "Loop", total: int) -> None:
    from hexrig.profiling.loops import SLOTS

    slots = loop.instructions / max(loop.packets_per_iteration, 1) / SLOTS
    click.secho(f"\nLoop in {loop.func}: {loop.packets:,} packets, {loop.packets / total:.1%}", bold=True)
    click.echo(
        f"  {loop.iterations:,} iterations of {loop.packets_per_iteration} packets; {slots:.0%} of slots used; "
        f"{loop.hvx_instructions / max(loop.instructions, 1):.0%} HVX; {loop.vector_spills} vector spills"
    )
    click.echo(f"  {loop.verdict}")
    if split := loop.estimate:
        causes = sorted(split.causes.items(), key=lambda item: -item[1])
        shares = [f"{cycles / split.cycles:.0%} {cause}" for cause, cycles in causes if cycles > split.cycles / 200]
        click.echo(f"  An estimated {split.cycles:,.0f} cycles: {', '.join(shares).replace('_', ' ')}")
    click.secho("\n".join(f"    {line}" for line in loop.assembly.splitlines()), dim=True)
