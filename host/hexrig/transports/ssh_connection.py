"""One ssh connection, through its jump hosts, tuned for short commands and large files."""

import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hexrig.transports._paramiko import paramiko
from hexrig.transports.base import CONNECT_SECONDS
from hexrig.transports.ssh_host_keys import KnownKeys
from hexrig.transports.ssh_hosts import Host
from hexrig.transports.ssh_login import Login
from hexrig_toolchain.errors import DeviceError, TransientError

FAULTS = (OSError, EOFError, paramiko.SSHException)
_WINDOW_BYTES = 16 << 20
_PACKET_BYTES = 128 << 10


class _PromptSocket(socket.socket):
    """sshd holds a small packet until its last is acknowledged, which Linux delays by 40 ms unless told each time."""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if hasattr(socket, "TCP_QUICKACK"):
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return super().recv(size, flags)


def _quietly(close: Callable[[], None]) -> None:
    with suppress(*FAULTS):
        close()


class Connection:
    def __init__(self, logins: list[Login]) -> None:
        self._socket: socket.socket | None = None
        self._proxy: subprocess.Popen[bytes] | None = None
        self._sessions: list[paramiko.Transport] = []
        try:
            for login in logins:
                self._add_hop(login)
        except BaseException:
            self.close()
            raise
        self.session = self._sessions[-1]

    def _add_hop(self, login: Login) -> None:
        host = login.host
        known = KnownKeys(host)
        try:
            session = paramiko.Transport(
                self._reach(host), default_window_size=_WINDOW_BYTES, default_max_packet_size=_PACKET_BYTES
            )
            self._sessions.append(session)
            options = session.get_security_options()
            options.key_types = sorted(options.key_types, key=lambda name: not known.knows_type(name))
            # GCM encrypts and signs in one call, which halves Python's work on each packet.
            options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
            session.banner_timeout = 2 * CONNECT_SECONDS
            session.start_client(timeout=CONNECT_SECONDS)
            if not session.initial_kex_done:
                raise TimeoutError
            known.check(session.get_remote_server_key())
            login.log_in(session)
        except socket.gaierror:
            raise DeviceError(f"The name '{host.name}' does not resolve. Check `host`, or use its address.") from None
        except TimeoutError:
            raise DeviceError(
                f"{host} did not answer within {CONNECT_SECONDS:.0f} s. Check that it is on, and on this network."
            ) from None
        except paramiko.ssh_exception.IncompatiblePeer as error:
            raise DeviceError(f"{host} offers only outdated algorithms. Update its ssh server. {error}") from None
        except FAULTS as error:
            cause = getattr(error, "strerror", None) or str(error) or "it hung up"
            raise TransientError(
                f"Cannot connect to {host}: {cause.rstrip('.')}. Check that its ssh server runs on port {host.port}."
            ) from None

    def _reach(self, host: Host) -> socket.socket | paramiko.Channel:
        if self._sessions:
            tunnel = self._sessions[-1].open_channel(
                "direct-tcpip", (host.name, host.port), ("127.0.0.1", 0), timeout=CONNECT_SECONDS
            )
            # paramiko's thread closes it as it ends, and would print a traceback if the jump host had gone first.
            tunnel.close = partial(_quietly, tunnel.close)  # type: ignore[method-assign]
            return tunnel
        if host.proxy_command:
            self._socket, far = socket.socketpair()
            with far:
                command = ["sh", "-c", f"exec {host.proxy_command}"]
                self._proxy = subprocess.Popen(command, stdin=far.fileno(), stdout=far.fileno(), process_group=0)
        else:
            plain = socket.create_connection((host.name, host.port), CONNECT_SECONDS)
            self._socket = _PromptSocket(fileno=plain.detach())
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._socket

    def cut(self) -> None:
        """Wake every call that waits on this connection."""
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        for session in self._sessions:
            _quietly(session.close)
        if self._socket:
            self._socket.close()
        if self._proxy:
            self._proxy.kill()
            self._proxy.wait()
