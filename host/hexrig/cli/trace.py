"""hexrig trace"""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options

if TYPE_CHECKING:
    from hexrig.traces.differences import FuncComparison
    from hexrig.traces.faults import Diagnosis

_FILE = click.Path(dir_okay=False, path_type=Path)
_MOST_SUSPECTS = 8


@click.command()
@_options.workload
@_options.assignments
@_options.project
@_options.device
@_options.target
@_options.config
@click.option(
    "-f", "--func", "funcs", metavar="NAME", multiple=True, help="A name or a pattern.  [default: all stored]"
)
@click.option("--loads", is_flag=True, help="Trace loads as well as stores.")
@click.option("-o", "--output", type=_FILE, help="The trace.  [default: WORKLOAD.trace; with --diff, none]")
@click.option("--diff", is_flag=True, help="Name the first Func at which the target parts from the host.")
@click.option("--picture", type=_FILE, help="For --diff.  [default: WORKLOAD.diff.png]")
@_options.tolerance
@_options.pad
@_options.no_check
@click.option("--threads", type=int, help="Worker threads.")
@click.option("--limit", type=int, metavar="MB", help="The largest trace.  [default: 1024; 128 on a device]")
@_options.timeout
def command(
    workload: str,
    assignments: tuple[str, ...],
    loads: bool,
    output: Path | None,
    diff: bool,
    picture: Path | None,
    **options: Any,
) -> None:
    """Capture a Halide trace of a workload, or find the first Func that goes wrong.

    The generator needs no edit. The output is validated, and never timed.
    """
    from hexrig.cli._progress import showing_progress
    from hexrig.cli._results import show_result
    from hexrig.loading.arguments import parse_assignments
    from hexrig.loading.catalog import stem_of
    from hexrig.traces.capturing import PICTURE_FILE, capture_trace, writable
    from hexrig.traces.faults import find_fault

    if (loads and diff) or (picture and not diff):
        raise click.UsageError("--diff compares stores, and takes no --loads." if diff else "--picture needs --diff.")
    arguments, stem = parse_assignments(assignments), stem_of(workload)
    if diff:
        picture = writable(picture or f"{stem}.diff.png", PICTURE_FILE)
        with showing_progress():
            diagnosis = find_fault(workload, arguments, path=output, **options)
        if diagnosis.first:
            PICTURE_FILE.write(picture, diagnosis.first.picture)
        run = diagnosis.run
        show_result(run.result)
        _show_diagnosis(diagnosis, picture)
    else:
        output = output or Path(f"{stem}.trace")
        with showing_progress():
            run = capture_trace(workload, arguments, output, loads=loads, **options)
        if run.text:
            click.echo(run.text)
        show_result(run.result)
    if output:
        dump = shlex.join(["hexrig", "dump", "-i", str(output), "-t", "png"])
        click.echo(f"\nThe trace is in {output} ({output.stat().st_size:,} bytes). To see its Funcs: {dump}")
    sys.exit(int(run.result.status == "failed"))


def _show_diagnosis(diagnosis: "Diagnosis", picture: Path) -> None:
    width = max((len(func.name) for func in diagnosis.funcs), default=0)
    click.echo("" if diagnosis.item is None else f"\nCall {diagnosis.item}, counting from 0:")
    for func in diagnosis.funcs:
        click.echo(f"  {func.name:<{width}}  {_verdict(func)}")
    passed, first = diagnosis.run.result.status == "passed", diagnosis.first
    if first and first.mismatch:
        place = f"{first.name}({', '.join(map(str, first.mismatch.first))})"
        click.secho(f"\n{_blame(first.name, diagnosis.suspects)}", bold=not passed)
        click.echo(f"{place} is {first.mismatch.actual} on the target and {first.mismatch.expected} on the host.")
        click.echo(f"{picture} shows the cells that differ in red.")
        if diagnosis.may_be_rounding:
            click.echo(
                "The difference is slight, and may be the rounding of floats. Add -strict_float to the target to rule "
                "that out, or allow for it with --tolerance."
            )
        if passed:
            click.echo(
                "The output passed all the same. The difference does not reach it, or is within tolerance, or the "
                "generator lays that Func out differently for each target."
            )
    elif not any(func.compared for func in diagnosis.funcs):
        click.echo("\nNo Func could be compared.")
    elif passed:
        click.echo("\nNo Func differs. If the untraced run fails, tracing has changed the code that is at fault.")
    else:
        click.echo(
            "\nNo Func differs, yet the output is wrong. The fault is in the algorithm or the reference, which the "
            "host shares; in a Func that was not compared; or in memory, after the values were computed."
        )


def _blame(name: str, suspects: Sequence[str]) -> str:
    if not suspects:
        return f"The first Func that differs is {name}."
    more = f" and {len(suspects) - _MOST_SUSPECTS} more" if len(suspects) > _MOST_SUSPECTS else ""
    listed = ", ".join(suspects[-_MOST_SUSPECTS:]) + more
    return f"The fault cannot be placed. It shows in {name}, but may come from what could not be compared: {listed}."


def _verdict(func: "FuncComparison") -> str:
    if func.skipped:
        return click.style(f"not compared: {func.skipped}", dim=True)
    if func.mismatch:
        return click.style(f"{func.mismatch.count:,} of {func.compared:,} values differ", fg="red")
    return f"{func.compared:,} values agree"
