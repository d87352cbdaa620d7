"""Child processes that never outlive their deadline or a Ctrl-C."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import IO, TypeVar

from hexrig_toolchain.phases import without_phases
from hexrig_toolchain.progress import follow

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Long enough for a launcher to release its power vote.
GRACE_SECONDS = 3.0
KEPT_OUTPUT_BYTES = 1 << 20
CANCEL_POLL_SECONDS = 0.1

# Only the main thread sees Ctrl-C, so `gather` passes it on to its workers through these.
_cancellations: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellations", default=())


@dataclass(frozen=True)
class Completed:
    """How a child process ended, and what it printed."""

    status: int  # as a shell gives it: 128 + N for a signal
    stdout: str
    stderr: str
    timed_out: bool

    @property
    def output(self) -> str:
        """All that it printed: stdout, and then stderr."""
        return f"{self.stdout}\n{self.stderr}".strip()


def check_cancelled() -> None:
    """In a worker of `gather`, raise the Ctrl-C that the main thread received."""
    if any(event.is_set() for event in _cancellations.get()):
        raise KeyboardInterrupt


def heed(cancelled: threading.Event) -> None:
    """From now on, `check_cancelled` in this thread raises once the event is set."""
    _cancellations.set((*_cancellations.get(), cancelled))


def run(
    command: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> Completed:
    """Run a command to its end or to the deadline, in a process group that is gone afterwards."""
    check_cancelled()
    # Files, unlike pipes, cannot fill up or be held open by a grandchild.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **environment} if environment else None,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )
        follow(stderr)
        # A thread waits, because Popen.wait with a timeout polls and so adds up to 50 ms.
        waiter = threading.Thread(target=child.wait, daemon=True)
        try:
            waiter.start()
            deadline = monotonic() + timeout
            while child.returncode is None and (left := deadline - monotonic()) > 0:
                waiter.join(min(left, CANCEL_POLL_SECONDS))
                check_cancelled()
            timed_out = child.returncode is None
        finally:
            _end_group(child)
        return Completed(shell_status(child.returncode), tail(stdout), tail(stderr), timed_out)


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    try:
        if child.returncode is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(child.pid, signal.SIGTERM)
                child.wait(GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def shell_status(code: int) -> int:
    """A return code as a shell gives it, where a signal is 128 plus its number."""
    return code if code >= 0 else 128 - code


def tail(file: IO[bytes]) -> str:
    """The end of what a process printed to this file."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - KEPT_OUTPUT_BYTES))
    return without_phases(file.read().decode(errors="replace"))


def gather(calls: Iterable[Callable[[], T]], *, workers: int | None = None) -> list[T]:
    """Make the calls in threads. A failure or Ctrl-C ends the processes that the others are waiting for."""
    pending = list(calls)
    if len(pending) < 2:
        return [call() for call in pending]
    cancelled = threading.Event()
    failures: list[BaseException] = []

    def work(call: Callable[[], T]) -> T:
        heed(cancelled)
        try:
            check_cancelled()
            return call()
        except BaseException as error:
            failures.append(error)
            cancelled.set()
            raise

    with ThreadPoolExecutor(workers or len(pending)) as pool:
        try:
            futures = [pool.submit(copy_context().run, work, call) for call in pending]
            for future in futures:
                future.exception()
        finally:
            cancelled.set()
    if failures:
        raise failures[0]
    return [future.result() for future in futures]
