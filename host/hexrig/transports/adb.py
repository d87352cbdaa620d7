"""adb. Its server keeps the one connection to the device, and each call here is a short-lived client of it."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from hexrig.config.model import AdbConfig
from hexrig.transports.adb_client import AdbClient, Attached, serial_of
from hexrig.transports.base import POLL_SECONDS, WIND_DOWN_SECONDS, Deadline, Sink
from hexrig_toolchain.errors import DeviceError, TransientError

# The device's own complaints, which adb passes on. Anything else that ends a transfer is the link's fault.
_LASTING = re.compile(
    "No space left|Permission denied|Read-only file|quota exceeded|too large|No such file|a directory"
)
_PING_SECONDS = 2
_READ_BYTES = 1 << 20


class AdbTransport:
    """A `Transport` that runs the user's adb program for each call."""

    def __init__(self, config: AdbConfig) -> None:
        self._client = AdbClient(config)
        self._serial = serial_of(config)
        self._ready = False

    def put(self, local: Path, remote: str, deadline: Deadline) -> None:
        self._copy("push", str(local.resolve()), remote, deadline)

    def get(self, remote: str, local: Path, deadline: Deadline) -> None:
        self._copy("pull", remote, str(local.absolute()), deadline)

    def run(self, script: str, deadline: Deadline, stdout: Sink, stderr: Sink) -> None:
        self._call(["shell", "-T", "sh"], deadline, [stdout, stderr], script)

    def close(self) -> None:
        """Do nothing, since the server's connection is the user's."""

    def connect(self) -> str:
        """Make sure that the device is ready, and return its serial.

        That never changes afterwards, whatever is plugged in.
        """
        if not (self._ready and self._serial):
            device = self._find()
            self._serial = device.serial
            device.check_ready()
            self._ready = True
        return self._serial

    def _find(self) -> Attached:
        attached = self._client.attached()
        matching = [device for device in attached if self._serial in (None, device.serial)]
        address = self._serial if re.search(r":\d+$", self._serial or "") else None
        if address and (not matching or matching[0].state == "offline"):
            if matching:
                self._client.call("disconnect", address)
            said = self._client.call("connect", address).output  # it exits 0 whatever happens
            matching = [device for device in self._client.attached() if device.serial == address]
            if not matching:
                raise TransientError(f"adb: {said}. Check the address, and that `adb tcpip 5555` was run on it.")
        names = ", ".join(device.serial for device in attached) or "none"
        if len(matching) > 1:
            raise DeviceError(f"adb sees more than one device: {names}. Name one as `adb: {{serial: ...}}`.")
        if not matching:
            raise TransientError(
                f"adb sees no device{f' {self._serial}' if self._serial else ''} (attached: {names}). "
                "Check the cable and the serial, and that USB debugging is on."
            )
        return matching[0]

    def _copy(self, verb: str, source: str, destination: str, deadline: Deadline) -> None:
        stdout, stderr = bytearray(), bytearray()
        status = self._call([verb, source, destination], deadline, [stdout.extend, stderr.extend])
        lines = (stdout + b"\n" + stderr).decode(errors="replace").splitlines()
        errors = " ".join(line for line in lines if re.match("(adb: )?error:", line))
        if status or errors:
            kind = DeviceError if _LASTING.search(errors) else TransientError
            raise kind(f"adb {verb} failed: {errors or 'the connection was lost'}")

    def _call(self, arguments: list[str], deadline: Deadline, sinks: list[Sink], script: str = "") -> int:
        command = [*self._client.command, "-s", self.connect(), *arguments]
        deadline.restart()
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            # In a group of its own, so that Ctrl-C does not cut off the script's tidying up.
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, process_group=0)
            passed_on, pinged = [0, 0], monotonic()

            def pass_on() -> None:
                for index, file in enumerate((stdout, stderr)):
                    for at in range(passed_on[index], size := os.fstat(file.fileno()).st_size, _READ_BYTES):
                        sinks[index](os.pread(file.fileno(), min(_READ_BYTES, size - at), at))
                        deadline.heard()
                    passed_on[index] = size

            def listen() -> None:
                nonlocal pinged
                pass_on()
                # A transfer shows no progress, so during a long one the device is asked whether it lives.
                if not script and monotonic() > pinged + _PING_SECONDS:
                    self._client.call("-s", self.connect(), "shell", "true", timeout=deadline.silence)
                    pinged = monotonic()
                    deadline.heard()
                deadline.check()

            try:
                _converse(child, script, listen)
            finally:
                self._ready = self._ready and child.returncode == 0
            pass_on()
            return child.returncode


def _converse(child: "subprocess.Popen[bytes]", script: str, listen: Callable[[], None]) -> None:
    assert child.stdin
    stdin, ended = child.stdin, threading.Event()

    def feed() -> None:
        with suppress(OSError, ValueError):
            stdin.write(script.encode(errors="surrogateescape"))
            stdin.flush()
        child.wait()
        ended.set()

    def hang_up() -> None:
        with suppress(OSError):
            stdin.close()

    threading.Thread(target=feed, daemon=True).start()
    try:
        while not ended.wait(POLL_SECONDS):
            listen()
    except KeyboardInterrupt:
        threading.Thread(target=hang_up, daemon=True).start()  # it waits if `feed` is stuck in its write
        ended.wait(WIND_DOWN_SECONDS if script else 0)
        raise
    finally:
        child.kill()
        ended.wait()
        hang_up()
