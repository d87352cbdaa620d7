"""hexrig tune"""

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
    from hexrig.batches.candidates import Tuning
    from hexrig.batches.job import Job, Outcome


@click.command()
@click.option("--budget", type=click.IntRange(1), default=64, show_default=True, help="The most candidates to try.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For a search within a budget.")
@click.option("--confirm", metavar="DEVICE", help="Run the best few there too, and let it pick the winner.")
@click.option("--top", type=click.IntRange(1), default=3, show_default=True, help="How many to confirm.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="The winner.  [default: WORKLOAD.tuned]")
@search_options
@batch_options
def command(workload: str, assignments: tuple[str, ...], minutes: float | None, **given: Any) -> None:
    """Search a workload's parameters for the cheapest right answer.

    NAME=2,4,6 and NAME=1..8 are searched, and NAME=VALUE is fixed. With nothing to search, the workload's own `search`
    is used. The winner is saved for `hexrig run WORKLOAD @FILE`, and the same command resumes.
    """
    from hexrig.batches.candidates import TUNED_FILE
    from hexrig.batches.job import Job
    from hexrig.batches.space import split_assignments
    from hexrig.batches.standings import print_tuning
    from hexrig.batches.tuning import tune
    from hexrig.formats.history import record
    from hexrig.loading.arguments import parse_assignments, spell_values
    from hexrig.loading.catalog import split_name
    from hexrig.reports.terminal import plain_console

    def on_candidate(state: "Tuning", job: "Job", outcome: "Outcome") -> None:
        best = state.best
        total = state.planned if state.confirmed is None else len(state.candidates) + len(state.ranking[: given["top"]])
        status = f"best so far: {spell_values(best.values)}, {best.cost}" if best else ""
        watcher.finished(job, outcome, total, lambda: state.results, status)

    fixed, space = split_assignments(parse_assignments(assignments))
    settings = job_settings(given)
    search = {name: given[name] for name in ("budget", "seed", "confirm", "top")}
    search["seconds"] = minutes and 60 * minutes
    saved = given["save"] or Path(f"{split_name(workload)[0].stem}.tuned")
    TUNED_FILE.check(saved)
    with Watcher(given["json_file"]) as watcher:
        found = tune(
            Job(workload, fixed, **settings), space, on_candidate=on_candidate, **search, **read_batch_options(given)
        )
    if found.best:
        found.save_best(saved)
        record([] if found.best.outcome.resumed else [found.best.result])
    print_tuning(plain_console(), found)
    if found.best is None:
        raise SystemExit(found.exit_status)

    show_how_to_run(workload, saved, found, given)
