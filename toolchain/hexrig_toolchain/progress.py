"""Slow work announces itself here; the command line decides how to show it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

# For what the user must hear even when all goes well. With no handler, Python prints warnings to stderr.
log = logging.getLogger("hexrig")

_activities: dict[object, str] = {}


@contextmanager
def progress(text: str) -> Iterator[None]:
    """Announce what hexrig is busy with while the block runs."""
    token = object()
    _activities[token] = text
    try:
        yield
    finally:
        del _activities[token]


def under_way() -> list[str]:
    """List what the open `progress` blocks of all threads have announced."""
    return list(_activities.copy().values())
