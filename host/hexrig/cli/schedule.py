"""hexrig schedule"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli._batches import (
    Watcher,
    batch_options,
    job_settings,
    read_batch_options,
    search_options,
    show_how_to_run,
)

if TYPE_CHECKING:
    from hexrig.batches.job import Job, Outcome
    from hexrig.scheduling.findings import Scheduling


@click.command()
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="[default: WORKLOAD.schedule]")
@click.option("--budget", type=click.IntRange(1), default=16, show_default=True, help="The most schedules to try.")
@search_options
@batch_options
def command(workload: str, assignments: tuple[str, ...], minutes: float | None, **given: Any) -> None:
    """Find a schedule for HVX from a generator's algorithm alone.

    The winner is printed as Halide code, and saved for `hexrig run WORKLOAD @FILE`. The same command resumes.
    """
    from hexrig.batches.job import Job
    from hexrig.loading.arguments import parse_assignments
    from hexrig.loading.catalog import split_name
    from hexrig.reports.terminal import plain_console
    from hexrig.scheduling.findings import SCHEDULE_FILE
    from hexrig.scheduling.printing import label, print_scheduling
    from hexrig.scheduling.search import schedule

    def on_candidate(state: "Scheduling", job: "Job", outcome: "Outcome") -> None:
        status = f"best so far: {state.best.cost}" if state.best else ""
        watcher.finished(label(job.arguments), outcome, state.planned, lambda: state.results, status)

    saved = given["save"] or Path(f"{split_name(workload)[0].stem}.schedule")
    SCHEDULE_FILE.check(saved)
    job = Job(workload, parse_assignments(assignments), **job_settings(given))
    with Watcher(given["json_file"]) as watcher:
        limits = {"budget": given["budget"], "seconds": minutes and 60 * minutes}
        found = schedule(job, on_candidate=on_candidate, **limits, **read_batch_options(given))
    if found.best:
        found.save_best(saved)
    print_scheduling(plain_console(), found)
    if found.best is None:
        raise SystemExit(found.exit_status)
    show_how_to_run(workload, saved, found, given)
