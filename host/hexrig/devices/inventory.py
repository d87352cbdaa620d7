"""The devices that are built in, configured or attached, each with its state."""

import socket
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from hexrig.config import load_devices
from hexrig.config.model import BUILT_IN_DEVICES, AdbConfig, DeviceConfig, SshConfig
from hexrig.transports.adb_client import AdbClient, Attached, serial_of
from hexrig_toolchain.errors import HexrigError
from hexrig_toolchain.processes import gather

_KNOCK_SECONDS = 2
_MOST_AT_ONCE = 32


@dataclass(frozen=True)
class Listed:
    """One row of `hexrig devices`."""

    name: str  # empty for an attached device that has no entry
    place: str
    state: str
    note: str = ""


def list_devices(config: Path | str | None = None) -> list[Listed]:
    """List the built-in, configured and attached devices, and whether each can be reached.

    It logs in nowhere, so it never asks for a password; `diagnose` does the full check.
    """
    devices = load_devices(Path(config) if config else None)
    attached = cache(_attached)
    rows = [Listed(name, "built in", "ready", about) for name, about in BUILT_IN_DEVICES.items()]
    servers = [_server(device.adb) for device in devices.values() if device.adb]
    if all(server.server for server in servers):
        servers.append(AdbConfig())
    knocks = {name: partial(_knock, device.ssh) for name, device in devices.items() if device.ssh}
    answers = dict(zip(knocks, gather(knocks.values(), workers=_MOST_AT_ONCE), strict=True))
    named = set()
    for name, device in devices.items():
        if device.adb:
            server = _server(device.adb)
            found, state, note = _adb_state(device.adb, attached(server))
            named.add(found)
            place = f"adb {device.adb.serial or device.adb.address or found}"
        else:
            state, note = answers.get(name, ("ready", ""))
            place = f"ssh {device.ssh.host}" if device.ssh else "this computer"
        rows.append(Listed(name, place.strip(), state, "; ".join(filter(None, [_summary(device), note]))))
    for server in dict.fromkeys(servers):
        listing = attached(server)
        for each in listing if isinstance(listing, list) else []:
            if each.serial not in named:
                named.add(each.serial)
                add = f"hexrig devices add NAME --adb {each.serial}"
                add += f" --adb-server {server.server}" if server.server else ""
                note = "; ".join(filter(None, [each.model, each.advice or f"name it with `{add}`"]))
                rows.append(Listed("", f"adb {each.serial}", _state(each), note))
    return rows


def _server(config: AdbConfig) -> AdbConfig:
    return AdbConfig(server=config.server, program=config.program)


def _summary(device: DeviceConfig) -> str:
    parts = {"simulator": device.simulator, "HVX": device.hvx and f"v{device.hvx}", "pool": device.pool}
    return ", ".join(f"{label} {value}" for label, value in parts.items() if value)


def _state(device: Attached) -> str:
    return "ready" if device.state == "device" else device.state


def _attached(server: AdbConfig) -> list[Attached] | HexrigError:
    try:
        return AdbClient(server).attached()
    except HexrigError as error:
        return error


def _adb_state(config: AdbConfig, listing: list[Attached] | HexrigError) -> tuple[str, str, str]:
    """The serial, the state and a note."""
    if isinstance(listing, HexrigError):
        return "", "unknown", str(listing).splitlines()[0]
    serial = serial_of(config)
    matching = [device for device in listing if serial in (None, device.serial)]
    if len(matching) > 1:
        return "", "ambiguous", "give its serial"
    if not matching:
        return ("", "not connected", "a run connects to it") if config.address else ("", "not attached", "")
    return matching[0].serial, _state(matching[0]), matching[0].advice or matching[0].model


def _knock(config: SshConfig) -> tuple[str, str]:
    from hexrig.transports.ssh.hosts import route

    try:
        first, *beyond = route(config)
        if first.proxy_command:
            return "unknown", "behind a ProxyCommand"
        with socket.create_connection((first.name, first.port), _KNOCK_SECONDS) as connection:
            if b"SSH-" not in connection.recv(4096):
                return "unreachable", f"port {first.port} is no ssh server"
    except (OSError, UnicodeError, HexrigError) as error:
        return "unreachable", getattr(error, "strerror", None) or str(error)
    return ("unknown", f"its jump host {first.name} answers") if beyond else ("reachable", "")
