"""Runs a workload with tracing on, on any target and device."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from hexrig.devices.device import Device
from hexrig.devices.runner import Execution, RunError, Runner
from hexrig.loading.arguments import Arguments
from hexrig.loading.catalog import WorkloadSource
from hexrig.model.measurement import Measurement
from hexrig.protocol.job_file import Call, Settings
from hexrig.runs.options import Options, settings_for, using_device
from hexrig.runs.prepared import Prepared, Run, prepare
from hexrig.runs.trials import observe, with_rarest_poison
from hexrig.traces.instruments import Tracer
from hexrig_toolchain.errors import BuildError, HexrigError, UsageError
from hexrig_toolchain.files import FileKind

MEGABYTE = 1 << 20
# A trace waits in the target's memory until the run ends. Only this computer gives it pages just as they are used.
LOCAL_LIMIT, DEVICE_LIMIT = 1024, 128
MOST_FOR_32_BITS = 2000
TRACE_FILE, PICTURE_FILE = FileKind("trace"), FileKind("picture")


class TraceTooLargeError(UsageError):
    """The trace outgrew its limit."""

    def __init__(self, needed: int, limit: int) -> None:
        super().__init__(
            f"The trace needs about {math.ceil(needed / MEGABYTE):,} MB, and the limit is {limit // MEGABYTE:,}. "
            "Choose fewer Funcs with --func, give a smaller input, or raise --limit."
        )


@dataclass(frozen=True)
class Session:
    """A traced build with its data."""

    prepared: Prepared
    settings: Settings
    tracer: Tracer

    def run(self, path: Path, *, whole: bool = True) -> Run:
        """Run the traced build, leave its trace in `path`, and judge its outputs."""
        runner, bound = self.prepared.runner, self.prepared.bound
        settings = self.settings
        # A check that cannot be made fails again below, once the trace is safe.
        with suppress(HexrigError):
            settings = with_rarest_poison(settings, self.prepared.check.expected)
        execution = record(runner, bound.call, settings, path, whole=whole)
        trial = observe(runner, bound, replace(settings, trace_bytes=0), execution)
        # The cost would be that of tracing.
        run = self.prepared.conclude(trial, Measurement(power=runner.measure(execution, self.settings).power))
        run.result.limit = None
        run.result.notes += self.tracer.notes
        return run


def capture_trace(
    workload: WorkloadSource,
    arguments: Arguments | None,
    path: str | os.PathLike[str],
    *,
    funcs: Sequence[str] = (),
    loads: bool = False,
    limit: int | None = None,
    **options: Unpack[Options],
) -> Run:
    """Write to `path` the stores of the chosen Funcs, by default of all that are stored. `limit` is in megabytes.

    The output is validated as in any run, and no cost is reported. After a crash or past the limit, which both
    raise, the file holds the trace so far.
    """
    path = writable(path)
    with using_device(options) as device:
        session = start(workload, arguments or {}, device, Tracer(funcs, loads), limit, options)
        before = path.exists() and path.stat().st_ino
        try:
            with session.prepared.explaining():
                return session.run(path)
        except (RunError, TraceTooLargeError) as error:
            if path.exists() and path.stat().st_ino != before:
                error.args = (f"{error}\nThe trace up to that point is in {path}.",)
            raise


def writable(path: str | os.PathLike[str], kind: FileKind = TRACE_FILE) -> Path:
    """Refuse a path that cannot be written, so that this fails before the build and not after the run."""
    path = Path(path)
    if (path.exists() and not path.is_file()) or not os.access(path.absolute().parent, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write {path}: it must be a file in a folder that exists and can be written.")
    kind.check(path)
    return path


def start(
    workload: WorkloadSource, arguments: Arguments, device: Device, tracer: Tracer, limit: int | None, options: Options
) -> Session:
    """Build the workload with tracing and settle its data. `limit` is the trace's largest size, in megabytes."""
    settings, target = settings_for(device, options), options.get("target", "hexagon")
    parsed = device.target(target)
    if limit is None:
        is_local = device.offer(parsed).pages_on_demand and not device.is_remote
        limit = LOCAL_LIMIT if is_local else DEVICE_LIMIT
    if limit < 1 or (parsed.hvx and limit > MOST_FOR_32_BITS):
        raise UsageError(f"The limit must be at least 1 MB, and on the DSP at most {MOST_FOR_32_BITS}, not {limit}.")
    try:
        prepared = prepare(workload, arguments, device, options, instrument=tracer)
    except BuildError:  # HVX, for one, cannot put a vector of bool in memory
        tracer = Tracer(tracer.patterns, tracer.loads, cautious=True)
        prepared = prepare(workload, arguments, device, options, instrument=tracer)
    return Session(prepared, replace(settings, trace_bytes=limit * MEGABYTE), tracer)


def record(runner: Runner, call: Call, settings: Settings, path: Path, *, whole: bool = True) -> Execution:
    """Run, and leave the trace in `path`. After a crash, that is the trace so far."""
    crash = None
    with TRACE_FILE.writing(path) as draft:
        mode = draft.stat().st_mode
        draft.unlink()
        try:
            execution = runner.run(call, settings, keep={"trace": draft})
        except RunError as error:
            if not (draft.exists() and draft.stat().st_size):
                raise
            crash = error
        if not draft.exists():
            raise RunError(f"The trace did not come back from {runner.device.name}. Is its disk full?")
        draft.chmod(mode)
    if crash:
        raise crash
    needed = execution.report.last("trace")
    if needed is None:
        raise RunError(f"The trace did not come back from {runner.device.name}. Is its disk full?")
    if whole and needed > path.stat().st_size:
        raise TraceTooLargeError(needed, settings.trace_bytes)
    return execution
