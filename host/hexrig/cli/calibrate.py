"""hexrig calibrate"""

import shlex
import statistics
from pathlib import Path
from typing import Any

import click

from hexrig.cli import _options


@click.command()
@_options.device
@click.option("--save", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The core file to write.")
@click.option("--core", help="The core to start from: v66, v68, v69, v73, v75, v79 or a core file.  [default: v73]")
@click.option("--power", metavar="MODE", help="The mode in which memory is timed.  [default: turbo]")
@click.option("--rehearse", metavar="CORE", help="On a simulator, take the estimates on this core as its times.")
@_options.config
@_options.timeout
def command(save: Path, **options: Any) -> None:
    """Time small kernels on a real DSP, and fit a core file for --core."""
    from hexrig.calibration.calibrating import calibrate
    from hexrig.cli._progress import showing_progress
    from hexrig.model.samples import format_seconds
    from hexrig.reports.terminal import figures_table, plain_console

    with showing_progress():
        done = calibrate(save, **options)
    console = plain_console()
    figures = figures_table(["Figure"], [done.start.name, "Fitted"])
    for name, figure in done.file.figures.items():
        if figure.fitted:
            figures.add_row(name, f"{done.start.figures[name]:g}", f"{figure.value:g}")
    for mode, figure in done.file.megahertz.items():
        if figure.fitted:
            figures.add_row(f"MHz in {mode}", f"{done.start.megahertz[mode]:g}", f"{figure.value:g}")
    runs = figures_table(
        ["Run that was not fitted"], ["Rehearsed" if options["rehearse"] else "Measured", "Estimate", "Error"]
    )
    for (name, times), error in zip(done.held_out.items(), done.errors, strict=True):
        runs.add_row(name, *map(format_seconds, times), f"{error:+.1%}")
    console.print(figures, "", runs, "")
    if done.undecided:
        console.print(f"The times did not decide {', '.join(done.undecided)}; those are as before.", style="yellow")
    errors = list(map(abs, done.errors))
    console.print(
        f"Error on the runs that were not fitted: median {statistics.median(errors):.1%}, worst {max(errors):.1%}."
    )
    console.print(f"Saved in {save}. To use it: hexrig run WORKLOAD --core {shlex.quote(str(save))}", soft_wrap=True)
