"""The device file: where it is, and what it says."""

import os
from pathlib import Path

from platformdirs import user_config_path

from hexrig.config.model import DeviceConfig
from hexrig_toolchain.errors import UsageError

FILE_NAME = "hexrig.yaml"


def user_device_file() -> Path:
    """The path of the device file that applies where a project has none of its own."""
    return user_config_path("hexrig") / FILE_NAME


def find_device_file(path: Path | None = None) -> Path | None:
    """Choose the device file: `path`, else the nearest hexrig.yaml up to the repository's root, else the user's."""
    if path is not None:
        return path
    candidates = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        candidates.append(folder / FILE_NAME)
        if os.path.lexists(folder / ".git"):
            break
    found = next(filter(os.path.lexists, [*candidates, user_device_file()]), None)
    # A link counts with its target: either one's owner decides what is read.
    if found and any(os.lstat(name).st_uid != os.geteuid() for name in (found, found.resolve()) if name.exists()):
        raise UsageError(
            f"{found} belongs to another user, and a device file can name commands to run. "
            f"If you trust it, pass --config {found}."
        )
    return found


def load_devices(path: Path | None = None) -> dict[str, DeviceConfig]:
    """Read the devices from the file that `find_device_file` gives. Every mistake in it is reported at once."""
    found = find_device_file(path)
    if found is None:
        return {}
    from hexrig.config.documents import read_text
    from hexrig.config.reading import parse_devices

    return parse_devices(read_text(found), found)
