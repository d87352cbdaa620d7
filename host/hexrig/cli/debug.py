import sys
from pathlib import Path
from typing import Any

import click

from hexrig.cli import _options


@click.command()
@_options.workload
@_options.assignments
@_options.project
@_options.emit
@click.option("-t", "--target", default="hexagon", show_default=True, help="hexagon or host, with any features.")
@click.option("--qemu", type=click.Path(path_type=Path), help="qemu-hexagon 10 or later.  [default: the one on PATH]")
@click.option("-c", "--command", "commands", multiple=True, help="Give lldb this command once it stops, and then quit.")
@click.option("--threads", type=click.IntRange(1), help="Worker threads.")
@_options.tolerance
@_options.pad
@_options.no_check
@_options.timeout
def command(workload: str, assignments: tuple[str, ...], commands: tuple[str, ...], **options: Any) -> None:
    """Open the failing run in lldb, at the crash or else at the pipeline's start."""
    from hexrig.cli._progress import showing_progress
    from hexrig.loading.arguments import parse_assignments
    from hexrig.runs.debugging import debug

    with showing_progress():
        debugging = debug(workload, parse_assignments(assignments), **options)
    click.echo(debugging.finding)
    sys.exit(4 if debugging.open(commands) else 0)
