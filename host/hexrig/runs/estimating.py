"""Decides whether a run gets an estimate, and on which core."""

from typing import TYPE_CHECKING

from hexrig.devices.device import Device
from hexrig.runs.options import Options
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.targets import Target

if TYPE_CHECKING:
    from hexrig.timing.cores import Core


def core_for(device: Device, target: Target, options: Options) -> "Core | None":
    """The core that the options ask for, or None for no estimate."""
    asked, name = options.get("estimate"), options.get("core")
    if not (asked or name):
        return None
    from hexrig.timing.cores import DEFAULT_CORE, load_core

    core = load_core(name or DEFAULT_CORE)
    if asked == "auto":
        return core if target.kind == "hexagon" and device.offer(target).cost == "packets" else None
    if target.kind != "hexagon":
        raise UsageError(f"Only a whole pipeline on the DSP can be estimated. Use `-t hexagon`, not '{target.name}'.")
    return core
