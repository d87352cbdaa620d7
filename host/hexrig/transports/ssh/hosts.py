"""The hosts on the way to a device, from the device file and the user's ssh settings."""

import getpass
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from hexrig.config.model import SshConfig
from hexrig.transports.ssh.settings import Settings
from hexrig_toolchain.errors import UsageError

_MOST_JUMPS = 8
_UNSAFE = re.compile(r"""^-|[\s'"`;&<>|(){}*?]|\$.|\\$""")


@dataclass(frozen=True)
class Host:
    """One computer to log in to: the device, or a jump host."""

    name: str
    port: int
    user: str
    entry: SshConfig  # from the device file
    settings: Settings
    proxy_command: str

    def __str__(self) -> str:
        return f"{self.user}@{self.name}" + (f":{self.port}" if self.port != 22 else "")

    @property
    def known_as(self) -> list[str]:
        """Its names in known_hosts. As in OpenSSH, the name without the port counts if the first is not listed."""
        if alias := self.settings.get("hostkeyalias"):
            return [alias]
        return [f"[{self.name}]:{self.port}".lower()] * (self.port != 22) + [self.name.lower()]

    @property
    def known_hosts(self) -> list[Path]:
        """The files of accepted host keys. A new key belongs in the first."""
        if self.entry.known_hosts:
            return [Path(self.entry.known_hosts).expanduser()]
        # Keys are always checked, so the habit of sending a board's to /dev/null gets the usual file.
        own = [file for file in self.settings.listed_files("userknownhostsfile") if file != Path("/dev/null")]
        return [*(own or [Path.home() / ".ssh/known_hosts"]), *self.settings.listed_files("globalknownhostsfile")]


def route(config: SshConfig) -> list[Host]:
    """Return the jump hosts in order, and then the device."""
    try:
        return _route(config)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot use the ssh settings for '{config.host}': {error}") from None


def _split(text: str) -> tuple[str | None, str, int | None]:
    """[user@]host[:port], with the host's letter case kept for the Host lines."""
    user, _, place = text.strip().removeprefix("ssh://").rpartition("@")
    if place.count(":") > 1 and "[" not in place:
        return user or None, place, None
    port = urlsplit(f"//{place}").port
    return user or None, (place.rpartition(":")[0] if port else place).strip("[]"), port


def _route(config: SshConfig, depth: int = 0, *, direct: bool = False) -> list[Host]:
    if depth > _MOST_JUMPS:
        raise ValueError("its jump hosts form a loop")
    user, alias, port = _split(config.host)
    user, port = config.user or user, config.port or port
    # They stand for %h and %r in the commands of ~/.ssh/config, which a shell runs.
    if _UNSAFE.search(alias) or _UNSAFE.search(user or ""):
        raise ValueError("a host or a user has a space, a leading '-' or one of the shell's special characters")
    settings = Settings(alias, [*(["-l", user] if user else []), *(["-p", str(port)] if port else [])])
    name, port = settings.get("hostname", alias), int(settings.get("port", str(port or 22)))
    user = settings.get("user") or user or getpass.getuser()
    tokens = {"%": "%", "h": name, "k": settings.get("hostkeyalias", alias), "n": alias, "p": str(port), "r": user}

    def expanded(setting: str) -> str:
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), settings.get(setting))

    jump = "none" if direct else config.jump or expanded("proxyjump") or "none"
    before: list[Host] = []
    for hop in [] if jump.lower() == "none" else jump.split(","):
        before += _route(SshConfig(hop, known_hosts=config.known_hosts), depth + 1, direct=bool(before))
    return [*before, Host(name, port, user, config, settings, "" if direct or before else expanded("proxycommand"))]
