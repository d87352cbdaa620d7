"""ssh. Files travel through `cat`, which is quicker than SFTP in Python and works on boards that have none."""

import io
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hexrig.config.model import SshConfig
from hexrig.transports.base import POLL_SECONDS, WIND_DOWN_SECONDS, Deadline, Sink
from hexrig.transports.ssh.connection import FAULTS, Connection
from hexrig.transports.ssh.hosts import route
from hexrig.transports.ssh.login import Login
from hexrig.transports.ssh.streams import Streams, guarded
from hexrig_toolchain.errors import DeviceError, TransientError

_COPIED, _FAILED = "hexrig: copied", "hexrig: failed"


class SshTransport:
    """A `Transport` over one ssh connection, with a channel for each call."""

    def __init__(self, config: SshConfig) -> None:
        self._logins = [Login(host) for host in route(config)]
        self._connection: Connection | None = None
        self._connecting = threading.Lock()

    def put(self, local: Path, remote: str, deadline: Deadline) -> None:
        with local.open("rb") as file, self._command(_copy('cat > "$0"'), deadline, remote) as streams:
            # Where `cat` ends early, as on a full disk, its own message says more than the failed send.
            with suppress(OSError):
                streams.send(file)
                streams.channel.shutdown_write()
            _finish_copy(streams, io.BytesIO(), remote)

    def get(self, remote: str, local: Path, deadline: Deadline) -> None:
        with local.open("wb") as file, self._command(_copy('cat "$0"'), deadline, remote) as streams:
            _finish_copy(streams, file, remote)

    def run(self, script: str, deadline: Deadline, stdout: Sink, stderr: Sink) -> None:
        with self._command("exec sh", deadline) as streams:
            try:
                with suppress(OSError):  # what comes back says why the shell has gone
                    streams.send(io.BytesIO(script.encode(errors="surrogateescape")))
                streams.receive(stdout, stderr)
            except KeyboardInterrupt:
                with suppress(*FAULTS):
                    streams.channel.shutdown_write()
                    streams.channel.status_event.wait(WIND_DOWN_SECONDS)
                raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _command(self, script: str, deadline: Deadline, *arguments: str) -> Iterator[Streams]:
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
                for assignment in self._logins[-1].host.settings.all("setenv"):
                    channel.set_environment_variable(*assignment.split("=", 1))
                channel.exec_command(shlex.join(["sh", "-c", guarded(script), *arguments]))
                yield Streams(channel, deadline)
            finally:
                with suppress(*FAULTS):
                    channel.close()
        except FAULTS as error:
            connection.close()
            deadline.check()
            raise TransientError(f"The ssh connection was lost: {str(error) or 'the device hung up'}.") from None
        finally:
            finished.set()


def _copy(action: str) -> str:
    return f"{action} && echo {_COPIED} >&2 || echo {_FAILED} >&2"


def _finish_copy(streams: Streams, file: BinaryIO, remote: str) -> None:
    said = bytearray()
    streams.receive(file.write, said.extend)
    stderr = said.decode(errors="replace")
    if _FAILED in stderr:
        raise DeviceError(f"Cannot copy {remote}: {stderr.replace(_FAILED, '').strip()}")
    if _COPIED not in stderr:
        raise TransientError("The ssh connection was lost during a transfer.")
