"""Checks a host's key against known_hosts.

paramiko's own reader takes quadratic time, and knows neither patterns nor @revoked.
"""

import shlex
from fnmatch import fnmatchcase

from hexrig.transports._paramiko import paramiko
from hexrig.transports.ssh_hosts import Host
from hexrig_toolchain.errors import DeviceError, UsageError


class KnownKeys:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._accepted: dict[str, tuple[str, str]] = {}  # key -> its type and its file
        self._revoked: set[str] = set()
        for path in filter(lambda path: path.exists(), host.known_hosts):
            try:
                lines = path.read_text("utf-8-sig", errors="replace").splitlines()
            except OSError as error:
                raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
            for words in map(str.split, lines):
                if len(words) >= 4 and words[0] == "@revoked":
                    self._revoked.add(words[3])
                elif len(words) >= 3 and words[0][0] not in "#@" and _names(words[0], host.known_as):
                    self._accepted[words[2]] = words[1], str(path)

    def knows_type(self, algorithm: str) -> bool:
        kind = "ssh-rsa" if algorithm.startswith("rsa-") else algorithm
        return any(known == kind for known, _ in self._accepted.values())

    def check(self, key: paramiko.PKey) -> None:
        name, text = self._host.known_as, key.get_base64()
        if text in self._revoked:
            raise DeviceError(f"The host key of {name} ({key.fingerprint}) is marked as revoked in known_hosts.")
        if text in self._accepted:
            return
        file = self._host.known_hosts[0]
        accept = f"printf '\\n%s\\n' {shlex.quote(f'{name} {key.get_name()} {text}')} >> {shlex.quote(str(file))}"
        steps = [accept] if file.parent.exists() else [f"mkdir -p {shlex.quote(str(file.parent))}", accept]
        if self._accepted:
            holders = sorted({path for _, path in self._accepted.values()})
            steps[:0] = [shlex.join(["ssh-keygen", "-R", name, "-f", path]) for path in holders]
            cause = f"The host key of {name} has changed: the device was flashed again, or something poses as it."
        else:
            cause = f"The host key of {name} is not known."
        raise DeviceError(
            f"{cause} It offers {key.get_name()} {key.fingerprint}. If that is the device's own, accept it with:\n  "
            + "\n  ".join(steps)
        )


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            return paramiko.HostKeys.hash_host(name, patterns) == patterns
        except (ValueError, AssertionError):  # a damaged line names nobody
            return False
    matching = [p for p in patterns.lower().split(",") if fnmatchcase(name.lower(), p.lstrip("!").replace("[", "[[]"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
