"""Names for contents, so that a cache entry is found only while everything it came from is unchanged."""

import hashlib
import json
import os
import site
import sys
from functools import cache
from pathlib import Path


def digest(*parts: object) -> str:
    """Hash JSON values into a short name. Anything else counts by its `str`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: str | Path) -> str:
    """Hash a file's contents into a short name."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(os.__file__)]
    system = ["/usr/include", "/usr/lib", "/usr/share", f"{sys.base_prefix}/lib"]
    return tuple(os.path.join(folder, "") for folder in [*folders, *system])


def is_installed(path: str | Path) -> bool:
    """Whether a package manager, and not an editor, changes this file."""
    return str(path).startswith(_installed_folders())


def fingerprint(path: str | Path) -> str:
    """Return a text that changes whenever the file does.

    Installed files are many and large, so their size and times stand in for their contents.
    """
    try:
        if not is_installed(path):
            return file_digest(path)
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size}-{status.st_mtime_ns}"
