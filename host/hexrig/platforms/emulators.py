"""Finds QEMU, and the ARM C library that programs under it need."""

import shutil
from functools import cache as memoize
from pathlib import Path

from hexrig.platforms import system_packages
from hexrig.sites.site import Finished
from hexrig_toolchain import cache, processes
from hexrig_toolchain.fingerprints import fingerprint

_INSTALL_QEMU = (
    "Install it with `sudo apt-get install qemu-user` (Debian, Ubuntu), `sudo dnf install qemu-user` (Fedora) "
    "or `sudo pacman -S qemu-user` (Arch)."
)
_INSTALL_GLIBC = (
    "Install it with `sudo apt-get install libc6-arm64-cross` (Debian, Ubuntu), "
    "`sudo dnf install sysroot-aarch64-fc*-glibc` (Fedora) or `sudo pacman -S aarch64-linux-gnu-glibc` (Arch)."
)
ARM_LOADER = "ld-linux-aarch64.so.1"
_ARM_LIBRARIES = (ARM_LOADER, "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")
_ARM_LIBRARY_FOLDERS = (
    "usr/aarch64-linux-gnu/lib",
    "usr/lib/aarch64-linux-gnu",
    "usr/aarch64-redhat-linux/sys-root/*/usr/lib*",
)


def find_qemu(arch: str) -> Path:
    """Find QEMU's user-mode program for `arch`, which is "hexagon" or "aarch64"."""
    names = (f"qemu-{arch}", f"qemu-{arch}-static")
    for name in names:
        if found := shutil.which(name):
            return Path(found)
    # The static build needs no other package. From Debian 13 and Ubuntu 25.04 on, it is the plain one.
    older = system_packages.distribution().get("VERSION_CODENAME") in ("bullseye", "bookworm", "jammy", "noble")
    folder = system_packages.unpack(
        "qemu-user-static" if older else "qemu-user",
        lambda path: (
            path.parent.name == "bin" and path.name.removesuffix("-static") in ("qemu-hexagon", "qemu-aarch64")
        ),
        reason=f"There is no qemu-{arch} on PATH.",
        advice=_INSTALL_QEMU,
    )
    return next(folder.glob(f"qemu-{arch}*"))


@memoize
def qemu_version(program: Path) -> str:
    """The version number of this QEMU program, for a result's record."""

    def make(folder: Path) -> None:
        (folder / "version").write_text(processes.run([program, "--version"], timeout=30).stdout)

    text = (cache.cached("version", (program, fingerprint(program)), make) / "version").read_text()
    return " ".join(text.split()[2:3])


def qemu_command(arch: str, *, remote: bool) -> list[str]:
    """The words that start QEMU for `arch`. A remote computer looks for it on its own PATH."""
    if not remote:
        return [str(find_qemu(arch))]
    choose = f"command -v qemu-{arch} || command -v qemu-{arch}-static || echo qemu-{arch}"
    return ["sh", "-c", f'exec "$({choose})" "$@"', "qemu"]


def explain_missing_qemu(arch: str, finished: Finished) -> str | None:
    """Say how to install QEMU if the command failed for lack of it, or else return None."""
    if finished.status == 127 and f"qemu-{arch}" in finished.stderr + finished.stdout:
        return f"The simulating computer has no qemu-{arch} on its PATH. {_INSTALL_QEMU}"
    return None


def arm_libraries() -> dict[str, Path]:
    """Return the files of glibc for ARM, by name.

    They travel with a program, so that the simulating computer needs only QEMU.
    """
    installed = {
        path.name: path for pattern in _ARM_LIBRARY_FOLDERS[::-1] for path in Path("/").glob(f"{pattern}/l*.so.?")
    }
    if not installed.keys() >= set(_ARM_LIBRARIES):
        folder = system_packages.unpack(
            "libc6-arm64-cross",
            lambda path: path.name in _ARM_LIBRARIES,
            reason="Emulating ARM needs ARM's C library.",
            advice=_INSTALL_GLIBC,
        )
        installed = {path.name: path for path in folder.iterdir()}
    return {name: installed[name] for name in _ARM_LIBRARIES}


def arm_command(program: str, *, remote: bool) -> list[str]:
    """The command that runs an ARM program under QEMU, from a folder that also holds `arm_libraries`."""
    return [*qemu_command("aarch64", remote=remote), f"./{ARM_LOADER}", "--library-path", ".", f"./{program}"]
