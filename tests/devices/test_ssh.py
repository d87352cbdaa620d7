"""Ways to log in, and host keys."""

import getpass
import logging
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import paramiko
import pytest

from hexrig.config.model import DeviceConfig, SshConfig
from hexrig.sites import remote
from hexrig.sites.scripts import ask
from hexrig.transports.base import Deadline
from hexrig.transports.ssh.connection import Connection
from hexrig.transports.ssh.hosts import route
from hexrig.transports.ssh.login import Login
from hexrig.transports.ssh.transport import SshTransport
from hexrig_toolchain.errors import DeviceError, TransientError, UsageError
from support.relay import free_port
from support.sshd import make_key, running_agent


def greet(**settings):
    with closing(SshTransport(SshConfig(**settings))) as transport:
        return ask(transport, "say hello", Deadline(20)).said == {"hello": "", "end": ""}


def type_at_the_prompt(monkeypatch, answer):
    prompts = []
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: prompts.append(prompt) or answer)
    return prompts


def test_ssh_config_with_includes_gives_the_host_and_its_jump(sshd, home):
    settings = sshd.settings()
    (home / ".ssh/config").write_text(
        f"Include lab/*\nMatch exec true\n  IdentityFile {settings['key']}\n"
        f"Host *\n  HostName 127.0.0.1\n  UserKnownHostsFile {settings['known_hosts']}\n"
    )
    (home / ".ssh/lab").mkdir()
    (home / ".ssh/lab/a").write_text(
        f"Host Board\n  Port {sshd.relay.port}  # the relay\n  ProxyJump gate\nHost gate\n  Port {sshd.port}\n"
    )
    assert [host.port for host in route(SshConfig("Board"))] == [sshd.port, sshd.relay.port]
    before = (sshd.folder / "log").read_text().count("Accepted publickey")
    assert greet(host="Board")
    assert greet(host="Board", jump=f"gate,{settings['user']}@127.0.0.1:{sshd.port}")
    assert (sshd.folder / "log").read_text().count("Accepted publickey") == before + 5


def test_a_jump_host_that_goes_first_leaves_no_traceback(sshd, home, monkeypatch):
    settings, uncaught = sshd.settings(), []
    (home / ".ssh/config").write_text(f"IdentityFile {settings['key']}\n")
    monkeypatch.setattr(threading, "excepthook", uncaught.append)

    def lost(message):
        raise EOFError

    hosts = route(SshConfig(**settings, jump=f"127.0.0.1:{sshd.port}"))
    with closing(Connection([Login(host) for host in hosts])) as connection:
        tunnel = connection.session.sock
        monkeypatch.setattr(tunnel.transport.packetizer, "send_message", lost)
        tunnel.in_buffer.close()
        connection.session.join(20)
        assert (connection.session.is_alive(), uncaught) == (False, [])


def test_a_proxy_command(sshd, home):
    settings = sshd.settings()
    jump = f"-F none -i {settings['key']} -o UserKnownHostsFile={settings['known_hosts']} -p {sshd.port} 127.0.0.1"
    (home / ".ssh/config").write_text(f"ProxyCommand ssh -v -E {home}/used -W %h:%p {jump}")
    assert greet(**settings)
    assert "Authenticated" in (home / "used").read_text()


@pytest.mark.parametrize(
    "settings", [{"user": "a;>ran"}, {"user": "$(>ran)"}, {"jump": "`>ran`"}, {"jump": "a|>ran@b"}]
)
def test_a_name_never_becomes_a_command_of_the_ssh_config(home, monkeypatch, settings):
    monkeypatch.chdir(home)
    (home / ".ssh/config").write_text('Match exec "true %h %r"\n  Port 2222\n')
    assert route(SshConfig("127.0.0.1", user="LAB\\first.last@example.org"))[0].port == 2222
    with pytest.raises(UsageError, match="special characters"):
        route(SshConfig("127.0.0.1", **settings))
    assert not (home / "ran").exists()


@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_the_usual_key_files(sshd, home, kind):
    sshd.authorise(make_key(home / f".ssh/id_{kind}", kind))
    assert greet(**sshd.settings() | {"key": None})


def test_the_agent(sshd, home, monkeypatch):
    monkeypatch.chdir(home)  # a socket's path is limited to 108 bytes
    monkeypatch.setenv("SSH_AUTH_SOCK", "./agent")
    with running_agent("./agent", sshd.settings()["key"]):
        assert greet(**sshd.settings() | {"key": None})


def test_a_key_with_a_passphrase(sshd, home, monkeypatch):
    sshd.authorise(make_key(home / "locked", passphrase="open sesame"))
    settings = sshd.settings() | {"key": str(home / "locked")}
    with pytest.raises(DeviceError, match="locked needs its passphrase"):
        greet(**settings)
    type_at_the_prompt(monkeypatch, "open sesame")
    assert greet(**settings)


def test_a_refused_key_is_named_and_not_retried(sshd, home):
    make_key(home / "stranger")
    before = sshd.relay.connections
    site = remote.open_site("board", DeviceConfig(ssh=SshConfig(**sshd.settings() | {"key": str(home / "stranger")})))
    with pytest.raises(DeviceError, match=r"refused the login.*It refused .*stranger"):
        site.system()
    assert sshd.relay.connections == before + 1
    with pytest.raises(UsageError, match=r"Cannot use the key .*absent: No such file"):
        greet(**sshd.settings() | {"key": str(home / "absent")})


def test_a_closed_port_is_tried_a_bounded_number_of_times(monkeypatch):
    pauses = []
    monkeypatch.setattr(remote, "time", SimpleNamespace(sleep=pauses.append))
    with pytest.raises(TransientError, match=r"Connection refused. Check that its ssh server runs"):
        remote.open_site("board", DeviceConfig(ssh=SshConfig("127.0.0.1", free_port()))).system()
    assert tuple(pauses) == remote.RETRY_PAUSES


@pytest.mark.parametrize("cause", ["is not known", "has changed"])
def test_a_strange_host_key_is_refused_with_commands_that_accept_it(sshd, home, cause):
    (home / ".ssh/config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
    if cause == "has changed":
        (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sshd.relay.port} {make_key(home / 'old')}\n")
    settings = sshd.settings() | {"known_hosts": None}
    with pytest.raises(DeviceError, match=f"{cause}.*SHA256:") as raised:
        greet(**settings)
    subprocess.run(["sh", "-ec", str(raised.value).partition("\n")[2]], check=True)
    assert greet(**settings)


def test_known_hosts_may_be_hashed_hold_a_less_preferred_key_or_revoke_one(sshd, home):
    key, file = (sshd.folder / "second_host_key.pub").read_text().strip(), home / "hosts"
    hashed = paramiko.HostKeys.hash_host(f"[127.0.0.1]:{sshd.relay.port}")
    settings = sshd.settings() | {"known_hosts": str(file)}
    for names in (hashed, "[127.0.0.?]:*"):
        file.write_text(f"@cert-authority * {key}\n|1|damaged a b\n{names} {key}\n")
        assert greet(**settings)
    file.write_text(f"{hashed} {key}\n@revoked * {key}\n")
    with pytest.raises(DeviceError, match="revoked"):
        greet(**settings)


@contextmanager
def password_server(folder, password, method="password"):
    """sshd takes passwords only from the system's own accounts, which a test must not touch."""

    class Server(paramiko.ServerInterface):
        has_key = method == "password"  # the other method follows a key

        def check_auth_none(self, user):
            return paramiko.AUTH_FAILED if password else paramiko.AUTH_SUCCESSFUL

        def get_allowed_auths(self, user):
            return method if self.has_key else "publickey"

        def check_auth_publickey(self, user, offered):
            self.has_key = True
            return paramiko.AUTH_PARTIALLY_SUCCESSFUL

        def check_auth_password(self, user, offered):
            return paramiko.AUTH_SUCCESSFUL if offered == password else paramiko.AUTH_FAILED

        def check_auth_interactive(self, user, kinds):
            return paramiko.InteractiveQuery("", "", "Password: ", "Code: ")

        def check_auth_interactive_response(self, answers):
            return paramiko.AUTH_SUCCESSFUL if answers == [password, "123456"] else paramiko.AUTH_FAILED

    def serve():
        with suppress(OSError):
            while True:
                session = paramiko.Transport(listener.accept()[0])
                session.add_server_key(key)
                session.start_server(threading.Event(), Server())

    key = paramiko.ECDSAKey.generate()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (folder / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}\n")
        threading.Thread(target=serve, daemon=True).start()
        yield [Login(host) for host in route(SshConfig("127.0.0.1", port, password_env="BOARD_PASSWORD"))]
        listener.shutdown(socket.SHUT_RDWR)


def logs_in(logins):
    with closing(Connection(logins)) as connection:
        return connection.session.is_authenticated()


def test_a_password_comes_from_a_variable_or_one_prompt_and_is_never_shown(home, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with password_server(home, "right-secret") as logins:
        with pytest.raises(DeviceError, match="is not set"):
            logs_in(logins)
        monkeypatch.setenv("BOARD_PASSWORD", "wrong-secret")
        with pytest.raises(DeviceError, match="refused the password") as raised:
            logs_in(logins)
        os.environ["BOARD_PASSWORD"] = "right-secret"
        assert logs_in(logins)
        monkeypatch.delenv("BOARD_PASSWORD")
        prompts = type_at_the_prompt(monkeypatch, "right-secret")
        assert logs_in(logins)
        assert logs_in(logins)
    assert len(prompts) == 1
    assert "-secret" not in f"{caplog.text} {raised.value}"


def test_a_server_that_wants_a_key_a_password_and_a_code(home, monkeypatch):
    make_key(home / ".ssh/id_ed25519")
    monkeypatch.setenv("BOARD_PASSWORD", "secret")
    prompts = type_at_the_prompt(monkeypatch, "123456")
    with password_server(home, "secret", "keyboard-interactive") as logins:
        assert logs_in(logins)
        assert logs_in(logins)
    assert [prompt[-6:] for prompt in prompts] == ["Code: "] * 2


def test_a_board_with_no_password(home):
    with password_server(home, None) as logins:
        assert logs_in(logins)
