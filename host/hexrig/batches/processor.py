"""Gives a timed run this computer's processor to itself, among all of hexrig's jobs in any process."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from hexrig_toolchain import cache
from hexrig_toolchain.processes import check_cancelled
from hexrig_toolchain.progress import progress

_POLL_SECONDS = 0.01


@contextmanager
def using_processor(*, alone: bool = False) -> Iterator[None]:
    """Hold this computer's processor for a block: shared with other jobs, or `alone` once they have let go."""
    check_cancelled()
    with ExitStack() as held:
        # Everyone queues at the gate. A timed run waits inside it, so a stream of builds cannot starve it.
        with progress("Waiting for the processor"), _locked("gate", fcntl.LOCK_EX):
            held.enter_context(_locked("use", fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
        yield


@contextmanager
def _locked(name: str, mode: int) -> Iterator[None]:
    with (cache.state_folder("processor", None) / name).open("a") as file:
        while True:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                check_cancelled()
                time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            # Closing is not enough where a forked child still holds the file open.
            fcntl.flock(file, fcntl.LOCK_UN)
