"""Jobs on a Dask cluster whose workers share no files with this computer."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hexrig import provenance
from hexrig.arguments import Arguments
from hexrig.batches import sources
from hexrig.batches.execution import execute
from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.cases import Case, load_case
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import device_from
from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import DeviceError, HexrigError, UsageError
from hexrig_toolchain.fingerprints import file_digest, is_installed
from hexrig_toolchain.pipelines import compile_pipeline
from hexrig_toolchain.processes import check_cancelled
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Scheduler:
    """For a tls:// address, what is left out here comes from Dask's own configuration."""

    address: str
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class Cluster:
    def __init__(self, scheduler: Scheduler) -> None:
        self._client = _connect(scheduler)
        self._compiled: dict[object, set[Path]] = {}
        self._digests: dict[tuple[Path, str], str] = {}
        self._surveying = threading.Lock()

    def threads(self) -> int:
        """Asked afresh each time, since workers come and go."""
        try:
            return sum(self._client.nthreads().values())
        except (OSError, RuntimeError) as error:
            raise DeviceError(f"The scheduler has gone ({error}). The same command resumes.") from None

    def run(self, job: Job, config: DeviceConfig) -> Outcome:
        """Run a located job. Dask runs it again if its worker dies, and its one future gives one outcome."""
        from distributed import KilledWorker

        if not job.is_plain:
            raise UsageError("A cluster needs the workload and its arguments as names and files, not as objects.")
        try:
            case, paths = self._survey(job, config)
        except HexrigError as error:
            return failed_outcome(job, error)
        stamps = sources.stamps(paths)
        sent = [path for path in paths if path.is_file() and not _comes_with_the_worker(path)]
        manifest = {str(path): self._digest(path) for path in sent}
        try:
            # The files follow only to a worker that says it lacks them.
            outcome = self._ask(job, config, manifest, None if sent else {})
            outcome = outcome or self._ask(job, config, manifest, {str(path): path.read_bytes() for path in sent})
        except KilledWorker:
            return failed_outcome(job, DeviceError("Every worker that took this job died. Is it too large for them?"))
        assert outcome is not None
        outcome.files = stamps
        outcome.result.commit = provenance.git_commit(case.folder)
        return outcome

    def _survey(self, job: Job, config: DeviceConfig) -> tuple[Case, set[Path]]:
        """Only a compiler can tell which headers and modules a generator reads, so each is built here, once."""
        target = device_from(job.device, config).target(job.target)
        timeout = job.timeout or tools.DEFAULT_TIMEOUT_SECONDS
        case = load_case(job.workload, job.arguments, target, timeout)
        paths = sources.named_files(job) | sources.case_files(case)
        if not _comes_with_the_worker(case.sources.main.path) or case.sources.c_files:
            paths |= self._compiled_files(case, target)
        return case, paths

    def _compiled_files(self, case: Case, target: Target) -> set[Path]:
        generators = [case.sources.main, *case.sources.parts.values()]
        key = (frozenset((generator.path, generator.name) for generator in generators), *case.sources.c_files)
        with self._surveying:
            if key not in self._compiled:
                self._compiled[key] = sources.compiled_files(compile_pipeline(case.sources, target).objects)
            return self._compiled[key]

    def _digest(self, path: Path) -> str:
        version = (path, sources.stamp(path))
        if version not in self._digests:
            self._digests[version] = file_digest(path)
        return self._digests[version]

    def _ask(self, *arguments: object) -> Outcome | None:
        future = self._client.submit(work, tools.versions().get("hexrig"), *arguments, pure=False)
        with progress("Waiting for the cluster"):
            while True:
                check_cancelled()
                try:
                    with suppress(TimeoutError):
                        outcome: Outcome | None = future.result(_POLL_SECONDS)
                        return outcome
                except ImportError as error:
                    raise UsageError(f"The scheduler and its workers need hexrig installed: {error}") from None
                except (OSError, CancelledError) as error:
                    raise DeviceError(f"The cluster failed ({error}). The same command resumes.") from None

    def close(self) -> None:
        self._client.close()


def _connect(scheduler: Scheduler) -> Any:
    try:
        from distributed import Client, Security
    except ImportError:
        raise UsageError("A cluster needs Dask. Install hexrig with its `cluster` extra.") from None
    if not scheduler.address.strip():
        # Dask would take this as a request to start a cluster, with listeners.
        raise UsageError("The scheduler's address is empty. Write it as tcp://HOST:8786 or tls://HOST:8786.")
    files = {"tls_ca_file": scheduler.ca_file, "tls_client_cert": scheduler.cert, "tls_client_key": scheduler.key}
    given: dict[str, Any] = {name: str(path) for name, path in files.items() if path}
    try:
        # With certificates, Dask refuses an address that is not tls://.
        return Client(scheduler.address, security=Security(**given), timeout=_CONNECT_SECONDS, set_as_default=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"Cannot use the scheduler '{scheduler.address}': {error}") from None
    except OSError as error:
        raise DeviceError(f"Cannot reach the scheduler '{scheduler.address}': {error.__cause__ or error}") from None


def _comes_with_the_worker(path: Path) -> bool:
    return is_installed(path) or path.is_relative_to(tools.package_folder("hexrig_kernels"))


class _FilesNeededError(Exception):
    pass


def work(
    version: str | None, job: Job, config: DeviceConfig, manifest: Mapping[str, str], files: Mapping[str, bytes] | None
) -> Outcome | None:
    """What a worker runs. It returns None to ask for the files."""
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
        return _under(root, value) if isinstance(value, Path) and not _comes_with_the_worker(value) else value

    def all_moved(arguments: Arguments) -> Arguments:
        return {name: moved(value) for name, value in arguments.items()}

    here = replace(
        job,
        workload=moved(job.workload),
        arguments=all_moved(job.arguments),
        checked_with=job.checked_with and all_moved(job.checked_with),
        files=(),
    )
    with device_from(job.device, config) as device:
        outcome = execute(here, device)
    outcome.result.device_facts["worker"] = f"{os.uname().nodename}:{os.getpid()}"
    return outcome


def _under(root: Path, path: Path) -> Path:
    """The sender's folders are mirrored, so that relative imports and includes hold."""
    return root / path.relative_to(path.anchor)
