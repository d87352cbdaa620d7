"""The options that every way of running a workload takes, and what they mean on one device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from hexrig.devices.device import Device, open_device
from hexrig.loading.projects import ProjectOptions
from hexrig.model.power import DEFAULT_MODE, Vote, parse_power
from hexrig.model.workload import Tolerance
from hexrig.protocol.job_file import Settings
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS


class Options(ProjectOptions, total=False):
    """The keyword options of `hexrig.run`.

    None, or leaving one out, takes the device's setting and then the default.
    """

    device: str | Device  # "sim"
    target: str  # "hexagon"
    config: Path | str | None  # the device file
    power: str | Vote | None  # "turbo"
    iterations: int | None  # timed samples
    threads: int | None
    priority: int | None  # of the DSP's threads; lower is more urgent
    timeout: float | None  # in seconds, for each build and each run
    tolerance: float | Tolerance | None  # over the workload's own
    pad: bool  # enlarge buffers whose given sizes the pipeline rejects
    no_check: bool  # leave the values unchecked; the status is then never "passed"
    estimate: bool | Literal["auto"]  # model the call's time; "auto" does so only where a simulator counts `hexagon`
    core: str | Path | None  # "v73", or a core file; naming one asks for the estimate
    emit: Sequence[str]  # "stmt", "html" or "assembly", to be written to the current folder


def requested_power(device: str | Device, options: Options) -> str:
    """The power mode of the options, or else the device's, or else the default."""
    power = options.get("power") or (device.config.power if isinstance(device, Device) else None) or DEFAULT_MODE
    return str(power).lower()


@contextmanager
def using_device(options: Options) -> Iterator[Device]:
    """Give the block the device that the options name.

    A device that was given by name is closed afterwards; one that was given open stays open.
    """
    device = options.get("device", "sim")
    if isinstance(device, Device):
        yield device
    else:
        with open_device(device, options.get("config")) as opened:
            yield opened


def settings_for(device: Device, options: Options) -> Settings:
    """How a run is made, with the device's own settings for whatever the options leave open."""
    config = device.config
    threads, priority, timeout = options.get("threads"), options.get("priority"), options.get("timeout")
    return Settings(
        power=parse_power(requested_power(device, options)),
        clock_scaling=config.clock_scaling,
        iterations=options.get("iterations"),
        threads=config.threads if threads is None else threads,
        priority=config.priority if priority is None else priority,
        timeout=(config.timeout or DEFAULT_TIMEOUT_SECONDS) if timeout is None else timeout,
    )
