"""The command line. Each command is a module here with a `command`, and a thin call into the API."""

import gc
import importlib
import os
import pkgutil
import signal
import sys
from typing import Any

import click

from hexrig_toolchain.errors import HexrigError

INTERRUPTED = 130
_UNEXPECTED = 4
_OBJECTS_PER_COLLECTION = 20_000


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(context):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{name}").command
        command.name = name
        if _DEBUG not in command.params:
            command.params.append(_DEBUG)
        return command

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            _leave("Interrupted.", INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if context.meta.get("debug"):
                raise
            if isinstance(error, HexrigError):
                _leave(f"{click.style('Error:', fg='red', bold=True)} {error}", error.exit_status)
            _leave(f"Error: {type(error).__name__}: {error}\n--debug shows where.", _UNEXPECTED)


def _leave(message: str, status: int) -> None:
    click.echo(message, err=True)
    sys.exit(status)


def _remember_debug(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.meta["debug"] = value or context.meta.get("debug")


_DEBUG = click.Option(["--debug"], is_flag=True, expose_value=False, callback=_remember_debug, help="Show tracebacks.")


@click.group(
    cls=_Commands, params=[_DEBUG], context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="hexrig")
def group() -> None:
    """Build a Halide pipeline for Hexagon or ARM, run it, prove it right and say what it costs."""


def main() -> None:
    """Run the `hexrig` command. A signal that would end it is taken as Ctrl-C, so that it cleans up first."""
    # Being killed or losing the terminal gets the same clean-up as Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # NumPy's idle threads would otherwise spin for a tenth of a second, on the cores that the compilers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Most objects come from imports and never die, so searching them for cycles is wasted, above all at the exit.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        group(prog_name="hexrig")
    finally:
        gc.freeze()
