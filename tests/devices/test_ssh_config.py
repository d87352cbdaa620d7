"""Where OpenSSH logs in with a ~/.ssh/config, so does hexrig. OpenSSH's own client is the oracle."""

import getpass
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from hexrig.config.model import SshConfig
from hexrig.sites.remote import RETRY_PAUSES
from hexrig.sites.scripts import ask
from hexrig.transports.base import Deadline
from hexrig.transports.ssh.transport import SshTransport
from hexrig_toolchain.errors import DeviceError, TransientError, UsageError
from support.sshd import make_key, running_agent, running_sshd

PASS_SOCKET = (
    "import socket, sys; link = socket.create_connection((sys.argv[1], sys.argv[2])); "
    "socket.send_fds(socket.socket(fileno=1), [b'0'], [link.fileno()])"
)


@pytest.fixture(scope="module")
def lab():
    """A server, an agent and keys of every sort, in a folder whose path is short enough for a socket."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not shutil.which("ssh-keygen"):
            pytest.skip("OpenSSH is not installed")

        def sign(key, into, *options):
            subprocess.run(["ssh-keygen", "-q", "-s", "ca", "-I", "a", *options, f"{key}.pub"], cwd=folder, check=True)
            (folder / f"{key}-cert.pub").rename(folder / into)

        strangers = [f"stranger{n}" for n in range(7)]
        public = {name: make_key(folder / name) for name in ("ca", "signed", "held", "host_key", *strangers)}
        public["rsa"] = make_key(folder / "rsa", "rsa")
        make_key(folder / "renewed", "ecdsa")
        for key, into in (("signed", "signed.crt"), ("rsa", "rsa.crt"), ("renewed", "renewed-cert.pub")):
            sign(key, into, "-n", getpass.getuser())
        sign("host_key", "host.crt", "-h", "-n", "certified")
        (folder / "rc").touch()
        more = (
            f"TrustedUserCAKeys {folder}/ca.pub\nHostCertificate {folder}/host.crt\n"
            f'AcceptEnv BOARD\nForceCommand . {folder}/rc; eval "$SSH_ORIGINAL_COMMAND"'
        )
        keys = [folder / name for name in ("held", "rsa", "renewed")]
        with running_sshd(folder, more=more) as sshd, running_agent(folder / "agent", *keys):
            sshd.authorise(public["held"])
            (folder / "held.pub").rename(folder / "vault.pub")
            subprocess.run(["ssh-keygen", "-qp", "-a1", "-N", "secret", "-f", folder / "held"], check=True)
            (folder / "renewed-cert.pub").unlink()
            (folder / "sp ace").mkdir()
            for name in ("sp ace/key", f"key-lab-127.0.0.1-{sshd.port}-{getpass.getuser()}-%"):
                shutil.copy(folder / "user_key", folder / name)
            for name in ("sp ace/known", "known-127.0.0.1"):
                shutil.copy(folder / "known_hosts", folder / name)
            host_key = (folder / "host_key.pub").read_text()
            (folder / "portless").write_text(f"127.0.0.1 {host_key}")
            (folder / "authority").write_text(f"@cert-authority * {public['ca']}\n")
            (folder / "other_authority").write_text(f"@cert-authority * {public['held']}\n")
            (folder / "included").write_text(f"Match originalhost lab\n  IdentityFile {folder}/user_key\n")
            subprocess.run(["ssh-keygen", "-qk", "-f", folder / "krl", folder / "host_key.pub"], check=True)
            yield sshd


@pytest.fixture
def configure(lab, home, monkeypatch):
    """Writes the config, in which `@` is the lab's folder and `;` ends a line. Returns whether OpenSSH logs in."""
    monkeypatch.setenv("LAB", str(lab.folder))
    monkeypatch.setenv("LAB_AGENT", str(lab.folder / "agent"))

    def write(lines):
        usual = f"Host *;HostName 127.0.0.1;Port {lab.port};UserKnownHostsFile @/known_hosts;IdentityFile @/absent"
        text = f"{lines};{usual}\n".replace("@", str(lab.folder)).replace(";", "\n")
        (home / ".ssh/config").write_text(text.replace("PASS", shlex.join([sys.executable, "-c", PASS_SOCKET])))
        options = ["-F", home / ".ssh/config", "-oBatchMode=yes", "-oUpdateHostKeys=no", "-oRemoteCommand=none"]
        # The default exchange takes ten times as long.
        command = ["ssh", *options, "-oKexAlgorithms=curve25519-sha256", "lab", "true"]
        return subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0

    return write


def said(script="say hello", seconds=20):
    with closing(SshTransport(SshConfig("lab"))) as transport:
        for _ in RETRY_PAUSES:
            try:
                return ask(transport, script, Deadline(seconds)).said
            except TransientError:
                continue
    return None


KEY = "IdentityFile @/user_key;"
LOGINS = {
    "tokens": "IdentityFile @/key-%n-%h-%p-%r-%%",
    "variable and quotes": 'identityfile="${LAB}/sp ace/key"  # a comment',
    "include and match": 'Match final exec "test %p != 22";Include @/inc*ded',
    "agent": "IdentityAgent ${LAB}/agent",
    "agent by variable": "IdentityAgent $LAB_AGENT",
    "public key": "IdentityAgent @/agent;IdentitiesOnly yes;IdentityFile @/vault.pub",
    "locked key in the agent": "IdentityAgent @/agent;IdentitiesOnly yes;IdentityFile @/held",
    "certificate": "IdentityFile @/signed;CertificateFile ${LAB}/signed.crt",
    "rsa certificate": "IdentityFile @/rsa;CertificateFile @/rsa.crt",
    "agent signs": "IdentityAgent @/agent;IdentitiesOnly yes;IdentityFile @/rsa.pub;CertificateFile @/rsa.crt",
    "many stale keys": "IdentityAgent @/agent" + "".join(f";IdentityFile @/stranger{n}" for n in range(7)),
    "quoted known hosts": KEY + 'UserKnownHostsFile @/absent "@/sp ace/known"',
    "known hosts by token": KEY + "UserKnownHostsFile @/known-%h",
    "global known hosts": KEY + "UserKnownHostsFile none;GlobalKnownHostsFile @/known_hosts",
    "known without its port": KEY + "UserKnownHostsFile @/portless",
    "host certificate": KEY + "HostKeyAlias certified;UserKnownHostsFile @/authority",
    "passed socket": KEY + "ProxyUseFdpass yes;ProxyCommand PASS %h %p",
    "for a terminal": KEY + "RemoteCommand tmux;RequestTTY yes;AddressFamily inet;BindAddress 127.0.0.1",
}


@pytest.mark.parametrize("lines", LOGINS.values(), ids=LOGINS)
def test_both_log_in(configure, lines):
    assert configure(lines)
    assert "hello" in said()


REFUSALS = {
    "no agent": ("IdentityAgent none", "refused the login"),
    "dead agent": ("IdentityAgent @/gone", "The agent at .*gone did not answer"),
    "identities only": ("IdentityAgent @/agent;IdentitiesOnly yes", "IdentityFile .*absent: No such file"),
    "public key alone": ("IdentityAgent none;IdentityFile @/vault.pub", "vault.pub.*no agent holds it"),
    "no certificate": ("IdentityAgent none;IdentityFile @/signed;CertificateFile @/gone", "CertificateFile .*gone"),
    "keys are off": (KEY + "PubkeyAuthentication no", "rule out publickey"),
    "unset variable": ("IdentityFile ${NO_SUCH_THING}/key", "NO_SUCH_THING"),
    "typing error": ("IdentityFiel a", "line 1: Bad configuration option"),
    "another host": (KEY + "HostKeyAlias other;UserKnownHostsFile @/authority", "certificate is for another host"),
    "another authority": (KEY + "HostKeyAlias certified;UserKnownHostsFile @/other_authority", "accepted authority"),
    "revoked": (KEY + "RevokedHostKeys @/host_key.pub", "revoked"),
    "revocation list": (KEY + "RevokedHostKeys @/krl", "revoked"),
}


@pytest.mark.parametrize(("lines", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_neither_logs_in_and_hexrig_says_why(configure, lab, monkeypatch, lines, cause):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(lab.folder / "agent"))
    assert not configure(lines)
    with pytest.raises((DeviceError, UsageError), match=cause):
        said()


def test_a_certificate_that_only_the_agent_holds(configure, lab):
    keys = lab.folder / "authorized_keys"
    keys.rename(lab.folder / "aside")
    try:
        assert configure("IdentityAgent @/agent")
        assert "hello" in said()
    finally:
        (lab.folder / "aside").rename(keys)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("StrictHostKeyChecking accept-new", "StrictHostKeyChecking"),
        ("KnownHostsCommand /bin/cat @/known_hosts", "KnownHostsCommand"),
    ],
)
def test_a_failure_names_the_setting_that_was_not_honoured(configure, line, name):
    assert configure(f"{KEY}{line};ServerAliveInterval 9;ForwardX11Timeout 9;UserKnownHostsFile /dev/null")
    with pytest.raises(DeviceError, match=rf"does not honour these ssh settings: {name}\. The host key"):
        said()


def test_a_setting_from_another_file_is_named_after_the_cause(configure, lab):
    (lab.folder / "for_everybody").write_text("GSSAPIAuthentication yes\n")
    configure(f"Include @/for_everybody;{KEY}UserKnownHostsFile /dev/null")
    with pytest.raises(DeviceError, match=r"(?s)^The host key.*\nhexrig does not honour .*: gssapiauthentication"):
        said()


def test_set_env_reaches_the_device(configure):
    assert configure(KEY + 'SetEnv BOARD="rb 5"')
    assert said('say board "$BOARD"')["board"] == "rb 5"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("printf 'Set up now? '; read answer", "login script there reads its input.*Set up now"),
        ("cat > /dev/null", "login script may be reading its input"),
        ("echo No shell here; exit", "ended before it ran.*No shell here"),
    ],
)
def test_a_login_script_is_named_as_the_cause(configure, lab, script, cause):
    (lab.folder / "rc").write_text(script)
    try:
        assert configure(KEY)
        with pytest.raises(DeviceError, match=cause):
            said(seconds=2 if "cat" in script else 20)
    finally:
        (lab.folder / "rc").write_text("")


def test_without_openssh_the_device_file_is_enough_and_a_config_is_not_ignored(sshd, home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    with closing(SshTransport(SshConfig(**sshd.settings()))) as transport:
        assert ask(transport, "", Deadline(20)).complete
    (home / ".ssh/config").touch()
    with pytest.raises(UsageError, match="needs OpenSSH's `ssh`"):
        SshTransport(SshConfig(**sshd.settings()))
