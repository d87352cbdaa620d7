"""The ways to reach another computer."""

from hexrig.config.model import AdbConfig, DeviceConfig
from hexrig.transports.base import Transport


def open_transport(config: DeviceConfig) -> Transport:
    """Return the transport that reaches a remote device. It connects when it is first used."""
    if config.ssh:
        from hexrig.transports.ssh.transport import SshTransport

        return SshTransport(config.ssh)
    from hexrig.transports.adb import AdbTransport

    return AdbTransport(config.adb or AdbConfig())
