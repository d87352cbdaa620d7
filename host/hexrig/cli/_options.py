"""The arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

Command = TypeVar("Command", bound=Callable[..., Any])


def _complete_workload(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    from hexrig.loading.catalog import shipped_names

    names = [CompletionItem(name) for name in shipped_names() if name.startswith(start)]
    return names if names and start else [*names, CompletionItem(start, type="file")]


def _may_replace(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and not context.resilient_parsing:
        from hexrig.formats.history import RESULTS_FILE

        RESULTS_FILE.check(path)
    return path


def _start_halide(context: click.Context, parameter: click.Parameter, workload: str | None) -> str | None:
    """Halide's process then starts while this one imports the rest."""
    if workload and not context.resilient_parsing:
        from hexrig_toolchain import forking

        forking.start()
    return workload


workload = click.argument("workload", shell_complete=_complete_workload, callback=_start_halide)
assignments = click.argument("assignments", nargs=-1, metavar="[NAME=VALUE]...")
device = click.option(
    "-d", "--device", default="sim", show_default=True, help="sim, sim-board, or a name from the device file."
)
target = click.option(
    "-t", "--target", default="hexagon", show_default=True, help="hexagon, arm, offload, host, or a Halide target."
)
config = click.option("--config", type=click.Path(path_type=Path), help="The device file.")
timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="For each build and each run.  [default: 900]",
)
json_file = click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_may_replace,
    help="Write a results file.",
)
pad = click.option("--pad", is_flag=True, help="Enlarge buffers whose given sizes the pipeline rejects.")
no_check = click.option(
    "--no-check", is_flag=True, help="Leave the values unchecked. Such a run never counts as a pass."
)
tolerance = click.option("--tolerance", type=click.FloatRange(0), help="The largest absolute difference that is right.")
estimate = click.option("--estimate", is_flag=True, help="Estimate the time of one warm call on a Hexagon core.")
core = click.option("--core", help="For the estimate: v66, v68, v69, v73, v75, v79 or a core file.  [default: v73]")
emit = click.option(
    "--emit",
    multiple=True,
    type=click.Choice(["stmt", "html", "assembly"]),
    help="Also write the lowered statement, Halide's HTML view or the assembly, in this folder.",
)


def project(command: Command) -> Command:
    """Add the options --source, -I and -D to a command."""
    for names, metavar, text in (
        (("-D", "defines"), "NAME[=VALUE]", "A macro, for the generator's C++ and the target's C."),
        (("-I", "include_dirs"), "DIR", "A folder of headers."),
        (("--source", "sources"), "FILE", "More C++ of the generator, or C or assembly for the target."),
    ):
        command = click.option(*names, multiple=True, metavar=metavar, help=text)(command)
    return command
