"""The shell scripts that a remote device runs, and their answers. An answer counts only if its last line arrived."""

import re
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hexrig.transports.base import Deadline, Sink, Transport

_SHELL_FOLDER = Path(__file__).parent / "shell"
# A mark starts with a byte that is rare in text, so that no end of a line is held back as a possible mark.
_SEPARATOR = b"\x1e"


@dataclass(frozen=True)
class Answer:
    """What a script sent back. It reports with the shell function `say WORD [VALUE]`."""

    said: Mapping[str, str]  # by the first word of each `say`
    results: bytes  # what followed `say results`
    stderr: str

    @property
    def complete(self) -> bool:
        """Whether the script's last line arrived."""
        return "end" in self.said


@cache
def shell_files(*names: str) -> str:
    """Join the named scripts of shell/, without their comments and indentation."""
    text = "".join((_SHELL_FOLDER / f"{name}.sh").read_text() for name in names)
    return re.sub(r"^\s*(#.*\n)*", "", text, flags=re.MULTILINE)


def assignments(**values: object) -> str:
    """Write shell lines that set these variables, safely quoted."""
    return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())


def function(name: str, commands: list[str]) -> str:
    """Write a shell function that runs these commands, and stops at the first that fails."""
    return f"{name}() {{\n" + "".join(f"{command} || return\n" for command in commands) + ":\n}\n"


class _Stream:
    """Sorts one of a script's streams, as it arrives, by the last word that the script said on it."""

    def __init__(self, mark: bytes, after: Mapping[str, Sink]) -> None:
        self.said: dict[str, str] = {}
        self.other = bytearray()
        self._mark, self._after, self._held = mark, after, b""
        self._sink: Sink = self.other.extend

    def take(self, block: bytes) -> None:
        text, mark, rest = (self._held + block).partition(self._mark)
        while b"\n" in rest:
            self._sink(text)
            line, _, rest = rest.partition(b"\n")
            word, _, value = line.decode(errors="replace").partition(" ")
            if word != "pulse":
                self.said[word] = value.strip()
                self._sink = self._after.get(word, self.other.extend)
            text, mark, rest = rest.partition(self._mark)
        self._held = mark + rest
        if not mark and (start := text.rfind(_SEPARATOR)) >= 0 and self._mark.startswith(text[start:]):
            text, self._held = text[:start], text[start:]
        self._sink(text)


def ask(transport: Transport, script: str, deadline: Deadline, live: tuple[Sink, Sink] | None = None) -> Answer:
    """Run a script on the device and return its answer. `live` gets stdout and stderr after `say started`."""
    # A new mark each time, so that neither a login banner nor a program's output can pass for an answer.
    mark = f"{_SEPARATOR.decode()}hexrig-{secrets.token_hex(8)} "
    results = bytearray()
    stdout = _Stream(mark.encode(), {"results": results.extend} | ({"started": live[0]} if live else {}))
    stderr = _Stream(mark.encode(), {"started": live[1]} if live else {})
    saying = assignments(mark=mark) + """say() { printf '%s\\n' "$mark$*"; }"""
    # In braces, the shell reads all of it before it runs any, and leaves the rest of its input alone.
    transport.run(f"{{\n{saying}\n{script}\nsay end\nexit\n}}\n", deadline, stdout.take, stderr.take)
    return Answer(stdout.said, bytes(results), stderr.other.decode(errors="replace").strip())
