"""Runs one job in this process, beside others."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from hexrig.batches import sources
from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.batches.processor import using_processor
from hexrig.devices.device import Device
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import settings_for
from hexrig.runs.prepared import Prepared, Run, prepare
from hexrig_toolchain.errors import DeviceError, HexrigError


def execute(job: Job, device: Device, turn: AbstractContextManager[object] | None = None) -> Outcome:
    """Run a located job. `turn` is held while it runs on the device, and not while it builds."""
    files = sources.stamps(sources.named_files(job))
    try:
        settings = settings_for(device, job.options)
        timeouts = (settings.timeout, settings.timeout)
        build_timeout, run_timeout = job.usual_timeouts if job.usual_timeouts and not job.timeout else timeouts
        with using_processor():
            started = time.monotonic()
            prepared = prepare(
                job.workload,
                job.arguments,
                device,
                {**job.options, "timeout": build_timeout},
                checked_with=job.checked_with,
            )
            build_seconds = time.monotonic() - started
        read = sources.case_files(prepared.case) | sources.compiled_files(prepared.runner.pipeline.objects)
        files = sources.stamps(read | sources.named_files(job) | sources.shipped_files(job)) | files
        with turn or nullcontext():
            run, run_seconds = run_in_turn(prepared, replace(settings, timeout=run_timeout))
    except HexrigError as error:
        outcome = failed_outcome(job, error, {**job.options, "device": device})
        outcome.files = files
        # A remote device's failure may be its cable's.
        outcome.transient |= device.is_remote and isinstance(error, DeviceError)
        return outcome
    return Outcome(run.result, int(run.result.status != "passed"), build_seconds, run_seconds, files)


def run_in_turn(prepared: Prepared, settings: Settings) -> tuple[Run, float]:
    """The run, and how long it took. One that is timed on this computer waits until it has the processor alone."""
    runner = prepared.runner
    alone = runner.platform.timed and not runner.device.is_remote
    if alone:
        with using_processor():
            # Computed now, so that the other cores do not stand idle for it.
            _ = prepared.check.expected
    with using_processor(alone=alone):
        started = time.monotonic()
        return prepared.run(settings), time.monotonic() - started
