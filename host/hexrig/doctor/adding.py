"""Probes a device and writes its entry."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hexrig.config import FILE_NAME, find_device_file
from hexrig.config.writing import add_entry, check_entry
from hexrig.devices.device import device_from
from hexrig.doctor.checks import check_folder, check_system
from hexrig.platforms.fastrpc.probe import probe_dsp
from hexrig.transports.adb import AdbTransport


@dataclass(frozen=True)
class Added:
    """What `add_device` did: the file that it wrote to, and what it found out about the device."""

    path: Path
    about: str
    problem: str | None = None  # why its DSP cannot be used; its CPU still can


def add_device(name: str, settings: Mapping[str, object], config: Path | str | None = None) -> Added:
    """Probe a device, and write its entry into the device file.

    `settings` is the entry as the file spells it. The probe adds the adb serial and the HVX version.
    """
    path = find_device_file(Path(config) if config else None) or Path(FILE_NAME).absolute()
    entry = dict(settings)
    described = check_entry(path, name, entry)
    if described.adb and not (described.adb.serial or described.adb.address):
        given = entry["adb"] if isinstance(entry["adb"], dict) else {}
        entry["adb"] = {"serial": AdbTransport(described.adb).connect(), **given}
    problem = None
    with device_from(name, check_entry(path, name, entry)) as device:
        about = check_system(device)
        check_folder(device)
        if described.is_hardware:
            facts = probe_dsp(device.dsp(), device.site)
            problem = facts.problem
            if facts.hvx:
                entry.setdefault("hvx", f"v{facts.hvx}")
    add_entry(path, name, entry, about)
    return Added(path, about, problem)
