from pathlib import Path

import click

from hexrig.cli import _options


@click.command()
@_options.workload
@_options.assignments
@click.option(
    "-t",
    "--target",
    default="hexagon",
    show_default=True,
    help="hexagon, arm, offload, host, android, android32, or a Halide target.",
)
@click.option(
    "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write to."
)
@_options.timeout
def command(workload: str, assignments: tuple[str, ...], target: str, output: Path, timeout: float | None) -> None:
    """Export a library, a header and assembly for an app."""
    from hexrig.cli._progress import showing_progress
    from hexrig.exports.api import build
    from hexrig.loading.arguments import parse_assignments

    with showing_progress():
        paths = build(workload, parse_assignments(assignments), target=target, output=output, timeout=timeout)
    for path in paths:
        click.echo(path)
