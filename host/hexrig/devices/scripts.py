"""The shell scripts that a remote device runs, and their answers. An answer counts only if its last line arrived."""

import re
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hexrig.transports.base import Deadline, Transport

_SHELL_FOLDER = Path(__file__).parent / "shell"


@dataclass(frozen=True)
class Answer:
    said: Mapping[str, str]  # by the first word of each `say`
    results: bytes  # what followed `say results`
    stderr: str

    @property
    def complete(self) -> bool:
        return "end" in self.said


@cache
def shell_files(*names: str) -> str:
    text = "".join((_SHELL_FOLDER / f"{name}.sh").read_text() for name in names)
    return re.sub(r"^\s*(#.*\n)*", "", text, flags=re.MULTILINE)


def assignments(**values: object) -> str:
    return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())


def function(name: str, steps: list[str]) -> str:
    """A shell function that stops at the first step that fails."""
    return f"{name}() {{\n" + "".join(f"{step} || return\n" for step in steps) + ":\n}\n"


def ask(transport: Transport, script: str, deadline: Deadline) -> Answer:
    # A new mark each time, so that neither a login banner nor a program's output can pass for an answer.
    mark = f"hexrig-{secrets.token_hex(8)}"
    # In braces, the shell reads all of it before it runs any, and leaves the rest of its input alone.
    reply = transport.run(
        f"""{{\nsay() {{ printf '\\n{mark} %s\\n' "$*"; }}\n{script}\nsay end\nexit\n}}\n""", deadline
    )
    said, results = {}, b""
    for part in reply.stdout.split(f"\n{mark} ".encode())[1:]:
        line, whole, rest = part.partition(b"\n")
        word, _, value = line.decode(errors="replace").partition(" ")
        if whole:
            said[word] = value.strip()
        if word == "results":
            results = rest
    return Answer(said, results, reply.stderr.strip())
