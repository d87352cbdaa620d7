"""The user's own adb program, which cannot clash with the version of a running server."""

import os
import re
import shutil
from dataclasses import dataclass

from hexrig.config.model import AdbConfig
from hexrig.transports.base import CONNECT_SECONDS, NoAnswerError
from hexrig_toolchain import processes
from hexrig_toolchain.errors import DeviceError, TransientError

_ADVICE = {
    "unauthorized": "Unlock it and accept 'Allow USB debugging'. If no dialog shows, revoke its USB debugging "
    "authorisations in the developer options and plug it in again.",
    "no permissions": "Add a udev rule for it (Debian's android-sdk-platform-tools-common has them), join the "
    "plugdev group, and plug it in again.",
    "offline": "Plug it in again or restart it, then run `adb reconnect`.",
    "authorizing": "Wait a moment.",
    "connecting": "Wait a moment.",
}
_PASSING_STATES = ("offline", "authorizing", "connecting")


@dataclass(frozen=True)
class Attached:
    """One line of `adb devices -l`."""

    serial: str
    state: str  # "device" when it is ready
    model: str

    @property
    def advice(self) -> str:
        """What the user can do about its state, or nothing when it is ready."""
        return "" if self.state == "device" else _ADVICE.get(self.state, "Boot it normally.")

    def check_ready(self) -> None:
        """Raise an error with that advice unless it is ready."""
        if self.state != "device":
            kind = TransientError if self.state in _PASSING_STATES else DeviceError
            raise kind(f"adb lists {self.serial} as '{self.state}'. {self.advice}")


def serial_of(config: AdbConfig) -> str | None:
    """What adb calls the device. None stands for the only one."""
    return _with_port(config.address, 5555) if config.address else config.serial or os.environ.get("ANDROID_SERIAL")


def _with_port(address: str, port: int) -> str:
    return address if re.search(r":\d+$", address) else f"{address}:{port}"


class AdbClient:
    """Runs adb against the server that the configuration names."""

    def __init__(self, config: AdbConfig) -> None:
        program = shutil.which(config.program or "adb")
        if program is None:
            raise DeviceError(
                f"There is no program '{config.program or 'adb'}'. Install adb (`apt install adb`, or Android's "
                "platform-tools), or give its path as `program` under `adb`."
            )
        self.command = [program]
        if config.server:
            self.command += ["-L", f"tcp:{_with_port(config.server, 5037)}"]

    def call(self, *arguments: str, timeout: float = CONNECT_SECONDS) -> processes.Completed:
        """Run adb with these arguments. Only a timeout raises; the caller judges the rest."""
        done = processes.run([*self.command, *arguments], timeout=timeout)
        if done.timed_out:
            raise NoAnswerError(f"adb did not answer within {timeout:.0f} s. Check the device's power and its link.")
        return done

    def attached(self) -> list[Attached]:
        """List the devices that the server sees, ready or not."""
        done = self.call("devices", "-l")
        _, heading, listing = done.stdout.partition("List of devices attached")
        if not heading or done.status:
            raise DeviceError(
                f"Cannot reach the adb server: {done.stderr.strip()}\n"
                "On another computer, start it with `adb start-server` and forward its port with ssh -L."
            )
        return [
            Attached(row[1], row[2], model[1] if (model := re.search(r" model:(\S+)", line)) else "")
            for line in listing.splitlines()
            if (row := re.match(r"(\(no serial number\)|\S+)\s+(no permissions|\S+)", line))
        ]
