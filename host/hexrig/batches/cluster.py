"""Jobs on a Dask cluster whose workers share no files with this computer."""

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hexrig.batches import sending
from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.batches.worker import work
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import device_from
from hexrig.loading.cases import load_case
from hexrig.runs import provenance
from hexrig_toolchain import tools
from hexrig_toolchain.errors import DeviceError, HexrigError, UsageError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.processes import check_cancelled
from hexrig_toolchain.progress import progress

_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Scheduler:
    """How to reach a Dask scheduler.

    For a tls:// address, what is left out here comes from Dask's own configuration.
    """

    address: str
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class Cluster:
    """A connection to a Dask scheduler, whose workers run the jobs."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._client = _connect(scheduler)

    def threads(self) -> int:
        """Ask how many threads the workers have now. Workers come and go, so the answer is not kept."""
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
            case = load_case(
                job.workload, job.arguments, target, job.timeout or tools.DEFAULT_TIMEOUT_SECONDS, job.options
            )
            pipelines, sources = sending.users_pipelines(case.sources, target)
            manifest = {str(path): file_digest(path) for path in sending.files_for(job, case, target, sources)}
        except HexrigError as error:
            return failed_outcome(job, error)
        outcome = self._send(job, config, pipelines, manifest)
        provenance.provenance_of(case.file, manifest).stamp(outcome.result)
        return outcome

    def _send(self, job: Job, config: DeviceConfig, pipelines: str, manifest: dict[str, str]) -> Outcome:
        from distributed import KilledWorker

        ask = partial(self._ask, job, config, pipelines, manifest)
        try:
            # The files follow only to a worker that says it lacks them.
            outcome = ask(None if manifest else {}) or ask({path: Path(path).read_bytes() for path in manifest})
        except KilledWorker:
            return failed_outcome(job, DeviceError("Every worker that took this job died. Is it too large for them?"))
        assert outcome is not None
        return outcome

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
