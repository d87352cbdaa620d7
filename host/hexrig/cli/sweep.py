import sys
from pathlib import Path
from typing import Any

import click

from hexrig.cli import _options


@click.command()
@_options.workload
@_options.assignments
@_options.project
@_options.device
@_options.target
@_options.config
@click.option("--strides/--no-strides", default=True, help="Whether to try rows with gaps between them.")
@click.option("--origins/--no-origins", default=True, help="Whether to try buffers that do not start at 0.")
@click.option("--threads", type=int, help="Worker threads. A simulator validates a threaded run as well.")
@_options.tolerance
@_options.pad
@_options.timeout
@click.option("--output", type=click.Path(path_type=Path), help="Save the smallest failure, as `run` does.")
@click.option("-v", "--verbose", is_flag=True, help="List every case.")
def command(workload: str, assignments: tuple[str, ...], output: Path | None, verbose: bool, **options: Any) -> None:
    """Check a workload over awkward sizes, strides and origins.

    It is built once. A failure is shrunk to its smallest case, and printed as a command that reproduces it. Cases
    that the pipeline rejects are skipped and counted.
    """
    from hexrig.cli._progress import showing_progress
    from hexrig.loading.arguments import parse_assignments
    from hexrig.runs.saving import check_destination, save_outputs
    from hexrig.runs.sweeps import sweep

    if output:
        check_destination(output)
    with showing_progress():
        found = sweep(workload, parse_assignments(assignments), **options)
    failed = found.failure and found.failure.run
    saved = []
    try:
        saved = save_outputs(failed, output) if failed and output else []
    finally:
        for case in found.cases if verbose else ():
            click.echo(f"{case.status:<10}{' '.join(f'{name}={value}' for name, value in case.arguments.items())}")
        status = click.style(found.status.upper(), fg="red" if failed else "green", bold=True)
        click.echo(f"{status}  {click.style(workload, bold=True)} on {options['device']}, {options['target']}")
        click.echo("\n".join([f"  {found.summary}", *found.findings, *saved]))
    if failed:
        sys.exit(failed.error.exit_status if failed.error else 1)
