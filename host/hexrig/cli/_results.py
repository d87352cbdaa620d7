"""One result, for the screen."""

import click

from hexrig.model.measurement import measures_of
from hexrig.model.results import AGAINST, Result
from hexrig.model.samples import format_seconds, summarize
from hexrig.reports.cases import ignores_power, is_warning
from hexrig_toolchain.scheduling import SCHEDULE_PREFIX

_COLOURS = {"passed": "green", "failed": "red", "error": "red", "unchecked": "yellow"}
# These measures have lines of their own, with more than the one figure.
_DETAILED = ("packets", "seconds", "cycles", "estimate")


def show_result(result: Result) -> None:
    """Print one result: its status, its figures and its notes."""
    status = click.style(result.status.upper(), fg=_COLOURS[result.status], bold=True)
    name = click.style(result.workload, bold=True)
    click.echo(f"{status}  {name} on {result.device}, {result.halide_target or result.target}")
    for label, text in _rows(result):
        click.echo(f"  {label:<8} {text}")
    for note in result.notes:
        click.echo(f"  {click.style('note', fg='yellow' if is_warning(note) else None)}     {note}")
    if result.error:
        click.echo(result.error)


def _rows(result: Result) -> list[tuple[str, str]]:
    own = [f"{name}={value}" for name, value in result.params.items() if not name.startswith(SCHEDULE_PREFIX)]
    rows = [("params", " ".join(own))] if own else []
    if len(own) < len(result.params):
        rows.append(("schedule", _schedule(result)))
    if result.packets is not None:
        limit = f"; the limit of vrmpy or of streaming is {result.limit:,}" if result.limit else ""
        parts = (
            f" ({result.instructions:,} instructions, {result.hvx_instructions:,} HVX)" if result.instructions else ""
        )
        rows.append(("packets", f"{result.packets:,}{parts}{limit}"))
    if result.seconds:
        best, median, spread = summarize(result.seconds)
        samples = f"spread {spread:.1%}, {len(result.seconds)} samples"
        rows.append(("time", f"best {format_seconds(best)}, median {format_seconds(median)}, {samples}"))
    if result.cycles:
        rows.append(("cycles", f"best {min(result.cycles):,}"))
    if estimate := result.estimate:
        rows += [("estimate", str(estimate)), ("", f"{estimate.split}; {estimate.split.ddr_bytes:,} bytes of DDR")]
        rows.append(("", estimate.bound))
    rows += [(each.unit, str(each)) for each in measures_of(result) if each.unit not in _DETAILED]
    if result.heap_bytes is not None and result.stack_bytes is not None:
        rows.append(("memory", f"heap {result.heap_bytes:,} bytes, stack {result.stack_bytes:,} bytes"))
    if power := _power(result):
        rows.append(("power", power))
    rows += [
        ("metric", f"{name} = {value:,.6g}" if value % 1 else f"{name} = {value:,.0f}")
        for name, value in result.metrics.items()
    ]
    return [*rows, ("check", _check(result))]


def _schedule(result: Result) -> str:
    """A found schedule has a score of parameters, most of them as usual."""
    from hexrig.loading.arguments import as_text
    from hexrig.scheduling.printing import label

    return label({name: as_text(value) for name, value in result.params.items()})


def _power(result: Result) -> str:
    power, parts = result.power, []
    if power.applied is not None:
        parts.append(f"{power.requested}, {'applied' if power.applied else 'NOT applied'}")
    elif result.packets is not None:
        parts.append(str(power.requested))
    elif power.requested and ignores_power(result):
        parts.append(f"{power.requested}, not applied (only a DSP has power modes)")
    if power.clock_hz:
        parts.append(f"{power.clock_hz / 1e6:.0f} MHz")
    if power.celsius_before is not None and power.celsius_after is not None:
        parts.append(f"{power.celsius_before:.1f} to {power.celsius_after:.1f} \N{DEGREE SIGN}C")
    return ", ".join(parts) + (" (modes do not change a simulator's count)" if result.packets is not None else "")


def _check(result: Result) -> str:
    check = result.validation
    if check.against == "none":
        return "none, beyond that every cell was written and nothing else"
    within = [f"{check.absolute:.3g}"] if check.absolute else []
    within += [f"{check.relative:.3g} of the value"] if check.relative else []
    return f"against {AGAINST[check.against]}, {'within ' + ' plus '.join(within) if within else 'exact'}"
