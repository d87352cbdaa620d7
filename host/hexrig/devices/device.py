"""A named device: where its jobs go, and which platform serves each target there."""

from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

from hexrig.config.model import DeviceConfig
from hexrig.platforms.base import Platform
from hexrig.platforms.fastrpc.dsps import Dsp, dsp_of
from hexrig.platforms.table import Offer, offer_for
from hexrig.sites.local import LocalSite
from hexrig.sites.site import Site
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.targets import DEFAULT_HVX, Target

BUILT_IN = {"sim": DeviceConfig(simulator="qemu"), "sim-board": DeviceConfig(simulator="fastrpc")}

# From /proc/cpuinfo's names to Halide's.
_ARM_FEATURES = {"asimddp": "arm_dot_prod", "asimdhp": "arm_fp16"}


@dataclass(frozen=True)
class Device:
    """A computer or a simulator on which pipelines run.

    It connects on first use and stays connected, so pass one to many runs and close it afterwards.
    """

    name: str
    config: DeviceConfig
    site: Site

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.site, LocalSite)

    def target(self, name: str) -> Target:
        """The target with what its name leaves open taken from this device."""
        hvx = self.config.hvx or DEFAULT_HVX
        target = Target.parse(name, hvx=hvx)
        if not self.config.is_hardware or target.arch != "arm" or target.native:
            return target
        system = self.site.system()
        features = frozenset(halide for linux, halide in _ARM_FEATURES.items() if linux in system.cpu_features)
        return Target.parse(name, hvx=hvx, os=system.os, arm_features=features)

    def offer(self, target: Target) -> Offer:
        """What this device can do with the target. It refuses one that it cannot run."""
        return offer_for(target, self)

    def platform(self, target: Target) -> Platform:
        """Make the platform that starts and measures this target's pipelines here."""
        return self.offer(target).open(target, self)

    def dsp(self, target: Target | None = None) -> Dsp:
        """The DSP as FastRPC reaches it: the real one, or on a simulator the simulated one."""
        return dsp_of(self.name, self.config, self.site, target)

    def close(self) -> None:
        """Let go of the connection, if there is one."""
        self.site.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def open_device(name: str = "sim", config: Path | str | None = None) -> Device:
    """Return the device of this name, which is built in or comes from the device file."""
    if name in BUILT_IN and config is None:
        return device_from(name, BUILT_IN[name])
    from hexrig.config import load_devices

    devices = BUILT_IN | load_devices(Path(config) if config else None)
    if name not in devices:
        raise UsageError(f"There is no device '{name}'. {suggest(name, devices)}")
    return device_from(name, devices[name])


def device_from(name: str, config: DeviceConfig) -> Device:
    """Make a device from its settings. A remote one connects when it is first used."""
    if not config.is_remote:
        return Device(name, config, LocalSite())
    from hexrig.sites.remote import open_site

    return Device(name, config, open_site(name, config))
