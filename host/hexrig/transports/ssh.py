"""ssh. Files travel through `cat`, which is quicker than SFTP in Python and works on boards that have none."""

import io
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hexrig.config.model import SshConfig
from hexrig.transports._paramiko import paramiko
from hexrig.transports.base import POLL_SECONDS, WIND_DOWN_SECONDS, Deadline, Sink
from hexrig.transports.ssh_connection import FAULTS, Connection
from hexrig.transports.ssh_hosts import route
from hexrig.transports.ssh_login import Login
from hexrig_toolchain.errors import DeviceError, TransientError

_READ_BYTES = 1 << 20
_START, _COPIED, _FAILED = "hexrig: start", "hexrig: copied", "hexrig: failed"


class SshTransport:
    def __init__(self, config: SshConfig) -> None:
        self._logins = [Login(host) for host in route(config)]
        self._connection: Connection | None = None
        self._connecting = threading.Lock()

    def put(self, local: Path, remote: str, deadline: Deadline) -> None:
        with local.open("rb") as file, self._command(_copy('cat > "$0"', remote), deadline) as channel:
            # Where `cat` ends early, as on a full disk, its own message says more than the failed send.
            with suppress(OSError):
                _send(channel, file, deadline)
                channel.shutdown_write()
            _finish_copy(channel, io.BytesIO(), deadline, remote)

    def get(self, remote: str, local: Path, deadline: Deadline) -> None:
        # A login script may print to stdout, so the file comes after a line of its own.
        command = _copy(f'echo {_START}; cat "$0"', remote)
        with local.open("wb") as file, self._command(command, deadline) as channel:
            _finish_copy(channel, file, deadline, remote, after=f"{_START}\n".encode())

    def run(self, script: str, deadline: Deadline, stdout: Sink, stderr: Sink) -> None:
        with self._command("sh", deadline) as channel:
            try:
                _send(channel, io.BytesIO(script.encode(errors="surrogateescape")), deadline)
                _receive(channel, stdout, stderr, deadline)
            except KeyboardInterrupt:
                with suppress(*FAULTS):
                    channel.shutdown_write()
                    channel.status_event.wait(WIND_DOWN_SECONDS)
                raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _command(self, command: str, deadline: Deadline) -> Iterator[paramiko.Channel]:
        with self._connecting:
            if not (self._connection and self._connection.session.is_active()):
                self.close()
                self._connection = Connection(self._logins)
                deadline.restart()  # a password may have been typed meanwhile
            connection = self._connection
        finished = threading.Event()

        def watch() -> None:
            # Several of paramiko's calls wait without limit, and only a dead socket ends them.
            while not finished.wait(POLL_SECONDS):
                if deadline.passed():
                    connection.cut()

        threading.Thread(target=watch, daemon=True).start()
        try:
            channel = connection.session.open_session()
            try:
                channel.settimeout(POLL_SECONDS)
                channel.exec_command(command)
                yield channel
            finally:
                with suppress(*FAULTS):
                    channel.close()
        except FAULTS as error:
            connection.close()
            deadline.check()
            raise TransientError(f"The ssh connection was lost: {str(error) or 'the device hung up'}.") from None
        finally:
            finished.set()


def _copy(action: str, path: str) -> str:
    return shlex.join(["sh", "-c", f"{action} && echo {_COPIED} >&2 || echo {_FAILED} >&2", path])


def _finish_copy(
    channel: paramiko.Channel, file: BinaryIO, deadline: Deadline, remote: str, after: bytes = b""
) -> None:
    said = bytearray()
    _receive(channel, file.write, said.extend, deadline, after)
    stderr = said.decode(errors="replace")
    if _FAILED in stderr:
        raise DeviceError(f"Cannot copy {remote}: {stderr.replace(_FAILED, '').strip()}")
    if _COPIED not in stderr:
        raise TransientError("The ssh connection was lost during a transfer.")


def _send(channel: paramiko.Channel, source: BinaryIO, deadline: Deadline) -> None:
    # One packet at a time: paramiko copies whatever it is given beyond that.
    while block := source.read(min(channel.out_max_packet_size - 64, _READ_BYTES)):
        while block:
            deadline.check()
            try:
                sent = channel.send(block)
            except TimeoutError:
                continue
            if not sent:
                raise BrokenPipeError
            block = block[sent:]
            deadline.heard()


def _receive(channel: paramiko.Channel, stdout: Sink, stderr: Sink, deadline: Deadline, after: bytes = b"") -> None:
    """Read both streams to their end, so that neither can fill up and stall the other."""
    skipped = b""
    while True:
        try:
            block = channel.recv(_READ_BYTES)
        except TimeoutError:
            block = None
        if block:
            deadline.heard()
        while channel.recv_stderr_ready():
            stderr(channel.recv_stderr(_READ_BYTES))
            deadline.heard()
            deadline.check()
        deadline.check()
        if block == b"":
            return
        if block and after:
            skipped += block
            _, found, block = skipped.partition(after)
            after = b"" if found else after
        stdout(block or b"")
