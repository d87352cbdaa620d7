"""Takes out of a report whatever identifies its writer, their computers or their device."""

import getpass
import os
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hexrig.devices.device import Device
from hexrig.sites.site import Launch, run_at
from hexrig.transports.adb_client import AdbClient, serial_of
from hexrig_toolchain.errors import HexrigError

HIDDEN = "<hidden>"
_ASK_IDENTITY = (
    "exec 2>/dev/null; getprop ro.serialno; getprop ro.boot.serialno; cat /sys/devices/soc0/serial_number; "
    "cat /proc/device-tree/serial-number; echo; uname -n; id -un; exit 0"
)
_BY_FORM = re.compile(
    r"""(?<=testsig-)0x\w+                            # a test signature is named after the chip's serial
    | (?<![\w./])\d{1,3}(?:\.\d{1,3}){3}(?![\w/])     # an IPv4 address
    | (?<![\w:])(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}\b  # an IPv6 address, in full
    | (?<![\w:])[0-9a-f]{4}(?::[0-9a-f]{1,4})*::(?:[0-9a-f]{1,4}:)*[0-9a-f]{1,4}\b(?:%\w+)?  # or shortened
    | \b(?:[0-9a-f]{2}:){5}[0-9a-f]{2}\b              # a MAC address
    | (?<=SHA256:)[\w+/=]+                            # a key's fingerprint
    """,
    re.IGNORECASE | re.VERBOSE,
)
_AFTER_A_LABEL = re.compile(r"((?:serial(?:[ _]?(?:no|num(?:ber)?))?|password|token)\s*[:=]\s*)\S+", re.IGNORECASE)
# Every device has these, and the words are needed elsewhere.
_COMMON = {"root", "shell", "localhost", ""}


def names_on_this_computer() -> list[str]:
    """The user's name, their home folder and this computer's name."""
    with suppress(OSError, KeyError):
        return [str(Path.home()).rstrip("/"), getpass.getuser(), socket.gethostname()]
    return [socket.gethostname()]


def names_of(device: Device, *, is_connected: bool) -> Iterator[str]:
    """What the device file, ssh, adb and the device itself call it, and the password that logs in to it."""
    config = device.config
    yield from (word for word in config.sign or () if len(word) > 3)
    if ssh := config.ssh:
        from hexrig.transports.ssh.hosts import route

        given = [ssh.host, ssh.user, ssh.key, ssh.known_hosts, *re.split("[@,]", f"{ssh.host},{ssh.jump or ''}")]
        given += [name for text in given if text and (name := text.partition(":")[0]) and text.count(":") == 1]
        yield from filter(None, [*given, os.environ.get(ssh.password_env or "")])
        with suppress(HexrigError):
            yield from (name for host in route(ssh) for name in (host.name, host.user, *host.known_as))
    if adb := config.adb:
        yield from filter(
            None, [serial_of(adb), *(re.sub(r":\d+$", "", name or "") for name in (adb.address, adb.server))]
        )
        with suppress(HexrigError):
            yield from (attached.serial for attached in AdbClient(adb).attached())
    if is_connected:
        with suppress(HexrigError):
            said = run_at(device.site, Launch(["sh", "-c", _ASK_IDENTITY], {}, 30)).stdout
            for word in said.replace("\0", "\n").split():
                # The chip's serial is decimal here, and hexadecimal in logs.
                yield from [word, f"0x{int(word):x}", f"{int(word):08x}"] if word.isdecimal() else [word]


def hide(text: str, names: Iterable[str]) -> str:
    """The text without these names, and without anything that has the form of an address or a serial."""
    for name in sorted(set(names) - _COMMON, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", HIDDEN, text, flags=re.IGNORECASE)
    return _AFTER_A_LABEL.sub(rf"\1{HIDDEN}", _BY_FORM.sub(HIDDEN, text))
