"""The layer under suites and searches: it keeps every core, device and worker busy, and remembers what is done."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from hexrig.batches.job import Job, Outcome, name_as_written
from hexrig.batches.journal import Entry, Journal
from hexrig.batches.pools import Pools, members_of
from hexrig.config import load_devices
from hexrig.devices.device import BUILT_IN
from hexrig.loading.arguments import as_text
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.fingerprints import digest
from hexrig_toolchain.processes import CORES, heed

if TYPE_CHECKING:
    from hexrig.batches.cluster import Cluster, Scheduler

# Each job under way has a thread here, which mostly waits.
MOST_AT_ONCE = 1024
_RECOUNT_SECONDS = 1.0


class BatchOptions(TypedDict, total=False):
    """The keyword options that `bench` and `tune` share: where jobs run, how many at once, and whether to resume."""

    config: Path | str | None  # the device file
    parallel: int | None  # jobs at once; by default one for each core or worker thread, and for each remote device
    scheduler: "str | Scheduler | None"  # of a Dask cluster
    fresh: bool  # forget what an earlier, like batch has done


class Dispatcher:
    """Runs a batch's jobs side by side, and keeps a journal of them.

    Leaving its `with` block ends the jobs that are under way.
    """

    def __init__(self, name: object, devices: Iterable[str], **options: Unpack[BatchOptions]) -> None:
        """A later batch of the same `name`, any JSON value, resumes this one."""
        self._parallel = options.get("parallel")
        if self._parallel is not None and not 1 <= self._parallel <= MOST_AT_ONCE:
            raise UsageError(f"From 1 to {MOST_AT_ONCE} jobs can run at once, not {self._parallel}.")
        names, config = set(devices), options.get("config")
        known = BUILT_IN
        if config or not names <= BUILT_IN.keys():
            known = BUILT_IN | load_devices(Path(config) if config else None)
        self._configs = {name: [known[member] for member in members_of(name, known)] for name in names}
        self.journal = Journal(name)
        if options.get("fresh"):
            self.journal.clear()

        self._stack = ExitStack()
        self._cluster = self._join(options.get("scheduler"))
        self._pools = Pools(known)
        self._stack.callback(self._pools.close)
        self._cancelled = threading.Event()
        self._threads = ThreadPoolExecutor(MOST_AT_ONCE, initializer=heed, initargs=(self._cancelled,))
        self._stack.enter_context(self._threads)
        self._stack.callback(self._cancelled.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Run the jobs, and yield each with its outcome as it finishes. A job is drawn only when it can start."""
        waiting = iter(jobs)
        running: dict[Future[Outcome], Job] = {}
        while True:
            slots = self._slots()
            while len(running) < slots and (job := next(waiting, None)):
                running[self._threads.submit(self._run, job)] = job
            if not running:
                return
            for future in wait(running, _RECOUNT_SECONDS, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    def remember(self, job: Job, outcome: Outcome) -> None:
        """Write a finished job into the journal, if a later batch could use its outcome again."""
        if job.is_plain and outcome.basis and not (outcome.resumed or outcome.transient):
            arguments = {name: as_text(value) for name, value in job.arguments.items()}
            self.journal.add(Entry(self.key(job), arguments, outcome))

    def key(self, job: Job) -> str:
        """The name under which the journal keeps this job, or "" for a job that cannot be written down."""
        if not job.is_plain:
            return ""
        # A name may come to stand for another file: a link is moved, or a missing input is supplied.
        located = job.located()
        arguments = {name: as_text(value) for name, value in located.arguments.items()}
        settings = vars(replace(located, arguments=arguments, usual_timeouts=None, usual_sizes=None))
        as_written = [str(job.workload), {name: as_text(value) for name, value in job.arguments.items()}]
        return digest(as_written, settings, self._configs[job.device])

    def _run(self, job: Job) -> Outcome:
        configs, entry = self._configs[job.device], self.journal.entries.get(self.key(job))
        located = replace(job.located(), earlier=entry.outcome if entry else None)
        # A phone or a board is reached from here, with this computer's keys and cables.
        if self._cluster and len(configs) == 1 and not configs[0].is_remote:
            outcome = self._cluster.run(located, configs[0])
        else:
            outcome = self._pools.run(located)
        result = outcome.result
        name_as_written(result, job)
        if result.device != job.device:
            # The case is the pool's, whichever member ran it.
            result.device_facts["member"], result.device = result.device, job.device
        return outcome

    def _slots(self) -> int:
        remote = sum(config.is_remote for configs in self._configs.values() for config in configs)
        # With no worker yet, one job waits at the scheduler, which is what makes an adaptive cluster grow.
        return self._parallel or remote + (max(1, self._cluster.threads()) if self._cluster else CORES)

    def _join(self, scheduler: "str | Scheduler | None") -> "Cluster | None":
        if scheduler is None:
            return None
        from hexrig.batches.cluster import Cluster, Scheduler

        cluster = Cluster(Scheduler(scheduler) if isinstance(scheduler, str) else scheduler)
        self._stack.callback(cluster.close)
        return cluster
