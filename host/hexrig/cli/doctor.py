from pathlib import Path

import click

from hexrig.cli import _options
from hexrig.cli._progress import showing_progress


@click.command()
@_options.device
@_options.target
@_options.config
def command(device: str, target: str, config: Path | None) -> None:
    """Check everything between this computer and a kernel on a device.

    It stops at the first break and says what to do.
    """
    from hexrig.doctor.diagnosis import diagnose

    checks = diagnose(device, config, target)
    while True:
        with showing_progress():
            check = next(checks, None)
        if check is None:
            break
        verdict = click.style("FAILED", fg="red", bold=True) if check.error else click.style("ok    ", fg="green")
        click.echo(f"{verdict} {check.name:<17} {check.text}")
        if check.error:
            raise SystemExit(check.error.exit_status)
    click.echo(f"'{device}' is ready.")
