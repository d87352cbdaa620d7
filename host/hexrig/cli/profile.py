import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options

if TYPE_CHECKING:
    from hexrig.model.results import Cost, Loop

_MOST_ROWS, _BAR_WIDTH = 20, 24


@click.command()
@_options.workload
@_options.assignments
@_options.device
@_options.target
@_options.config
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
    show_result(result)
    if json_file:
        history.save_results(json_file, [result])
    history.record([result])
    if result.profile is None:
        sys.exit(1)
    _show_costs("Layer", result.profile.layers, len(result.profile.layers))
    _show_costs("Func", result.profile.funcs, _MOST_ROWS)
    for loop in result.profile.loops[:loops]:
        _show_loop(loop, result.packets or 1)


def _show_costs(title: str, costs: "list[Cost]", most: int) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from hexrig.model.samples import format_seconds

    if not costs:
        return
    counted = costs[0].packets is not None
    rows = [(cost.name, cost.packets or cost.seconds or 0) for cost in costs]
    if len(rows) > most:
        rows[most:] = [(f"{len(rows) - most} more", sum(amount for _, amount in rows[most:]))]
    total, largest = sum(amount for _, amount in rows), max(amount for _, amount in rows)
    unit = Column("packets" if counted else "time", justify="right")
    table = Table(Column(title, overflow="fold"), unit, Column("share", justify="right"), "", box=None)
    for name, amount in rows:
        bar = "\N{FULL BLOCK}" * round(_BAR_WIDTH * amount / largest)
        table.add_row(Text(name), f"{amount:,}" if counted else format_seconds(amount), f"{amount / total:.1%}", bar)
    Console().print("", table)


def _show_loop(loop: "Loop", total: int) -> None:
    from hexrig.profiling.loops import SLOTS

    slots = loop.instructions / max(loop.packets_per_iteration, 1) / SLOTS
    click.secho(f"\nLoop in {loop.func}: {loop.packets:,} packets, {loop.packets / total:.1%}", bold=True)
    click.echo(
        f"  {loop.iterations:,} iterations of {loop.packets_per_iteration} packets; {slots:.0%} of slots used; "
        f"{loop.hvx_instructions / max(loop.instructions, 1):.0%} HVX; {loop.vector_spills} vector spills"
    )
    click.echo(f"  {loop.verdict}")
    click.secho("\n".join(f"    {line}" for line in loop.assembly.splitlines()), dim=True)
