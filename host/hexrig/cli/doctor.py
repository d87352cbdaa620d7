from pathlib import Path

import click

from hexrig.cli import _options
from hexrig.cli._progress import showing_progress
from hexrig_toolchain.errors import DeviceError


@click.command()
@_options.device
@_options.target
@_options.config
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Go on after a failure, and write all that was found to a text file with no serial, name or password.",
)
def command(device: str, target: str, config: Path | None, report: Path | None) -> None:
    """Check everything between this computer and a kernel on a device.

    It stops at the first break and says what to do.
    """
    from hexrig.doctor.diagnosis import diagnose

    checks, errors = diagnose(device, config, target, report=report), []
    while True:
        with showing_progress():
            check = next(checks, None)
        if check is None:
            break
        verdict = click.style("FAILED", fg="red", bold=True) if check.error else click.style("ok    ", fg="green")
        click.echo(f"{verdict} {check.name:<17} {check.text}")
        errors += [check.error] if check.error else []
    if report:
        click.echo(f"Wrote {report}.")
    elif errors and isinstance(errors[0], DeviceError):
        click.echo("With --report FILE it goes on, and writes down all that it finds.")
    if errors:
        raise SystemExit(errors[0].exit_status)
    click.echo(f"'{device}' is ready.")
