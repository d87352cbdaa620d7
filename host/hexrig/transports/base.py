"""A transport only puts, gets and runs. It reports no exit status, since a lost connection can look like success."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Protocol

from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.processes import GRACE_SECONDS, check_cancelled

Sink = Callable[[bytes], object]  # takes a stream as it arrives

POLL_SECONDS = 0.1
CONNECT_SECONDS = 15.0
SILENCE_SECONDS = 30.0
# After Ctrl-C a script has this long to stop its program and tidy up.
WIND_DOWN_SECONDS = GRACE_SECONDS + 2
_SLOWEST_BYTES_PER_SECOND = 100_000


class NoAnswerError(DeviceError):
    """A call passed its deadline. A retry would only wait as long again."""


class Deadline:
    """The end of one call: `total` seconds from now, or sooner if the device is silent for `silence` seconds."""

    def __init__(self, total: float, silence: float = SILENCE_SECONDS) -> None:
        self._total = total
        self.silence = silence
        self.restart()

    @classmethod
    def for_bytes(cls, count: int) -> "Deadline":
        """A deadline long enough to move `count` bytes over the slowest link that is supported."""
        return cls(SILENCE_SECONDS + count / _SLOWEST_BYTES_PER_SECOND)

    def restart(self) -> None:
        """Count both limits from now."""
        self._start = self._heard = monotonic()

    def heard(self) -> None:
        """Note that the device has just shown life, which starts the silence again."""
        self._heard = monotonic()

    def passed(self) -> bool:
        """Whether either limit has run out."""
        return monotonic() > min(self._start + self._total, self._heard + self.silence)

    def error(self) -> NoAnswerError:
        """The error to raise once it has passed."""
        return NoAnswerError(
            f"It stopped answering; gave up after {monotonic() - self._start:.0f} s. Check its power and its link."
        )

    def check(self) -> None:
        """Raise if it has passed, or if the work was cancelled."""
        check_cancelled()
        if self.passed():
            raise self.error()


class Transport(Protocol):
    """A way to copy files to and from a device, and to run shell scripts there.

    It connects on first use, and again after a fault. A fault that a retry can mend is a TransientError.
    """

    def put(self, local: Path, remote: str, deadline: Deadline) -> None:
        """Copy a local file to the device."""

    def get(self, remote: str, local: Path, deadline: Deadline) -> None:
        """Copy a file from the device."""

    def run(self, script: str, deadline: Deadline, stdout: Sink, stderr: Sink) -> None:
        """Feed `script` to `sh`, whose input then stays open. Its end tells the script that nobody waits any more."""

    def close(self) -> None:
        """Let go of the connection. A later call opens a new one."""
