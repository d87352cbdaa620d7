import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options

if TYPE_CHECKING:
    from hexrig.model.results import Cost, Loop, Result

_MOST_ROWS, _MOST_PACKETS, _USUAL_LOOPS, _BAR_WIDTH = 20, 24, 3, 12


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
@click.option("--loops", type=click.IntRange(0), help="How many hot loops to list.  [default: 3; 0 for a network]")
@click.option("--all", "whole", is_flag=True, help="List every Func, and every packet of those loops.")
@_options.tolerance
@_options.pad
@_options.no_check
@_options.timeout
@_options.json_file
def command(
    workload: str, assignments: tuple[str, ...], loops: int | None, whole: bool, json_file: Path | None, **options: Any
) -> None:
    """Say which Funcs, layers and loops the cost is in."""
    from hexrig.cli._progress import showing_progress
    from hexrig.cli._results import show_result
    from hexrig.formats import history
    from hexrig.loading.arguments import parse_assignments
    from hexrig.profiling.profiles import profile

    with showing_progress():
        result = profile(workload, parse_assignments(assignments), loops=loops, **options).result
    # Files come first, since whoever reads the screen may hang up.
    try:
        history.record([result])
        if json_file:
            history.save_results(json_file, [result])
    finally:
        show_result(result)
    if found := result.profile:
        _show_costs("Layer", found.layers)
        _show_costs("Operator", _by_operator(found.layers))
        funcs = sorted(found.funcs, key=_weight, reverse=True)
        if len(funcs) > _MOST_ROWS and not whole:
            funcs[_MOST_ROWS:] = [_merged(f"{len(funcs) - _MOST_ROWS} more (--all)", funcs[_MOST_ROWS:])]
        if found.layers and result.packets and not found.loops:
            click.echo("\n--loops 3 also lists the hottest loops, and compiles three layers again for their assembly.")
        else:
            _show_costs("Func", funcs)
        for loop in found.loops[: _USUAL_LOOPS if loops is None else loops]:
            _show_loop(loop, result, whole)
    sys.exit(1 if result.status == "failed" else 0)


def _by_operator(layers: "list[Cost]") -> "list[Cost]":
    kinds: dict[str, list[Cost]] = {}
    for layer in layers:
        kinds.setdefault((layer.operator or "").partition(" ")[0], []).append(layer)
    merged = [_merged(f"{len(own)} {kind}" if kind else "(other)", own) for kind, own in kinds.items()]
    return sorted(merged, key=_weight, reverse=True) if any(kinds) else []


def _show_costs(title: str, costs: "list[Cost]") -> None:
    from rich.table import Column, Table

    from hexrig.reports.terminal import plain_console

    if not costs:
        return
    total, largest = sum(map(_weight, costs)) or 1, max(map(_weight, costs)) or 1
    rows = [{title: cost.name, **_cells(cost, f"{_weight(cost) / total:.1%}")} for cost in costs]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    columns = (
        Column(each, justify="left" if each in (title, "operator") else "right", overflow="fold") for each in headings
    )
    table = Table(*columns, "", box=None, padding=(0, 1, 0, 0))
    for cost, row in zip(costs, rows, strict=True):
        bar = "\N{FULL BLOCK}" * round(_BAR_WIDTH * _weight(cost) / largest)
        table.add_row(*(row[heading] for heading in headings), bar)
    plain_console().print("", table)


def _weight(cost: "Cost") -> float:
    return cost.estimate.cycles if cost.estimate else cost.seconds or 0


def _merged(name: str, costs: "list[Cost]") -> "Cost":
    from hexrig.model.estimate import Split
    from hexrig.model.results import Cost

    merged = Cost(name, sum(cost.packets or 0 for cost in costs), sum(cost.seconds or 0 for cost in costs))
    merged.limit = sum(cost.limit or 0 for cost in costs)
    if splits := [cost.estimate for cost in costs if cost.estimate]:
        causes = {cause: sum(split.causes[cause] for split in splits) for cause in splits[0].causes}
        merged.estimate = Split(causes, sum(split.ddr_bytes for split in splits))
    return merged


def _cells(cost: "Cost", share: str) -> dict[str, str]:
    """A row by its headings. A column that is empty throughout is not shown."""
    from hexrig.model.samples import format_seconds

    layer = {"operator": cost.operator or "", "shape": "x".join(map(str, cost.shape or ()))}
    if not (split := cost.estimate):
        return layer | {"time": format_seconds(cost.seconds or 0), "share": share}
    return layer | {
        "packets": f"{cost.packets:,}",
        "limit": f"{cost.limit:,}" if cost.limit else "",
        "estimated cycles": f"{split.cycles:,.0f}",
        "share": share,
        **{part: f"{cycles / (split.cycles or 1):.0%}" for part, cycles in split.parts.items()},
        "DDR KiB": f"{split.ddr_bytes >> 10:,}",
    }


def _show_loop(loop: "Loop", result: "Result", whole: bool) -> None:
    from hexrig.profiling.loops import SLOTS

    slots = loop.instructions / max(loop.packets_per_iteration, 1) / SLOTS
    heading = f"\nLoop in {loop.func}: {loop.packets:,} packets, {loop.packets / (result.packets or 1):.1%}"
    if loop.estimate and result.estimate:
        # Loops are listed by the larger of the two shares.
        heading += f"; {loop.estimate.cycles / (result.estimate.cycles or 1):.1%} of the estimated cycles"
    click.secho(heading, bold=True)
    click.echo(
        f"  {loop.iterations:,} iterations of {loop.packets_per_iteration} packets; {slots:.0%} of slots used; "
        f"{loop.hvx_instructions / max(loop.instructions, 1):.0%} HVX; {loop.vector_spills} vector spills"
    )
    click.echo(f"  {loop.verdict}")
    if split := loop.estimate:
        causes = sorted(split.causes.items(), key=lambda item: -item[1])
        shares = [f"{cycles / split.cycles:.0%} {cause}" for cause, cycles in causes if cycles > split.cycles / 200]
        click.echo(f"  An estimated {split.cycles:,.0f} cycles: {', '.join(shares).replace('_', ' ')}")
    lines = loop.assembly.splitlines()
    if len(lines) > _MOST_PACKETS + 1 and not whole:
        lines[_MOST_PACKETS:] = [f"... and {len(lines) - _MOST_PACKETS:,} more packets, which --all lists"]
    click.secho("\n".join(f"    {line}" for line in lines), dim=True)
