"""Unpacks one of the distribution's own packages into the cache, which needs no root."""

import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from hexrig_toolchain import cache, processes
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.progress import log, progress

_DOWNLOAD_SECONDS = 600


def distribution() -> dict[str, str]:
    """The fields of this computer's os-release file, or none if it has no such file."""
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def unpack(package: str, keep: Callable[[Path], bool], *, reason: str, advice: str) -> Path:
    """Unpack a package, and return a folder with the files that `keep` accepts, under their plain names."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise DeviceError(f"{reason} {advice}")

    def make(folder: Path) -> None:
        log.warning("%s Unpacking the distribution's %s package into %s.", reason, package, cache.root())
        work = folder / "work"
        for name in ("lists/partial", "cache"):
            (work / name).mkdir(parents=True)
        # A fresh machine has no package lists, and the system's own may be out of date.
        private = [f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}/cache", "-oDebug::NoLocking=1"]
        apt = ["apt-get", "-qq", *private, "-oAcquire::Languages=none", "-oAPT::Sandbox::User=root"]
        with progress(f"Downloading {package}"):
            # One unreachable source fails the update, though the others may serve.
            update = processes.run([*apt, "update"], timeout=_DOWNLOAD_SECONDS)
            download = processes.run([*apt, "download", package], cwd=work, timeout=_DOWNLOAD_SECONDS)
        archives = list(work.glob("*.deb"))
        if download.status or not archives:
            raise DeviceError(f"{reason} Downloading {package} failed:\n{update.output}\n{download.output}\n{advice}")
        with progress(f"Unpacking {package}"):
            done = processes.run(["dpkg-deb", "-x", archives[0], work / "root"], timeout=_DOWNLOAD_SECONDS)
        if done.status:
            raise DeviceError(f"Unpacking {package} failed:\n{done.output}\n{advice}")
        for path in (work / "root").rglob("*"):
            if keep(path) and path.is_file():
                shutil.copy(path, folder / path.name)
        shutil.rmtree(work)

    return cache.cached("package", (package, distribution().get("PRETTY_NAME"), platform.machine()), make)
