"""Every failure that a user can meet, each with its exit status."""

import difflib
from collections.abc import Iterable


class HexrigError(Exception):
    """A failure whose message names the cause and needs no traceback."""

    exit_status = 4


class WrongOutputError(HexrigError):
    """A check failed where there is no result to say so, as before an export."""

    exit_status = 1


class UsageError(HexrigError):
    """Bad usage, configuration or input."""

    exit_status = 2


class BuildError(HexrigError):
    """A generator, compiler or linker failed."""

    exit_status = 3


class DeviceError(HexrigError):
    """The device or the run failed, and a retry will not help."""


class TransientError(DeviceError):
    """The connection failed in a way that a retry can mend."""


class UnsupportedError(UsageError):
    """The device cannot run this target."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Write the sentence that follows a complaint about an unknown name, to say what may have been meant."""
    names = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."


def listed(names: Iterable[str]) -> str:
    """Names for a sentence, each of them once: 'a', 'b' and 'c'."""
    *others, last = [f"'{name}'" for name in dict.fromkeys(names)] or [""]
    return f"{', '.join(others)} and {last}" if others else last
