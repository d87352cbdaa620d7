"""What `bench`, `tune` and `schedule` share: their options, their progress display, and saving as they go."""

import logging
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from hexrig.cli import _options
from hexrig.cli._options import Command
from hexrig_toolchain.errors import UsageError

if TYPE_CHECKING:
    from hexrig.batches.candidates import Tuning
    from hexrig.batches.dispatch import BatchOptions
    from hexrig.batches.job import Job, Outcome
    from hexrig.model.results import Result

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)
# A results file is rewritten whole, so a long one is saved less often: for at most a twentieth of the time.
_SAVING_SHARE = 0.05


def batch_options(command: Command) -> Command:
    """Add the options that every batch takes to a command."""
    options = [
        _options.config,
        _options.json_file,
        click.option("-j", "--jobs", "parallel", type=int, help="Jobs at once.  [default: every core and device]"),
        click.option("--fresh", is_flag=True, help="Start again instead of resuming."),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster: tcp://... or tls://..."),
        click.option("--tls-ca-file", type=_PEM, help="The cluster's certificate authority."),
        click.option("--tls-cert", type=_PEM, help="This client's certificate."),
        click.option("--tls-key", type=_PEM, help="This client's private key."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def search_options(command: Command) -> Command:
    """Add the arguments and options that `tune` and `schedule` share to a command."""
    options = [
        _options.workload,
        _options.assignments,
        _options.project,
        _options.device,
        _options.target,
        click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Start no candidate after this long."),
        click.option("--power", metavar="MODE", help="[default: turbo]"),
        click.option("--iterations", type=click.IntRange(1), help="Timed samples of each candidate, on real hardware."),
        click.option("--threads", type=click.IntRange(1), help="Worker threads."),
        click.option(
            "--no-estimate", is_flag=True, help="On a simulator, rank by packets and not by the estimated time."
        ),
        _options.core,
        _options.tolerance,
        _options.pad,
        click.option(
            "--timeout",
            type=click.FloatRange(0, min_open=True),
            metavar="SECONDS",
            help="For each build and each run.  [default: from what the first candidates take]",
        ),
        click.option(
            "--send",
            "files",
            multiple=True,
            type=click.Path(exists=True, path_type=Path),
            help="A file or folder that the workload's own code opens, for a cluster.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def job_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Turn those options, as click gives them, into the fields of a Job."""
    names = "device target power iterations threads timeout tolerance files pad sources include_dirs defines"
    settings = {name: given[name] for name in names.split()}
    return settings | ({"estimate": False} if given["no_estimate"] else {"core": given["core"]})


def show_how_to_run(workload: str, saved: Path, found: "Tuning", given: dict[str, Any]) -> None:
    """Print the command that runs a search's saved winner as the search did."""
    from hexrig.runs.commands import option_words

    data = [f"{name}={value}" for name, value in found.best_arguments()[1].items()]
    words = ["hexrig", "run", workload, f"@{saved}", *data, *option_words(given)]
    click.echo(f"Saved in {saved}. To use it: {shlex.join(words)}")


def read_batch_options(given: dict[str, Any]) -> "BatchOptions":
    """Turn those options, as click gives them, into the keywords of `bench` and `tune`."""
    options: BatchOptions = {"config": given["config"], "parallel": given["parallel"], "fresh": given["fresh"]}
    if given["scheduler"] is not None:
        from hexrig.batches.cluster import Scheduler

        # Dask logs a traceback where a scheduler goes, which hexrig reports in a sentence.
        logging.getLogger("distributed.client").disabled = True
        options["scheduler"] = Scheduler(given["scheduler"], given["tls_ca_file"], given["tls_cert"], given["tls_key"])
    return options


class Watcher:
    """Prints a line for each finished job under a progress bar, and keeps the results file up to date."""

    def __init__(self, json_file: Path | None) -> None:
        from rich import progress

        from hexrig.cli._progress import Activities, logging_long_work
        from hexrig.reports.terminal import plain_console

        self._log = logging_long_work()
        self._json_file = json_file
        self._results: Callable[[], Sequence[Result]] | None = None
        self._next_save = 0.0
        self._done = 0
        self._console = plain_console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.RenderableColumn(Activities()),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        self._log.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._log.__exit__(None, None, None)
        if not self._bar.disable:
            self._bar.stop()
        self._save()
        if kind is KeyboardInterrupt and self._done:
            self._console.print(f"{self._done} finished, and are kept. The same command resumes.")

    def finished(
        self,
        job: "Job | str",
        outcome: "Outcome",
        total: int,
        results: "Callable[[], Sequence[Result]]",
        status: str = "",
    ) -> None:
        """Take note of one more finished job, on the screen and in the results file."""
        from rich.text import Text

        from hexrig.reports.terminal import cost_text, styled

        self._done += 1
        # Until a job has got past its arguments, a typo must not replace good results.
        if (
            self._results
            or outcome.exit_status != UsageError.exit_status
            or not (self._json_file and self._json_file.exists())
        ):
            self._results = results
        if time.monotonic() >= self._next_save:
            self._save()
        self._bar.update(self._task, completed=self._done, total=total, description=status)
        word = styled("skipped" if outcome.unsupported else outcome.result.status)
        details = "  ".join(filter(None, (str(job), cost_text(outcome.result), "resumed" * outcome.resumed)))
        if status and not self._console.is_terminal:
            details += f"  [{status}]"
        self._console.print(Text.assemble(f"[{self._done}/{total}] ", word, f"  {details}"), soft_wrap=True)

    def _save(self) -> None:
        from hexrig.formats.history import save_results

        if self._json_file and self._results:
            started = time.monotonic()
            save_results(self._json_file, self._results())
            self._next_save = started + (time.monotonic() - started) / _SAVING_SHARE
