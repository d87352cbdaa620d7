"""The keys and certificates with which to log in to a host, from files and from the agent."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key

from hexrig.transports.ssh.agent import Agent
from hexrig.transports.ssh.hosts import Host
from hexrig_toolchain.errors import UsageError

_USUAL_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")
_UNREADABLE = (OSError, ValueError, UnsupportedAlgorithm, paramiko.SSHException)
_OPENSSH_START = b"openssh-key-v1\0"

Signer = Callable[[bytes, str], bytes]  # takes the data and the algorithm's name


class Offer(paramiko.PKey):
    """A public key or a certificate in ssh's wire format, with a way to sign for it. `source` names it to the user."""

    def __init__(self, source: str, public: bytes, sign: Signer) -> None:
        self.source, self._public, self._sign = source, public, sign
        self.public_blob = None

    def asbytes(self) -> bytes:
        return self._public

    def get_name(self) -> str:
        return _kind(self._public)

    def sign_ssh_data(self, data: bytes, algorithm: str | None = None) -> paramiko.Message:
        return paramiko.Message(self._sign(data, algorithm or self.get_name()))


class Keys:
    """Finds the keys that can be offered to one host.

    `ask` prompts for a passphrase, and `note` is told why a key is of no use.
    """

    def __init__(self, host: Host, ask: Callable[[str], str | None], note: Callable[[str], object]) -> None:
        self._settings, self._ask, self._note = host.settings, ask, note
        self._own = Path(host.entry.key).expanduser() if host.entry.key else None
        self._named = [*filter(None, [self._own]), *host.settings.key_files("identityfile")]
        self._files = self._named or [Path.home() / ".ssh" / name for name in _USUAL_KEYS]
        self._agent = Agent(address := host.settings.agent())
        self._held: list[bytes] = []
        try:
            self._held = self._agent.keys() if address else []
        except OSError as error:
            note(f"The agent at {address} did not answer: {error.strerror or error}.")
        listed = host.settings.key_files("certificatefile")
        for path in listed:
            if "-cert-" not in _kind(_public(path)):
                note(f"CertificateFile {path} is missing, or is no certificate.")
        files = [*listed, *self._files, *(Path(f"{path}-cert.pub") for path in self._files)]
        self._certificates = {public: path for path in files if "-cert-" in _kind(public := _public(path))}

    def __iter__(self) -> Iterator[Offer]:
        """The named keys, the agent's, the usual files, and last those that need a passphrase."""
        locked: list[Path] = []
        if self._named:
            yield from self._from_files(locked)
        wanted = [*self._certificates, *map(_public, self._files)]
        for public in sorted(self._held, key=lambda public: public not in wanted):
            allowed = public in wanted or any(_certifies(certificate, public) for certificate in self._certificates)
            if allowed or not self._settings.is_on("identitiesonly"):
                yield from self._from_agent(public)
        if not self._named:
            yield from self._from_files(locked)
        for path in locked:
            try:
                key = _private(path, self._ask(f"Passphrase for {path}: "))
            except (TypeError, *_UNREADABLE):
                self._note(f"{path} needs its passphrase; add it to the agent with ssh-add.")
            else:
                yield from self._from_private(path, key)

    def _from_files(self, locked: list[Path]) -> Iterator[Offer]:
        for path in self._files:
            if (public := _public(path)) in self._held:
                yield from self._from_agent(public, path)
            elif public not in self._certificates:
                try:
                    key = _private(path)
                except TypeError:  # cryptography's way to ask for a passphrase
                    locked.append(path)
                except _UNREADABLE as error:
                    self._unusable(path, public, error)
                else:
                    yield from self._from_private(path, key)

    def _unusable(self, path: Path, public: bytes, error: Exception) -> None:
        cause = error.strerror if isinstance(error, OSError) else "it is no RSA, ECDSA or Ed25519 private key"
        if public:
            cause = f"{cause}, and no agent holds it (see ssh-add)"
        if path == self._own:
            raise UsageError(f"Cannot use the key {path}: {cause}.") from None
        if self._named or public:
            self._note(f"Cannot use IdentityFile {path}: {cause}.")

    def _from_private(self, path: Path, key: paramiko.PKey) -> Iterator[Offer]:
        return self._offers(str(path), key.asbytes(), lambda data, kind: key.sign_ssh_data(data, kind).asbytes())

    def _from_agent(self, public: bytes, path: Path | None = None) -> Iterator[Offer]:
        fingerprint = base64.b64encode(hashlib.sha256(public).digest()).decode().rstrip("=")
        source = str(path or f"the agent's key SHA256:{fingerprint}")

        def sign(data: bytes, algorithm: str) -> bytes:
            try:
                return self._agent.sign(public, data, algorithm)
            except OSError:
                self._note(f"The agent did not sign with {source}.")
                return b""  # the server refuses this and takes the next key, while an error would end the session

        return self._offers(source, public, sign)

    def _offers(self, source: str, public: bytes, sign: Signer) -> Iterator[Offer]:
        for certificate, path in self._certificates.items():
            if _certifies(certificate, public):
                yield Offer(f"the certificate {path}", certificate, sign)
        yield Offer(source, public, sign)


def _kind(public: bytes) -> str:
    return public[4 : 4 + int.from_bytes(public[:4])].decode(errors="replace")


def _certifies(certificate: bytes, public: bytes) -> bool:
    """A certificate repeats all that follows the name of its key's type."""
    return public[4 + len(_kind(public)) :] in certificate


def _public(path: Path) -> bytes:
    """The public key or certificate in the file, else that of the .pub file beside it, else b"". It needs no secret."""
    for file in (path, Path(f"{path}.pub")):
        with suppress(OSError, ValueError, IndexError):
            text = file.read_text()
            if "BEGIN OPENSSH PRIVATE KEY" in text:
                fields = paramiko.Message(base64.b64decode(text.split("-----")[2]).removeprefix(_OPENSSH_START))
                # The cipher, the key derivation, its options and the number of keys come first.
                fields.get_binary(), fields.get_binary(), fields.get_binary(), fields.get_int()
                return fields.get_binary()
            kind, encoded = text.split()[:2]
            if _kind(public := base64.b64decode(encoded)) == kind:
                return public
    return b""


def _private(path: Path, passphrase: str | None = None) -> paramiko.PKey:
    """paramiko's own reader tests an RSA key's primes twice, for tenths of a second, and misreads some ECDSA files."""
    data = path.read_bytes()
    load = load_ssh_private_key if b"OPENSSH PRIVATE KEY" in data else load_pem_private_key
    private = load(data, passphrase.encode() if passphrase else None, unsafe_skip_rsa_key_validation=True)
    if isinstance(private, rsa.RSAPrivateKey):
        return paramiko.RSAKey(key=private)
    if isinstance(private, ec.EllipticCurvePrivateKey):
        return paramiko.ECDSAKey(vals=(private, private.public_key()))
    return paramiko.Ed25519Key(filename=str(path), password=passphrase)
