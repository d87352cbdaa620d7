import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hexrig.cli import _options

if TYPE_CHECKING:
    from hexrig.platforms.fastrpc.dsp_record import DspUsage

# A program that switches power for every frame would otherwise fill the screen.
_SHOWN_CALLS = 40


@click.command(context_settings={"allow_interspersed_args": False})
@_options.device
@_options.config
@click.option(
    "--push",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A file that the program needs beside it on the device. May be repeated.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="For the whole program.  [default: none here, 900 on a device]",
)
@click.option(
    "--dsp-timeout",
    type=click.FloatRange(0),
    default=60.0,
    show_default=True,
    metavar="SECONDS",
    help="For one call to the DSP. 0 is none.",
)
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARG]...")
def command(program: tuple[str, ...], **options: Any) -> None:
    """Run a program whose .hexagon() stages go to the DSP.

    PROGRAM is built for host-hvx or arm-64-linux-hvx, ahead of time or by the JIT, or it calls libraries from
    `hexrig build -t linux-dsp`. Its output and its exit status are passed on. With -d it is an ARM program, and runs
    on that device.
    """
    from hexrig.offload.programs import execute

    executed = execute(program, **options)
    if executed.status == 128 + signal.SIGPIPE:
        # Python would fail to flush what the reader left behind, and exit with a status of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if executed.dsp:
        _show(executed.dsp)
    sys.exit(executed.status)


def _show(usage: "DspUsage") -> None:
    if usage.calls:
        counts = f"{usage.instructions:,} instructions, {usage.hvx_instructions:,} HVX"
        lines = [f"{usage.packets:,} packets ({counts}) in {usage.calls:,} call{'s' * (usage.calls > 1)} to the DSP"]
    elif usage.power_calls:
        lines = ["no call to the DSP ran to its end"]
    else:
        lines = ["nothing ran on the DSP; that takes a target with hvx, such as host-hvx, and a .hexagon() stage"]
    calls, half = usage.power_calls, _SHOWN_CALLS // 2
    if len(calls) > _SHOWN_CALLS:
        calls = [*calls[:half], f"({len(calls) - _SHOWN_CALLS:,} more)", *calls[-half:]]
    for line in [*lines, *([f"power: {'; '.join(calls)}"] if calls else [])]:
        click.echo(f"hexrig: {line}", err=True)
