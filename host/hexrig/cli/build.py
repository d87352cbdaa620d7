from pathlib import Path
from typing import Any

import click

from hexrig.cli import _options


@click.command()
@_options.workload
@_options.assignments
@_options.project
@click.option(
    "-t",
    "--target",
    default="hexagon",
    show_default=True,
    help="android-dsp, linux-dsp, hexagon, arm, offload, host, android, android32, or a Halide target.",
)
@click.option(
    "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write to."
)
@click.option("--name", metavar="FUNCTION", help="The C function's name.  [default: the generator's]")
@click.option("-d", "--device", default="sim", help="Build with this device's HVX version, linker and signing command.")
@_options.config
@_options.tolerance
@click.option("--no-check", is_flag=True, help="Export without running it first.")
@_options.timeout
def command(workload: str, assignments: tuple[str, ...], **options: Any) -> None:
    """Check a workload, and export it as a library for an app.

    NAME=VALUE sets a parameter, or gives the check an input, a scalar or an output's extents.
    """
    from hexrig.cli._progress import showing_progress
    from hexrig.exports.api import build
    from hexrig.loading.arguments import parse_assignments

    with showing_progress():
        exported = build(workload, parse_assignments(assignments), **options)
    # Standard output has the paths alone, for a script.
    click.echo("\n".join([exported.summary, *(f"Note: {note}" for note in exported.notes)]), err=True)
    for path in exported:
        click.echo(path)
