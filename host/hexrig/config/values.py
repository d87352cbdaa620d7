"""Settings that are typed in one form and stored in another. Each reader raises ValueError with the fix."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from hexrig.model.power import Vote, parse_power
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.targets import HVX_VERSIONS


def local_path(text: str, folder: Path) -> str:
    """Expand `~`, and start a relative path from the device file's folder, so that it means the same anywhere."""
    return str(folder / os.path.expanduser(text))


def program(text: str, folder: Path) -> str:
    """Resolve a program's path like any other. A bare name is left for PATH."""
    return local_path(text, folder) if "/" in text else text


def _without_password(text: str, folder: Path) -> str:
    if re.search(r":[^,]*@", text.replace("ssh://", "")):
        raise ValueError("keep the password out of the file: password_env names a variable that holds it.")
    return text


def _host(text: str, folder: Path) -> str:
    _without_password(text, folder)
    if not re.fullmatch(r"([^\s@]+@)?[\w\[:][\w.:%\[\]-]*", text):
        raise ValueError(f"'{text}' is not a host name. Write it as rb5.lab or 192.168.1.20.")
    return text


def _variable(text: str, folder: Path) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text):
        # The text is not repeated, since it may be the password itself.
        raise ValueError("this is the name of an environment variable. Write it as BOARD_PASSWORD, with no $.")
    return text


def _hvx(text: str, folder: Path) -> int:
    match = re.fullmatch(r"(?:hvx_)?v?(\d\d)", text.lower())
    if not match or int(match[1]) < HVX_VERSIONS[0]:
        raise ValueError(f"'{text}' is not an HVX version from v{HVX_VERSIONS[0]} on. Write it as v66.")
    return int(match[1])


def _power(text: str, folder: Path) -> str | Vote:
    try:
        return parse_power(text)
    except UsageError as error:
        raise ValueError(str(error)) from None


def _command(text: str, folder: Path) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise ValueError("a quote in this command is not closed. Close it, or write the words as a list.") from None


def _folders(text: str, folder: Path) -> list[str]:
    return [part.strip() for part in text.split(";") if part.strip()]


READERS: dict[str | None, Callable[[str, Path], object]] = {
    "command": _command,
    "folders": _folders,
    "host": _host,
    "hvx": _hvx,
    "jump": _without_password,
    "path": local_path,
    "power": _power,
    "program": program,
    "variable": _variable,
}
