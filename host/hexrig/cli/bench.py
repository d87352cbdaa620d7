"""hexrig bench"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options
from hexrig.cli._batches import Watcher, batch_options, read_batch_options

if TYPE_CHECKING:
    from hexrig.batches.benching import Bench
    from hexrig.batches.job import Job, Outcome


def _split(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [word.strip() for text in texts for word in text.split(",")]


@click.command()
@click.argument("suite", metavar="SUITE.yaml", type=click.Path(path_type=Path))
@click.option("-d", "--device", "devices", multiple=True, callback=_split, help="Devices or pools, for the suite's.")
@click.option("-t", "--target", "targets", multiple=True, callback=_split, help="Targets, for the suite's.")
@click.option("--power", multiple=True, callback=_split, help="Power modes, for the suite's.")
@click.option("-k", "--only", metavar="TEXT", default="", help="Only the cases whose line in --list holds this.")
@click.option("--list", "listing", is_flag=True, help="Print the cases and run nothing.")
@_options.estimate
@_options.core
@_options.project
@_options.pad
@_options.no_check
@batch_options
def command(
    suite: Path, devices: list[str], targets: list[str], power: list[str], only: str, listing: bool, **given: Any
) -> None:
    """Run a suite: workloads by parameters, targets, devices and power modes.

    It goes on after a failed case, and the same command resumes after Ctrl-C.
    """
    from hexrig.batches.benching import bench
    from hexrig.batches.suites import load_suite
    from hexrig.formats.history import record

    jobs = [job for job in load_suite(suite, devices=devices, targets=targets, power=power) if only in str(job)]
    jobs = [_with_options(job, given) for job in jobs]
    if not jobs:
        raise click.UsageError(f"No case of {suite} holds '{only}'. --list prints them.")
    if (core := given["core"]) or given["estimate"]:
        core = Path(core).resolve() if core and Path(core).is_file() else core
        jobs = [replace(job, estimate="auto", core=core or job.core) for job in jobs]
    if listing:
        click.echo("\n".join(map(str, jobs)))
        return

    def on_outcome(state: "Bench", job: "Job", outcome: "Outcome") -> None:
        if not (outcome.resumed or outcome.unsupported):
            record([outcome.result])
        watcher.finished(job, outcome, len(jobs), lambda: state.results)

    with Watcher(given["json_file"]) as watcher:
        finished = bench(jobs, on_outcome=on_outcome, **read_batch_options(given))
    _show(finished)
    raise SystemExit(finished.exit_status)


def _with_options(job: "Job", given: dict[str, Any]) -> "Job":
    """The command's paths start from this folder, and the suite's from its own."""
    return replace(
        job,
        pad=job.pad or given["pad"],
        no_check=given["no_check"],
        sources=(*job.sources, *(Path(name).absolute() for name in given["sources"])),
        include_dirs=(*(Path(name).absolute() for name in given["include_dirs"]), *job.include_dirs),
        defines=(*job.defines, *given["defines"]),
    )


def _show(finished: "Bench") -> None:
    from collections import Counter

    from hexrig.reports.terminal import plain_console, print_results

    console = plain_console()
    print_results(console, finished.results)
    for reason, count in Counter(result.error for result in finished.skipped).items():
        console.print(f"Skipped {count}: {reason}", style="yellow", soft_wrap=True)
    statuses = Counter(result.status for result in finished.results)
    console.print(
        f"{statuses['passed']} passed, {statuses['failed']} with wrong output, {statuses['error']} with errors"
        + (f", {statuses['unchecked']} unchecked." if statuses["unchecked"] else "."),
        style="bold",
    )
