"""A real sshd on loopback, with keys of its own and no SFTP."""

import getpass
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.relay import Relay, free_port, wait_until


def make_key(path, kind="ed25519", passphrase=""):
    """Returns the public key. A key that the test has made already stays."""
    if not path.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


@dataclass
class Sshd:
    folder: Path
    port: int  # the server's own; `relay.port` is the one that can be cut
    relay: Relay

    def settings(self, port=None):
        """What goes under `ssh` in a device file."""
        return {
            "host": "127.0.0.1",
            "port": port or self.relay.port,
            "user": getpass.getuser(),
            "key": str(self.folder / "user_key"),
            "known_hosts": str(self.folder / "known_hosts"),
        }

    def authorise(self, public_key):
        with (self.folder / "authorized_keys").open("a") as file:
            print(public_key, file=file)


@contextmanager
def running_agent(path, *keys):
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
        try:
            add, environment = ["ssh-add", "-q", *keys], os.environ | {"SSH_AUTH_SOCK": str(path)}
            wait_until(lambda: not subprocess.run(add, env=environment).returncode)
            yield
        finally:
            agent.terminate()


@contextmanager
def running_sshd(folder, path=None, more=""):
    """`path` is the PATH of the commands that it runs, and `more` holds further lines for its configuration."""
    program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program or not shutil.which("ssh-keygen"):
        pytest.skip("sshd is not installed (openssh-server)")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # as its service does
    port = free_port()
    host_key = make_key(folder / "host_key")
    make_key(folder / "second_host_key", "ecdsa")
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        HostKey {folder}/second_host_key
        AuthorizedKeysFile {folder}/authorized_keys
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        PermitOpen 127.0.0.1:*
        PermitUserRC no
        StrictModes no
        PidFile none
        {more}
        SetEnv HOME={folder} PATH={path or os.environ["PATH"]}
        """)
    # Newer servers shut out an address after a few failed logins, which some tests make on purpose.
    command = [program, "-f", folder / "sshd_config"]
    if not subprocess.run([*command, "-t", "-o", "PerSourcePenalties=no"], capture_output=True).returncode:
        command += ["-o", "PerSourcePenalties=no"]
    log = folder / "log"
    log.touch()
    with subprocess.Popen([*command, "-D", "-E", log]) as server, closing(Relay(port)) as relay:
        try:
            wait_until(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            sshd = Sshd(folder, port, relay)
            sshd.authorise(make_key(folder / "user_key"))
            (folder / "known_hosts").write_text(f"[127.0.0.1]:{port},[127.0.0.1]:{relay.port} {host_key}\n")
            yield sshd
        finally:
            server.terminate()
