"""One ssh connection, through its jump hosts, tuned for short commands and large files."""

import logging
import os
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import paramiko

from hexrig.transports.base import CONNECT_SECONDS
from hexrig.transports.ssh.host_keys import KnownKeys
from hexrig.transports.ssh.hosts import Host
from hexrig.transports.ssh.login import Login
from hexrig_toolchain.errors import DeviceError, TransientError

FAULTS = (OSError, EOFError, paramiko.SSHException)
_WINDOW_BYTES = 16 << 20
_PACKET_BYTES = 128 << 10
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
# paramiko's thread logs a traceback for every fault that it also raises, so its log shows only on request.
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


class _PromptSocket(socket.socket):
    """sshd holds a small packet until its last is acknowledged, which Linux delays by 40 ms unless told each time."""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if hasattr(socket, "TCP_QUICKACK"):
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return super().recv(size, flags)


class _Session(paramiko.Transport):
    def __init__(self, link: socket.socket | paramiko.Channel, known: KnownKeys) -> None:
        super().__init__(link, default_window_size=_WINDOW_BYTES, default_max_packet_size=_PACKET_BYTES)
        self._known = known
        self.set_log_channel(_LOG.name)
        options = self.get_security_options()
        # GCM encrypts and signs in one call, which halves Python's work on each packet.
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return tuple(sorted(super().preferred_keys, key=self._known.rank))


def _quietly(close: Callable[[], None]) -> None:
    with suppress(*FAULTS):
        close()


class Connection:
    """Logs in to each host through the one before it. `session` is that of the last."""

    def __init__(self, logins: list[Login]) -> None:
        self._socket: socket.socket | None = None
        self._proxy: subprocess.Popen[bytes] | None = None
        self._sessions: list[paramiko.Transport] = []
        try:
            for login in logins:
                self._add_hop(login)
        except DeviceError as error:
            self.close()
            if not (ignored := login.host.settings.not_honoured()):
                raise
            note = f"hexrig does not honour these ssh settings: {', '.join(ignored)}."
            # Debian sets GSSAPIAuthentication for everybody, and that is seldom the cause.
            is_own = any(name.lower() in login.host.settings.typed_words() for name in ignored)
            raise type(error)(f"{note} {error}" if is_own else f"{error}\n{note}") from None
        except BaseException:
            self.close()
            raise
        self.session = self._sessions[-1]

    def _add_hop(self, login: Login) -> None:
        host = login.host
        known = KnownKeys(host)
        seconds = int(host.settings.get("connecttimeout", "0")) or CONNECT_SECONDS
        try:
            session = _Session(self._reach(host, seconds), known)
            self._sessions.append(session)
            # ConnectTimeout does not cover the exchange of keys, which can be slow on a small board.
            seconds = max(seconds, CONNECT_SECONDS)
            session.banner_timeout = session.handshake_timeout = 2 * seconds
            session.start_client(timeout=seconds)
            if not session.initial_kex_done:
                raise TimeoutError
            known.check(session.get_remote_server_key())
            login.log_in(session)
        except socket.gaierror:
            raise DeviceError(f"The name '{host.name}' does not resolve. Check `host`, or use its address.") from None
        except TimeoutError:
            raise DeviceError(
                f"{host} did not answer within {seconds:.0f} s. Check that it is on, and on this network."
            ) from None
        except paramiko.ssh_exception.IncompatiblePeer as error:
            raise DeviceError(f"{host} offers only outdated algorithms. Update its ssh server. {error}") from None
        except FAULTS as error:
            cause = getattr(error, "strerror", None) or str(error) or "it hung up"
            raise TransientError(
                f"Cannot connect to {host}: {cause.rstrip('.')}. Check that its ssh server runs on port {host.port}."
            ) from None

    def _reach(self, host: Host, seconds: float) -> socket.socket | paramiko.Channel:
        if self._sessions:
            tunnel = self._sessions[-1].open_channel(
                "direct-tcpip", (host.name, host.port), ("127.0.0.1", 0), timeout=seconds
            )
            # paramiko's thread closes it as it ends, and would print a traceback if the jump host had gone first.
            tunnel.close = partial(_quietly, tunnel.close)  # type: ignore[method-assign]
            return tunnel
        if not host.proxy_command:
            self._socket = _dial(host, seconds)
            return self._socket
        self._socket, far = socket.socketpair()
        with far:
            # It may prompt on the terminal, but must outlast Ctrl-C, after which the device tidies up.
            shell = os.environ.get("SHELL") or "sh"
            command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", shell, "-c", f"exec {host.proxy_command}"]
            self._proxy = subprocess.Popen(command, stdin=far.fileno(), stdout=far.fileno())
        if host.settings.is_on("proxyusefdpass"):
            with self._socket as link:
                link.settimeout(seconds)
                if not (passed := socket.recv_fds(link, 1, 1)[1]):
                    raise EOFError("its ProxyCommand passed no connection back")
            self._socket = socket.socket(fileno=passed[0])
        return self._socket

    def cut(self) -> None:
        """Wake every call that waits on this connection."""
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """End every session, and the ProxyCommand."""
        self.cut()
        for session in self._sessions:
            _quietly(session.close)
        if self._socket:
            self._socket.close()
        if self._proxy:
            self._proxy.kill()
            self._proxy.wait()


def _dial(host: Host, seconds: float) -> socket.socket:
    """Connect to the first of the host's addresses that answers."""
    family, source = _FAMILIES.get(host.settings.get("addressfamily"), 0), host.settings.get("bindaddress")
    for *_, address in socket.getaddrinfo(host.name, host.port, family, socket.SOCK_STREAM):
        name = socket.getnameinfo(address, socket.NI_NUMERICHOST)[0]
        try:
            plain = socket.create_connection((name, host.port), seconds, (source, 0) if source else None)
        except OSError as error:
            fault = error
        else:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return _PromptSocket(fileno=plain.detach())
    raise fault
