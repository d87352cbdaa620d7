"""Choosing Funcs by name."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from hexrig_toolchain.errors import UsageError, suggest


def matching(pattern: str, names: Collection[str]) -> set[str]:
    """Find the names that a pattern selects, as an exact name or else as a shell pattern.

    The `$2` that Halide adds to make a name unique may be left out.
    """
    if pattern in names:
        return {pattern}
    return {name for name in names if fnmatchcase(name, pattern) or fnmatchcase(re.sub(r"\$\d+$", "", name), pattern)}


def choose(patterns: Iterable[str], names: Collection[str], where: str) -> set[str]:
    """Return the names that match any pattern, or all for no patterns. A pattern that matches none is refused."""
    chosen: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := matching(pattern, names)):
            raise UsageError(f"{where} has no Func '{pattern}'. {suggest(pattern, map(printable, names))}")
        chosen |= found
    return chosen or set(names)


def printable(name: str) -> str:
    """Make a name safe to print. It comes from a file, and must not drive the terminal."""
    return name if name.isprintable() else repr(name)[1:-1]
