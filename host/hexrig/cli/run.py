import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options

if TYPE_CHECKING:
    from hexrig.runs.prepared import Run


@click.command()
@_options.workload
@_options.assignments
@_options.project
@_options.emit
@_options.device
@_options.target
@click.option(
    "--power",
    metavar="MODE[,MODE...]",
    help="low_2, low, low_plus, nominal, nominal_plus, turbo, turbo_plus, max, default, "
    "or mips=N+bandwidth=N+latency=N.  [default: turbo]",
)
@_options.config
@click.option("--iterations", type=int, help="Timed samples, on real hardware.  [default: 10 to 200]")
@click.option("--threads", type=int, help="Worker threads. A simulator validates a threaded run as well.")
@click.option("--priority", type=int, help="Of the DSP's threads, 1 to 255; lower is more urgent.")
@_options.estimate
@_options.core
@_options.tolerance
@_options.pad
@_options.no_check
@_options.timeout
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="A folder for NAME.npy, or a file such as out.png, out.raw or out.nv12.",
)
@_options.json_file
def command(
    workload: str,
    assignments: tuple[str, ...],
    power: str | None,
    output: Path | None,
    json_file: Path | None,
    **options: Any,
) -> None:
    """Build a workload, run it, validate it and report its cost.

    WORKLOAD is a shipped name, a generator file (blur.py, blur.cpp, file.py:name) or a model. NAME=VALUE sets a
    parameter, a scalar, an input (a file, or random:1920x1080) or an output's extents. @FILE reads such lines.

    A buffer also takes NAME.stride=2048 and NAME.origin=16x8. A raw file takes NAME.extents=1920x1080, and
    NAME.format (uint16, raw10, raw12, nv12, nv21, i420...), .offset, .trailer, .scanlines and .plane.
    """
    from hexrig.cli._progress import showing_progress
    from hexrig.formats import history
    from hexrig.loading.arguments import parse_assignments
    from hexrig.runs.api import attempt_modes
    from hexrig.runs.saving import check_destination, save_outputs
    from hexrig_toolchain.errors import UsageError

    if output:
        check_destination(output)
    with showing_progress():
        runs = attempt_modes(workload, parse_assignments(assignments), power.split(",") if power else [None], **options)
    results = [run.result for run in runs]
    made = [run.result for run in runs if not isinstance(run.error, UsageError)]
    saved = []
    # Files come first, since whoever reads the screen may hang up. A typo must not replace good results.
    try:
        history.record(made)
        if json_file and (made or not json_file.exists()):
            history.save_results(json_file, results)
        if output:
            saved = save_outputs(next((run for run in runs if run.result.status == "failed"), runs[0]), output)
    finally:
        for run in runs:
            _show(run, [workload, *assignments], options)
    for line in saved:
        click.echo(line)
    if error := runs[-1].error:
        raise error
    sys.exit(1 if any(result.status == "failed" for result in results) else 0)


def _show(run: "Run", words: list[str], options: dict[str, Any]) -> None:
    from hexrig.cli._results import show_result
    from hexrig.runs.commands import option_words

    if run.error:
        return
    if run.text:
        click.echo(run.text)
    show_result(run.result)
    if run.result.validation.mismatches:
        tracing = shlex.join(["hexrig", "trace", *words, *option_words(options | {"priority": None}), "--diff"])
        click.echo(f"To find the first Func that goes wrong: {tracing}")
