"""Checks a host's key against known_hosts.

paramiko's own reader takes quadratic time, and knows neither patterns, @revoked nor @cert-authority.
"""

import base64
import shlex
import tempfile
import time
from fnmatch import fnmatchcase
from pathlib import Path

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko.pkey import PublicBlob

from hexrig.transports.base import CONNECT_SECONDS
from hexrig.transports.ssh.hosts import Host
from hexrig_toolchain import processes
from hexrig_toolchain.errors import DeviceError, UsageError


class KnownKeys:
    """What the user's files say about one host. Keys are held as the base64 text of those files."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._accepted: dict[str, tuple[str, str, str]] = {}  # key -> its type, and the name and file that list it
        self._authorities: set[str] = set()
        self._revoked: set[str] = set()
        lines = [(path, line.split()) for path in host.known_hosts if path.exists() for line in _lines(path)]
        for name in host.known_as:
            for path, words in lines:
                if len(words) >= 4 and words[0] == "@revoked":
                    self._revoked.add(words[3])
                elif len(words) >= 4 and words[0] == "@cert-authority" and _names(words[1], name):
                    self._authorities.add(words[3])
                elif len(words) >= 3 and words[0][0] not in "#@" and _names(words[0], name):
                    self._accepted[words[2]] = words[1], name, str(path)
            if self._accepted:
                break

    def rank(self, algorithm: str) -> tuple[bool, bool]:
        """A sort key that puts first the host key algorithms whose keys can be checked."""
        plain, certified, _ = algorithm.partition("-cert-")
        kind = "ssh-rsa" if plain.startswith("rsa-") else plain
        return bool(certified) != bool(self._authorities), all(kind != known[0] for known in self._accepted.values())

    def check(self, key: paramiko.PKey) -> None:
        """Raise DeviceError, with the commands that would accept `key`, unless it is this host's."""
        name, text = self._host.known_as[0], key.get_base64()
        if text in self._revoked or self._is_on_revocation_list(key):
            raise DeviceError(f"The host key of {name} ({key.fingerprint}) is marked as revoked.")
        fault = self._fault_of_certificate(key.public_blob) if key.public_blob else None
        if text in self._accepted or fault == "":
            return
        file = self._host.known_hosts[0]
        accept = f"printf '\\n%s\\n' {shlex.quote(f'{name} {key.get_name()} {text}')} >> {shlex.quote(str(file))}"
        commands = [accept] if file.parent.exists() else [f"mkdir -p {shlex.quote(str(file.parent))}", accept]
        if holders := sorted({path for _, listed, path in self._accepted.values() if listed == name}):
            commands[:0] = [shlex.join(["ssh-keygen", "-R", name, "-f", path]) for path in holders]
            cause = f"The host key of {name} has changed: the device was flashed again, or something poses as it."
        else:
            cause = f"The host key of {name} is not known."
        cause += f" Its certificate {fault}." if fault else ""
        raise DeviceError(
            f"{cause} It offers {key.get_name()} {key.fingerprint}. If that is the device's own, accept it with:\n  "
            + "\n  ".join(commands)
        )

    def _fault_of_certificate(self, offered: PublicBlob) -> str:
        """Why it does not vouch for this host, or "" if it does."""
        try:
            certificate = serialization.load_ssh_public_identity(_as_line(offered))
            assert isinstance(certificate, serialization.SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return "cannot be verified"
        form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        signer = certificate.signature_key().public_bytes(*form).split()[1].decode()
        name = self._host.settings.get("hostkeyalias", self._host.name)
        if signer not in self._authorities - self._revoked:
            return "is not from an accepted authority"
        if certificate.type != serialization.SSHCertificateType.HOST or certificate.critical_options:
            return "is not a plain host certificate"
        if not certificate.valid_after <= time.time() < certificate.valid_before:
            return "has expired, or is not valid yet"
        if certificate.valid_principals and name.encode() not in certificate.valid_principals:
            return "is for another host"
        return ""

    def _is_on_revocation_list(self, key: paramiko.PKey) -> bool:
        """RevokedHostKeys names lines of keys, or a binary list that ssh-keygen reads."""
        line = _as_line(key.public_blob or PublicBlob(key.get_name(), key.asbytes()))
        for path in self._host.settings.listed_files("revokedhostkeys"):
            text = "\n".join(_lines(path))
            if text.startswith("SSHKRL"):
                with tempfile.NamedTemporaryFile(buffering=0) as file:
                    file.write(line)
                    if processes.run(["ssh-keygen", "-Q", "-f", path, file.name], timeout=CONNECT_SECONDS).status:
                        return True
            self._revoked.update(text.split())
        return not self._revoked.isdisjoint([key.get_base64(), line.split()[1].decode()])


def _as_line(key: PublicBlob) -> bytes:
    return f"{key.key_type} ".encode() + base64.b64encode(key.key_blob)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            return paramiko.HostKeys.hash_host(name, patterns) == patterns
        except (ValueError, AssertionError):  # a damaged line names nobody
            return False
    matching = [p for p in patterns.lower().split(",") if fnmatchcase(name.lower(), p.lstrip("!").replace("[", "[[]"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
