"""The ways to reach another computer."""

import importlib
import threading
from functools import cache

from hexrig.config.model import AdbConfig, DeviceConfig
from hexrig.transports.base import Transport


@cache
def preload_ssh() -> None:
    """Start importing paramiko, which takes longer than a login, so that it loads while a build is waited for."""
    threading.Thread(target=importlib.import_module, args=["paramiko"]).start()


def open_transport(config: DeviceConfig) -> Transport:
    """Return the transport that reaches a remote device. It connects when it is first used."""
    if config.ssh:
        from hexrig.transports.ssh.transport import SshTransport

        return SshTransport(config.ssh)
    from hexrig.transports.adb import AdbTransport

    return AdbTransport(config.adb or AdbConfig())
