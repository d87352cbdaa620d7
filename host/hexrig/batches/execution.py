"""Runs one job in this process, beside others."""

import hashlib
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import starmap

import numpy as np

from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.batches.processor import using_processor
from hexrig.batches.sending import named_files
from hexrig.devices.device import Device
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import Options, settings_for
from hexrig.runs.prepared import Prepared, Run, prepare
from hexrig_toolchain.errors import DeviceError, HexrigError
from hexrig_toolchain.fingerprints import digest, file_digest, fingerprint


def execute(job: Job, device: Device, turn: AbstractContextManager[object] | None = None) -> Outcome:
    """Run a located job. `turn` is held while it runs on the device, and not while it builds.

    Where the job's earlier outcome still holds, that is returned, and nothing runs on the device.
    """
    basis = ""
    try:
        settings = settings_for(device, job.options)
        timeouts = (settings.timeout, settings.timeout)
        build_timeout, run_timeout = job.usual_timeouts if job.usual_timeouts and not job.timeout else timeouts
        with using_processor():
            started = time.monotonic()
            options: Options = {**job.options, "timeout": build_timeout}
            like = {name: tuple(starmap(range, sides)) for name, sides in (job.usual_sizes or {}).items()}
            prepared = prepare(job.workload, job.arguments, device, options, checked_with=job.checked_with, like=like)
            build_seconds = time.monotonic() - started
            # A check that cannot be made fails again below, in its turn.
            with suppress(HexrigError):
                basis = _basis(job, prepared)
        if basis and job.earlier and job.earlier.basis == basis:
            return job.earlier
        with turn or nullcontext():
            run, run_seconds = run_in_turn(prepared, replace(settings, timeout=run_timeout))
    except HexrigError as error:
        outcome = failed_outcome(job, error, {**job.options, "device": device})
        outcome.basis = basis
        # A remote device's failure may be its cable's.
        outcome.transient |= device.is_remote and isinstance(error, DeviceError)
        return outcome
    sizes = {name: [(side.start, side.stop) for side in region] for name, region in prepared.bound.regions.items()}
    return Outcome(run.result, int(run.result.status == "failed"), build_seconds, run_seconds, basis, sizes)


def run_in_turn(prepared: Prepared, settings: Settings) -> tuple[Run, float]:
    """Run a prepared case, and return the run with how long it took.

    One that is timed on this computer waits until it has the processor alone.
    """
    runner = prepared.runner
    alone = runner.platform.timed and not runner.device.is_remote
    if alone:
        with using_processor(), prepared.explaining():
            # Computed now, so that the other cores do not stand idle for it.
            _ = prepared.check.expected
    with using_processor(alone=alone):
        started = time.monotonic()
        return prepared.run(settings), time.monotonic() - started


def _basis(job: Job, prepared: Prepared) -> str:
    """A digest of all that decides a run's result: the code, the data, the expected outputs and the tolerance.

    It is empty where the workload judges by a function of its own, which may read anything.
    """
    workload, call = prepared.case.workload, prepared.bound.call
    if workload.review or callable(workload.tolerance):
        return ""
    arrays = [
        (
            name,
            array.shape,
            str(array.dtype),
            hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view("u1").data).hexdigest(),
        )
        for name, array in [*call.values.items(), *prepared.check.expected.items()]
    ]
    runner, files = prepared.runner, sorted(map(fingerprint, named_files(job)))
    with np.printoptions(threshold=2**62, floatmode="unique"):
        judged = repr((workload.tolerance, workload.limit, call.layouts, prepared.bound.wanted))
    return digest(runner.pipeline.source_hash, file_digest(runner.program.executable), arrays, judged, files)
