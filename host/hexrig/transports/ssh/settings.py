"""The user's ssh settings for one host. `ssh -G` reads them, so they mean what they mean to OpenSSH."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hexrig_toolchain.errors import UsageError

# `Match exec` may renew a certificate in a browser.
_LONGEST_SECONDS = 120
_HONOURED = re.compile(
    "host|hostname|port|user|identity.*|identitiesonly|certificatefile|proxy.*|.*knownhostsfile|hostkeyalias"
    "|revokedhostkeys|addressfamily|bindaddress|connecttimeout|(pubkey|password|kbdinteractive)authentication"
    "|preferredauthentications|batchmode|setenv|canonical.*|tag"
)
# They are about terminals, forwarding, logging and tuning, and cannot decide whether a login succeeds.
_IRRELEVANT = re.compile(
    ".*forward.*|log.*|server.*|tcpkeepalive|compression|ipqos|requesttty|escapechar|sendenv|hashknownhosts"
    "|updatehostkeys|visualhostkey|addkeystoagent|controlmaster|controlpersist|checkhostip"
)


class Settings:
    """One host's settings, as ssh sees them. `options` are words for ssh's command line, which win over its files."""

    def __init__(self, alias: str, options: Sequence[str]) -> None:
        self.alias = alias
        self._file = Path.home() / ".ssh/config"
        # An IdentityFile of `none` keeps ssh from listing its default keys as if the user had named them.
        self._options = ["-oRemoteCommand=none", "-oIdentityFile=none", *options]
        self._values = self._ask()

    def get(self, name: str, default: str = "") -> str:
        """The value of the setting with this lower-case name, or `default` where it is unset or `none`."""
        return next(iter(self.all(name)), default)

    def all(self, name: str) -> list[str]:
        """The values of a setting that may be given several times."""
        return [value for value in self._values.get(name, []) if value.lower() != "none"]

    def is_on(self, name: str, default: bool = False) -> bool:
        """Whether a yes-or-no setting is on."""
        return self.get(name, "yes" if default else "no") not in ("no", "false")

    def agent(self) -> str:
        """The path of the agent's socket, or "" for none."""
        path = self._values.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if path == "SSH_AUTH_SOCK" or path.startswith("$"):
            return os.environ.get(path.removeprefix("$"), "")
        return "" if path == "none" else str(_at_home(path))

    def key_files(self, name: str) -> list[Path]:
        """The paths of IdentityFile or CertificateFile, with their tokens and variables expanded."""
        paths = []
        for path in self.all(name):
            if re.search("[%$]", path):
                # ssh prints these two as typed. It expands a ControlPath by the same rules, so it is given as one.
                quoted = re.sub(r'(["\\])', r"\\\1", path)
                path = self._ask(f'-oControlPath="{quoted}"')["controlpath"][0]
            paths.append(_at_home(path))
        return paths

    def listed_files(self, name: str) -> list[Path]:
        """The paths of a setting such as UserKnownHostsFile. ssh prints them on one line, without their quotes."""
        paths: list[str] = []
        for text in filter(None, re.split(" (?=[/~])", " ".join(self.all(name)))):
            words = text.split()
            paths += words if not os.path.exists(text) and any(map(os.path.isfile, words)) else [text]
        return [_at_home(path) for path in paths]

    def typed_words(self) -> dict[str, str]:
        """The words of the user's own file, in lower case, each with its spelling there."""
        with suppress(OSError):
            return {word.lower(): word for word in re.findall(r"\w+", self._file.read_text(errors="replace"))}
        return {}

    def not_honoured(self) -> list[str]:
        """The names of the settings that the user has changed, that could decide a login, and that hexrig ignores."""
        usual, spellings = self._ask("-F", "none"), self.typed_words()
        return [
            spellings.get(name.lower(), name)
            for name, values in self._values.items()
            if values != usual.get(name) and not (_HONOURED.fullmatch(name) or _IRRELEVANT.fullmatch(name))
        ]

    def _ask(self, *more: str) -> dict[str, list[str]]:
        program, home, configured = shutil.which("ssh"), _account_home(), os.path.exists(self._file)
        if not (program and home):  # ssh does not start for a user without an account, as in some containers
            if configured:
                need = "an entry for this user in /etc/passwd" if program else "OpenSSH's `ssh` on the PATH"
                raise UsageError(f"Reading {self._file} needs {need}. Provide that, or move the file away.")
            return {}
        # ssh looks in the account's home, whatever HOME says.
        file = [] if home == Path.home() else ["-F", str(self._file) if configured else "none"]
        command = [program, "-G", *file, *more, *self._options, "--", self.alias, "sh"]
        values: dict[str, list[str]] = {}
        for line in self._output_of(command).splitlines():
            name, _, value = line.partition(" ")
            values.setdefault(name, []).append(value)
        return values

    def _output_of(self, command: list[str]) -> str:
        """It stays in our process group, since `Match exec` may prompt on the terminal or leave a tunnel running."""
        with tempfile.TemporaryFile() as log:
            try:
                output = subprocess.check_output(
                    command, stdin=subprocess.DEVNULL, stderr=log, timeout=_LONGEST_SECONDS
                )
            except subprocess.SubprocessError as error:
                log.seek(0)
                late = isinstance(error, subprocess.TimeoutExpired)
                cause = "a `Match exec` did not end" if late else log.read().decode(errors="replace").strip()
                raise UsageError(f"ssh cannot read its settings for '{self.alias}': {cause}") from None
        return os.fsdecode(output)


def _account_home() -> Path | None:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return None


def _at_home(text: str) -> Path:
    """The .ssh folder is the one under HOME, also where ssh has written out the account's."""
    path, home = Path(os.path.expanduser(text)), _account_home()
    return Path.home() / path.relative_to(home) if home and path.is_relative_to(home / ".ssh") else path
