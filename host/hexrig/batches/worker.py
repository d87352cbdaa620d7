"""What a Dask worker runs: one job, among copies of the files that it needs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hexrig.batches.execution import execute
from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.batches.sending import comes_with_the_worker, users_pipelines
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import Device, device_from
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import load_case
from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import HexrigError, UsageError


class _FilesNeededError(Exception):
    pass


def work(
    version: str | None,
    job: Job,
    config: DeviceConfig,
    pipelines: str,
    manifest: Mapping[str, str],
    files: Mapping[str, bytes] | None,
) -> Outcome | None:
    """Run one job on a worker, among copies of the user's files. It returns None to ask for those files."""
    if version != (own := tools.versions().get("hexrig")):
        raise UsageError(f"A worker has hexrig {own}, and this is {version}. Install the same version on each.")

    def unpack(folder: Path) -> None:
        if files is None:
            raise _FilesNeededError
        for name, contents in files.items():
            path = _under(folder, Path(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)

    try:
        root = cache.cached("sent", manifest, unpack)
    except _FilesNeededError:
        return None

    def moved(value: Any) -> Any:
        return _under(root, value) if isinstance(value, Path) and not comes_with_the_worker(value) else value

    def all_moved(arguments: Arguments) -> Arguments:
        return {name: moved(value) for name, value in arguments.items()}

    here = replace(
        job,
        workload=moved(job.workload),
        arguments=all_moved(job.arguments),
        checked_with=job.checked_with and all_moved(job.checked_with),
        files=(),
        sources=tuple(map(moved, job.sources)),
        include_dirs=tuple(map(moved, job.include_dirs)),
        core=moved(job.core),
    )
    with device_from(job.device, config) as device:
        outcome = _refusal(here, device, pipelines) or execute(here, device)
    outcome.result.device_facts["worker"] = f"{os.uname().nodename}:{os.getpid()}"
    return outcome


def _refusal(job: Job, device: Device, pipelines: str) -> Outcome | None:
    """A generator may read a file that was not sent, or the environment, and so make another pipeline here."""
    advice = "Name the files that the generator opens with --send, or `files` in a suite. No variable is sent."
    try:
        target = device.target(job.target)
        if (
            users_pipelines(load_case(job.workload, job.arguments, target, options=job.options).sources, target)[0]
            == pipelines
        ):
            return None
        error: HexrigError = UsageError("On a worker, the generator makes another pipeline than on this computer.")
    except HexrigError as failure:
        error = failure
    error.args = (f"{error}\n{advice}",)
    return failed_outcome(job, error)


def _under(root: Path, path: Path) -> Path:
    """The sender's folders are mirrored, so that relative imports and includes hold."""
    return root / path.relative_to(path.anchor)
