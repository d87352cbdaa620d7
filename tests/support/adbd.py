"""A real adb server on loopback, and Debian's adbd in a network namespace that only the test's relay reaches."""

import os
import platform
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from hexrig_toolchain.cache import cached
from support.relay import Relay, free_port, wait_until

HERE = Path(__file__).parent
PACKAGES = ["adbd", "android-libbase", "android-libboringssl", "android-libcutils", "android-liblog", "libbrotli1"]
RELEASES = {
    "bookworm": (["bookworm", "bookworm-backports"], "libprotobuf32"),
    "trixie": (["trixie"], "libprotobuf32t64"),
}
ADBD_PORT = 5555  # inside its namespace


def _unpack(folder, suites, protobuf):
    """Installing adbd would start it as a system service, so apt gets lists of its own and only downloads."""
    apt = folder / "apt"
    (apt / "lists/partial").mkdir(parents=True)
    signed = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (apt / "sources.list").write_text("".join(f"deb {signed} http://deb.debian.org/debian {s} main\n" for s in suites))
    options = [f"Dir::Etc::SourceList={apt}/sources.list", "Dir::Etc::SourceParts=-", f"Dir::State::Lists={apt}/lists"]
    options += [f"Dir::Cache={apt}", "Acquire::Languages=none"]
    for arguments in (["update"], ["download", "-t", suites[-1], *PACKAGES, protobuf]):
        command = ["apt-get", *(f"-o{option}" for option in options), *arguments]
        done = subprocess.run(command, cwd=apt, capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"adbd cannot be downloaded: {done.stderr}")
    for package in apt.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)
    shutil.rmtree(apt)


def _unpacked_adbd():
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if release not in RELEASES:
        pytest.skip("adbd is unpacked only on Debian 12 and 13")
    return cached("adbd", [release, PACKAGES], lambda folder: _unpack(folder, *RELEASES[release]))


@dataclass
class AdbServer:
    port: int

    def adb(self, *arguments):
        command = ["adb", "-L", f"tcp:127.0.0.1:{self.port}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60)


@dataclass
class Adbd:
    server: AdbServer
    relay: Relay

    @property
    def address(self):
        return f"127.0.0.1:{self.relay.port}"

    def settings(self):
        """What goes under `adb` in a device file."""
        return {"address": self.address, "server": f"127.0.0.1:{self.server.port}"}


@contextmanager
def running_adb_server(folder):
    if not shutil.which("adb"):
        pytest.skip("adb is not installed")
    server = AdbServer(free_port())
    # Without these it would also probe USB, mDNS and the emulators' ports.
    quiet = {"ADB_MDNS": "0", "ADB_USB": "0", "ADB_EMU": "0", "HOME": str(folder), "TMPDIR": str(folder)}
    command = ["adb", "-L", f"tcp:{server.port}", "nodaemon", "server"]
    with subprocess.Popen(command, env=os.environ | quiet, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: _listens(socket.socket(), server.port))
            yield server
        finally:
            process.kill()


def _listens(probe, port):
    with probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def running_adbd(folder):
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if missing := [name for name in ("adb", "cc", "unshare") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("adbd is started only in a network namespace, which cannot be made here")
    root, preload = _unpacked_adbd(), folder / "confine.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", preload, HERE / "adbd_confine.c"], check=True)
    android = next(root.glob("usr/lib/*/android"))
    with ExitStack() as stack:
        ours, theirs = socket.socketpair()
        arguments = [str(theirs.fileno()), os.readlink("/proc/self/ns/net")]
        arguments += [root / "usr/lib/android-sdk/platform-tools/adbd", preload, f"{android}:{android.parent}"]
        with theirs, (folder / "adbd.log").open("w") as log:
            keeper = subprocess.Popen(
                [
                    *unshare,
                    "env",
                    f"LD_PRELOAD={preload}",
                    sys.executable,
                    "-I",
                    HERE / "adbd_namespace.py",
                    *arguments,
                ],
                env={"PATH": os.environ["PATH"], "ADBD_PORT": str(ADBD_PORT)},
                pass_fds=[theirs.fileno()],
                cwd=folder,
                stderr=log,
            )
        stack.callback(keeper.wait)
        stack.callback(ours.close)  # which ends the keeper, and it ends adbd

        def socket_inside():
            ours.send(b"?")
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

        wait_until(lambda: _listens(socket_inside(), ADBD_PORT))
        relay = stack.enter_context(closing(Relay(ADBD_PORT, socket_inside)))
        yield Adbd(stack.enter_context(running_adb_server(folder)), relay)
