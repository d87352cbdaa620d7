"""The hosts on the way to a device, from the device file and ~/.ssh/config."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from hexrig.config.model import SshConfig
from hexrig.transports._paramiko import paramiko
from hexrig_toolchain.errors import UsageError

_DEEPEST_NESTING = 8
_UNSAFE = re.compile(r"""^-|[\s'"`;&<>|(){}*?]|\$.|\\$""")


@dataclass(frozen=True)
class Host:
    name: str
    port: int
    user: str
    key: Path | None  # named in the device file, so it must be usable
    identities: tuple[Path, ...]
    identities_only: bool
    known_hosts: tuple[Path, ...]
    known_as: str
    proxy_command: str | None
    password_env: str | None

    def __str__(self) -> str:
        return f"{self.user}@{self.name}" + (f":{self.port}" if self.port != 22 else "")


def route(config: SshConfig) -> list[Host]:
    """The jump hosts in order, then the device."""
    path = Path.home() / ".ssh/config"
    try:
        return _route(config, _with_includes(path) if path.exists() else "")
    except (OSError, ValueError, paramiko.SSHException) as error:
        raise UsageError(f"Cannot use the ssh settings for '{config.host}' ({path}): {error}") from None


def _with_includes(path: Path, depth: int = 0) -> str:
    """paramiko skips Include lines, so they are replaced by what they name."""
    if depth > _DEEPEST_NESTING:
        raise ValueError(f"{path} includes itself")
    lines, section = [], "Host *"
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        if include := re.match(r"\s*include[\s=]+(.*)", line, re.IGNORECASE):
            for pattern in shlex.split(include[1], comments=True):
                for name in sorted(glob.glob(str(Path.home() / ".ssh" / Path(pattern).expanduser()))):
                    lines += [_with_includes(Path(name), depth + 1), section]
        else:
            lines.append(re.sub(r"\s+#[^\"']*$", "", line))
            if re.match(r"\s*(host|match)[\s=]", line, re.IGNORECASE):
                section = lines[-1]
    return "\n".join(lines)


def _split(text: str) -> tuple[str | None, str, int | None]:
    """[user@]host[:port], with the host's letter case kept for the Host lines."""
    user, _, place = text.strip().removeprefix("ssh://").rpartition("@")
    if place.count(":") > 1 and "[" not in place:
        return user or None, place, None
    port = urlsplit(f"//{place}").port
    return user or None, (place.rpartition(":")[0] if port else place).strip("[]"), port


def _route(config: SshConfig, settings: str, depth: int = 0, *, direct: bool = False) -> list[Host]:
    if depth > _DEEPEST_NESTING:
        raise ValueError("its jump hosts form a loop")
    user, alias, port = _split(config.host)
    # They stand for %h and %r in the commands of ~/.ssh/config, which a shell runs.
    if _UNSAFE.search(alias) or _UNSAFE.search(config.user or user or ""):
        raise ValueError("a host or a user has a space, a leading '-' or one of the shell's special characters")
    # The first value wins, and is what %p and %r stand for.
    given = {"Port": config.port or port, "User": config.user or user}
    first = "".join(f"{key} {value}\n" for key, value in given.items() if value)
    found = paramiko.SSHConfig.from_text(first + settings).lookup(alias)
    port = int(found.get("port", 22))
    if not 0 < port < 65536:
        raise ValueError(f"there is no port {port}")
    name = found["hostname"]
    jump = "none" if direct else config.jump or found.get("proxyjump", "none")
    jumps = [] if jump.lower() == "none" else jump.split(",")
    before: list[Host] = []
    for hop in jumps:
        before += _route(SshConfig(hop, known_hosts=config.known_hosts), settings, depth + 1, direct=bool(before))
    # Keys are always checked, so the habit of sending a board's to /dev/null gets the usual file.
    listed = [file for file in found.get("userknownhostsfile", "").split() if file not in ("/dev/null", "none")]
    usual = [*(listed or ["~/.ssh/known_hosts"]), "/etc/ssh/ssh_known_hosts"]
    proxy = None if direct or jumps else found.get("proxycommand")
    host = Host(
        name,
        port,
        user=found.get("user") or getpass.getuser(),
        key=Path(config.key).expanduser() if config.key else None,
        identities=tuple(Path(file).expanduser() for file in found.get("identityfile", [])),
        identities_only=found.get("identitiesonly", "no").lower() == "yes",
        known_hosts=tuple(Path(file).expanduser() for file in ([config.known_hosts] if config.known_hosts else usual)),
        known_as=found.get("hostkeyalias") or (name if port == 22 else f"[{name}]:{port}").lower(),
        proxy_command=proxy,
        password_env=config.password_env,
    )
    return [*before, host]
