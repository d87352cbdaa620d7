"""Build, run, validate and measure one workload."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from hexrig.devices.device import Device, open_device
from hexrig.devices.runner import RunError
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import recorded_params
from hexrig.loading.catalog import WorkloadSource, name_of
from hexrig.model.power import DEFAULT_MODE, Vote, parse_power
from hexrig.model.results import Power, Result
from hexrig.model.workload import Tolerance
from hexrig.protocol.job_file import Settings
from hexrig.runs import provenance
from hexrig.runs.prepared import Run, prepare
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS


class Options(TypedDict, total=False):
    """None, or leaving one out, takes the device's setting and then the default."""

    device: str | Device  # "sim"
    target: str  # "hexagon"
    config: Path | str | None  # the device file
    power: str | Vote | None  # "turbo"
    iterations: int | None  # timed samples
    threads: int | None
    priority: int | None  # of the DSP's threads; lower is more urgent
    timeout: float | None  # in seconds, for each build and each run
    tolerance: float | Tolerance | None  # over the workload's own


def run(workload: WorkloadSource, arguments: Arguments | None = None, **options: Unpack[Options]) -> Run:
    """Wrong output gives the status "failed". Any other failure raises a HexrigError."""
    made = attempt(workload, arguments, **options)
    if made.error:
        raise made.error
    return made


def attempt(workload: WorkloadSource, arguments: Arguments | None = None, **options: Unpack[Options]) -> Run:
    """As `run`, but a failure becomes a result with the status "error"."""
    return attempt_modes(workload, arguments or {}, [options.get("power")], **options)[0]


def attempt_modes(
    workload: WorkloadSource, arguments: Arguments, modes: Sequence[str | Vote | None], **options: Unpack[Options]
) -> list[Run]:
    """One build and one connection, and a run for each power mode. An error ends the list."""
    runs: list[Run] = []
    try:
        with using_device(options) as device:
            options["device"] = device
            plans = [settings_for(device, {**options, "power": mode}) for mode in modes]
            prepared = prepare(workload, arguments, device, options.get("target", "hexagon"), timeout=plans[0].timeout)
            prepared.tolerance = options.get("tolerance")
            for settings in plans:
                runs.append(prepared.run(settings))
    except HexrigError as error:
        options["power"] = modes[min(len(runs), len(modes) - 1)]
        runs.append(Run(error_result(error, workload, arguments, options), error=error))
    return runs


def save_outputs(made: Run, folder: Path) -> None:
    """Each output as NAME.npy."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in made.outputs.items():
            # The .npy format has no bfloat16, and float32 holds every such value.
            np.save(
                folder / f"{name.replace('/', '_')}.npy", array.astype(np.float32) if array.dtype.kind == "V" else array
            )
    except OSError as error:
        raise UsageError(f"Cannot save the outputs in '{folder}': {error.strerror}.") from None


def error_result(error: HexrigError, workload: WorkloadSource, arguments: Arguments, options: Options) -> Result:
    device = options.get("device", "sim")
    return Result(
        workload=name_of(workload),
        params=recorded_params(workload, arguments),
        device=device if isinstance(device, str) else device.name,
        target=options.get("target", "hexagon"),
        status="error",
        power=Power(_requested_power(device, options), calls=error.power_calls if isinstance(error, RunError) else []),
        error=str(error),
        started=provenance.now(),
    )


def _requested_power(device: str | Device, options: Options) -> str:
    power = options.get("power") or (device.config.power if isinstance(device, Device) else None) or DEFAULT_MODE
    return str(power).lower()


@contextmanager
def using_device(options: Options) -> Iterator[Device]:
    """A device that was given by name is closed afterwards; one that was given open stays open."""
    device = options.get("device", "sim")
    if isinstance(device, Device):
        yield device
    else:
        with open_device(device, options.get("config")) as opened:
            yield opened


def settings_for(device: Device, options: Options) -> Settings:
    config = device.config
    threads, priority, timeout = options.get("threads"), options.get("priority"), options.get("timeout")
    return Settings(
        power=parse_power(_requested_power(device, options)),
        clock_scaling=config.clock_scaling,
        iterations=options.get("iterations"),
        threads=config.threads if threads is None else threads,
        priority=config.priority if priority is None else priority,
        timeout=(config.timeout or DEFAULT_TIMEOUT_SECONDS) if timeout is None else timeout,
    )
