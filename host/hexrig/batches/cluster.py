"""Jobs on a Dask cluster whose workers share no files with this computer."""

import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hexrig.batches import sources
from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.batches.worker import comes_with_the_worker, work
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import device_from
from hexrig.loading.cases import Case, load_case
from hexrig.runs import provenance
from hexrig_toolchain import tools
from hexrig_toolchain.errors import BuildError, DeviceError, HexrigError, UsageError
from hexrig_toolchain.fingerprints import file_digest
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
        self._compiling = threading.Lock()

    def threads(self) -> int:
        """Asked afresh each time, since workers come and go."""
        try:
            return sum(self._client.nthreads().values())
        except (OSError, RuntimeError) as error:
            raise DeviceError(f"The scheduler has gone ({error}). The same command resumes.") from None

    def run(self, job: Job, config: DeviceConfig) -> Outcome:
        """Run a located job. Dask runs it again if its worker dies, and its one future gives one outcome."""
        if not job.is_plain:
            raise UsageError("A cluster needs the workload and its arguments as names and files, not as objects.")
        try:
            target = device_from(job.device, config).target(job.target)
            case = load_case(job.workload, job.arguments, target, job.timeout or tools.DEFAULT_TIMEOUT_SECONDS)
            generators = [case.sources.main, *case.sources.parts.values()]
            own = {(item.path, item.name): item for item in generators if not comes_with_the_worker(item.path)}
            paths = sources.named_files(job).union(sources.case_files(case), *map(sources.loaded_files, own.values()))
        except HexrigError as error:
            return failed_outcome(job, error)

        key = (frozenset(own), *case.sources.c_files)
        paths |= self._compiled.get(key, set())
        outcome = self._send(job, config, paths)
        may_lack_files = outcome.exit_status == BuildError.exit_status and (own or case.sources.c_files)
        if may_lack_files and (missed := self._compiled_files(key, case, target) - paths):
            outcome = self._send(job, config, paths | missed)
        outcome.result.commit = provenance.git_commit(case.folder)
        return outcome

    def _compiled_files(self, key: object, case: Case, target: Target) -> set[Path]:
        """Only a build shows what `generate()` and C files read. One is made here, once, after a worker's fails."""
        with self._compiling:
            if key not in self._compiled:
                found = set[Path]()
                with suppress(HexrigError):
                    found = sources.compiled_files(compile_pipeline(case.sources, target).objects)
                self._compiled[key] = found
            return self._compiled[key]

    def _send(self, job: Job, config: DeviceConfig, paths: set[Path]) -> Outcome:
        from distributed import KilledWorker

        stamps = sources.stamps(paths)
        sent = [path for path in paths if path.is_file() and not comes_with_the_worker(path)]
        manifest = {str(path): self._digest(path) for path in sent}
        try:
            # The files follow only to a worker that says it lacks them.
            outcome = self._ask(job, config, manifest, None if sent else {})
            outcome = outcome or self._ask(job, config, manifest, {str(path): path.read_bytes() for path in sent})
        except KilledWorker:
            return failed_outcome(job, DeviceError("Every worker that took this job died. Is it too large for them?"))
        assert outcome is not None
        outcome.files = stamps
        return outcome

    def _digest(self, path: Path) -> str:
        version = (path, sources.stamp(path))
        if version not in self._digests:
            self._digests[version] = file_digest(path)
        return self._digests[version]

    def _ask(self, *arguments: object) -> Outcome | None:
        future = self._client.submit(work, tools.versions().get("hexrig"), *arguments, pure=False)
        # Not `result(timeout)` in a loop: Dask fails when the answer arrives just as the time runs out.
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        with progress("Waiting for the cluster"):
            while not done.wait(_POLL_SECONDS):
                check_cancelled()
        try:
            outcome: Outcome | None = future.result()
        except ImportError as error:
            raise UsageError(f"The scheduler and its workers need hexrig installed: {error}") from None
        except (OSError, CancelledError) as error:
            raise DeviceError(f"The cluster failed ({error}). The same command resumes.") from None
        return outcome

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
        security: Any = Security(**given)  # type: ignore[no-untyped-call]
        if scheduler.address.startswith("tls://") and not (security.tls_ca_file and security.tls_client_cert):
            raise ValueError("tls:// needs --tls-ca-file, --tls-cert and --tls-key, or the same in Dask's settings.")
        # With certificates, Dask refuses an address that is not tls://.
        return Client(scheduler.address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"Cannot use the scheduler '{scheduler.address}': {error}") from None
    except OSError as error:
        raise DeviceError(f"Cannot reach the scheduler '{scheduler.address}': {error.__cause__ or error}") from None
