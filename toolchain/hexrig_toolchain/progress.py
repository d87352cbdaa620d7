"""Slow work announces itself here; the command line decides how to show it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO

from hexrig_toolchain.phases import phase_in

# For what the user must hear even when all goes well. With no handler, Python prints warnings to stderr.
log = logging.getLogger("hexrig")

_TAIL_BYTES = 4096


@dataclass(eq=False)
class _Activity:
    text: str
    output: IO[bytes] | None = None  # of the process that it waits for


_activities: dict[_Activity, None] = {}
_innermost: ContextVar[_Activity | None] = ContextVar("activity", default=None)


@contextmanager
def progress(text: str) -> Iterator[None]:
    """Announce what hexrig is busy with while the block runs."""
    activity = _Activity(text)
    _activities[activity], token = None, _innermost.set(activity)
    try:
        yield
    finally:
        _innermost.reset(token)
        del _activities[activity]


def follow(output: IO[bytes]) -> None:
    """Say where a child process prints, so that the innermost activity can tell its phase."""
    if activity := _innermost.get():
        activity.output = output


def under_way() -> dict[str, str]:
    """What the open `progress` blocks of all threads have announced, each with Halide's phase if it has one."""
    phases: dict[str, str] = {}
    for activity in _activities.copy():
        phases[activity.text] = phases.get(activity.text) or _phase(activity.output)
    return phases


def _phase(output: IO[bytes] | None) -> str:
    # The process may end, and its file be closed, at any moment.
    with suppress(OSError, ValueError):
        if output:
            start = max(os.fstat(output.fileno()).st_size - _TAIL_BYTES, 0)
            return phase_in(os.pread(output.fileno(), _TAIL_BYTES, start).decode(errors="replace"))
    return ""
