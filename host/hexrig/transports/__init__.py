"""The ways to reach another computer."""

from hexrig.config.model import AdbConfig, DeviceConfig
from hexrig.transports.base import Transport


def open_transport(config: DeviceConfig) -> Transport:
    if config.ssh:
        from hexrig.transports.ssh import SshTransport

        return SshTransport(config.ssh)
    from hexrig.transports.adb import AdbTransport

    return AdbTransport(config.adb or AdbConfig())
