"""Logs in with keys, the agent or a password. Secrets stay in memory and appear in no message."""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key

from hexrig.transports._paramiko import paramiko
from hexrig.transports.ssh_hosts import Host
from hexrig_toolchain.errors import DeviceError, UsageError
from hexrig_toolchain.progress import progress

_USUAL_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
# sshd hangs up after six failures, and one try is kept for the password.
_MOST_KEYS = 5
_UNREADABLE = (OSError, ValueError, UnsupportedAlgorithm, paramiko.SSHException)


class Login:
    """It remembers what was typed, so that a new connection does not ask again."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._typed: dict[str, str] = {}
        self._notes: list[str] = []

    def log_in(self, session: paramiko.Transport) -> None:
        self._notes = []
        try:
            session.auth_none(self.host.user)  # many boards come with no password
            return
        except paramiko.BadAuthenticationType as refusal:
            methods = refusal.allowed_types
        if "publickey" in methods:
            self._try_keys(session)
        if not session.is_authenticated() and {"password", "keyboard-interactive"}.intersection(methods):
            self._try_password(session)
        if not session.is_authenticated():
            self._typed.clear()
            raise DeviceError(
                f"{self.host} refused the login. It takes: {', '.join(methods)}. "
                f"{' '.join(self._notes) or 'No key was found.'} "
                "Check `user`, name a key with `key`, or install yours with ssh-copy-id."
            )

    def _try_keys(self, session: paramiko.Transport) -> None:
        with closing(paramiko.Agent()) as agent:
            for count, (source, key) in enumerate(self._keys(agent), 1):
                try:
                    session.auth_publickey(self.host.user, key)
                    return
                except paramiko.AuthenticationException:
                    if not session.is_active():
                        raise
                    self._notes.append(f"It refused {source}.")
                if count == _MOST_KEYS:
                    return

    def _keys(self, agent: paramiko.Agent) -> Iterator[tuple[str, paramiko.PKey]]:
        """The named keys, the agent's, the usual files, and last those that need a passphrase."""
        named = [path for path in (self.host.key, *self.host.identities) if path]
        locked: list[Path] = []
        yield from self._open_keys(named, locked)
        # The agent's copy of a named key comes first.
        public = "".join(file.read_text(errors="replace") for path in named if (file := Path(f"{path}.pub")).is_file())
        for key in sorted(agent.get_keys(), key=lambda key: key.get_base64() not in public):
            if key.get_base64() in public or not (self.host.identities_only and named):
                yield f"the agent's key {key.fingerprint}", key
        if not named:
            yield from self._open_keys([Path.home() / ".ssh" / name for name in _USUAL_KEYS], locked)
        for path in locked:
            passphrase = self._ask(f"Passphrase for {path}: ")
            try:
                yield str(path), _load_key(path, passphrase)
            except (TypeError, *_UNREADABLE):
                self._notes.append(f"{path} needs its passphrase; add it to the agent with ssh-add.")

    def _open_keys(self, paths: list[Path], locked: list[Path]) -> Iterator[tuple[str, paramiko.PKey]]:
        for path in paths:
            try:
                yield str(path), _load_key(path)
            except TypeError:  # cryptography's way to ask for a passphrase
                locked.append(path)
            except _UNREADABLE as error:
                if path == self.host.key:
                    cause = (
                        error.strerror if isinstance(error, OSError) else "it is no RSA, ECDSA or Ed25519 private key"
                    )
                    raise UsageError(f"Cannot use the key {path}: {cause}.") from None

    def _try_password(self, session: paramiko.Transport) -> None:
        variable = self.host.password_env
        password = os.environ.get(variable or "") or self._ask(f"Password for {self.host}: ")
        if password is None:
            self._notes.append(
                "The variable that `password_env` names is not set."
                if variable
                else "For a password, run in a terminal or name a variable with `password_env`."
            )
            return
        self._notes.append("It refused the password.")
        with suppress(paramiko.AuthenticationException):
            session.auth_password(self.host.user, password)

    def _ask(self, prompt: str) -> str | None:
        if prompt not in self._typed and sys.stdin and sys.stdin.isatty():
            # A spinner would overwrite the prompt, so it is given the same words.
            with suppress(EOFError), progress(prompt):
                self._typed[prompt] = getpass.getpass(prompt)
        return self._typed.get(prompt)


def _load_key(path: Path, passphrase: str | None = None) -> paramiko.PKey:
    """paramiko's own reader tests an RSA key's primes twice, for tenths of a second, and misreads some ECDSA files."""
    data = path.read_bytes()
    load = load_ssh_private_key if b"OPENSSH PRIVATE KEY" in data else load_pem_private_key
    private = load(data, passphrase.encode() if passphrase else None, unsafe_skip_rsa_key_validation=True)
    key: paramiko.PKey
    if isinstance(private, rsa.RSAPrivateKey):
        key = paramiko.RSAKey(key=private)
    elif isinstance(private, ec.EllipticCurvePrivateKey):
        key = paramiko.ECDSAKey(vals=(private, private.public_key()))
    else:
        key = paramiko.Ed25519Key(filename=str(path), password=passphrase)
    if (certificate := Path(f"{path}-cert.pub")).exists():
        key.load_certificate(str(certificate))
    return key
