"""The input and output of one command, kept apart from those of the login scripts that run before it."""

from contextlib import suppress
from typing import BinaryIO

import paramiko

from hexrig.transports.base import Deadline, NoAnswerError, Sink
from hexrig_toolchain.errors import DeviceError

_READ_BYTES = 1 << 20
_SHOWN_BYTES = 300
_FIRST_LINE, _START, _INPUT_TAKEN = "# hexrig", "hexrig: start", "hexrig: input taken"
_ADVICE = (
    "Make the script (such as ~/.bashrc) do so only in an interactive shell, "
    "for instance by starting it with `[ -t 0 ] || return`."
)


def guarded(script: str) -> str:
    """Wrap a command of `sh` so that it runs only if its input arrives whole, and marks where its output starts."""
    return f'read -r line; [ "$line" = "{_FIRST_LINE}" ] || {{ echo {_INPUT_TAKEN}; exit 1; }}; echo {_START}; {script}'


class Streams:
    """The channel on which a `guarded` command has just been started."""

    def __init__(self, channel: paramiko.Channel, deadline: Deadline) -> None:
        self.channel, self._deadline = channel, deadline
        self._started = False
        self._printed, self._complained = bytearray(), bytearray()  # before the start
        with suppress(OSError):  # `receive` says why
            self._send_block(f"{_FIRST_LINE}\n".encode())

    def send(self, source: BinaryIO) -> None:
        """Write all of `source` to the command's input."""
        # One packet at a time: paramiko copies whatever it is given beyond that.
        while block := source.read(min(self.channel.out_max_packet_size - 64, _READ_BYTES)):
            self._send_block(block)

    def receive(self, stdout: Sink, stderr: Sink) -> None:
        """Read both streams to their end, so that neither can fill up and stall the other."""
        try:
            while self._receive_block(stdout, stderr):
                pass
        except NoAnswerError as error:
            if self._started:
                raise
            raise NoAnswerError(
                f"{error} It took the login but never started the command, so a login script may be reading its "
                f"input.{self._quoted()} {_ADVICE}"
            ) from None
        if _INPUT_TAKEN.encode() in self._printed and not self._started:
            raise DeviceError(
                f"A login script there reads its input, and so takes what hexrig sends.{self._quoted()} {_ADVICE}"
            )
        if self.channel.eof_received and not self._started:
            raise DeviceError(
                f"The login ended before it ran hexrig's command.{self._quoted()} Check that the account has a shell, "
                "and that no login script or ForceCommand reads its input, exits or starts another shell."
            )

    def _send_block(self, block: bytes) -> None:
        while block:
            self._deadline.check()
            try:
                sent = self.channel.send(block)
            except TimeoutError:
                continue
            if not sent:
                raise BrokenPipeError
            block = block[sent:]
            self._deadline.heard()

    def _receive_block(self, stdout: Sink, stderr: Sink) -> bool:
        """Returns whether more may follow."""
        try:
            block = self.channel.recv(_READ_BYTES)
        except TimeoutError:
            block = None
        while self.channel.recv_stderr_ready():
            stderr(text := self.channel.recv_stderr(_READ_BYTES))
            self._complained += b"" if self._started else text
            self._deadline.heard()
            self._deadline.check()
        if block:
            self._deadline.heard()
            stdout(block if self._started else self._after_start(block))
        self._deadline.check()
        return block != b""

    def _after_start(self, block: bytes) -> bytes:
        self._printed += block
        _, found, rest = self._printed.partition(f"{_START}\n".encode())
        self._started = bool(found)
        return bytes(rest)

    def _quoted(self) -> str:
        text = (self._printed.replace(_INPUT_TAKEN.encode(), b"") + self._complained).strip()[-_SHOWN_BYTES:]
        return f" It printed {text.decode(errors='replace')!r}." if text else ""
