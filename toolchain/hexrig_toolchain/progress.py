"""Long steps announce themselves here; the command line decides how to show them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

# For what the user must hear even when all goes well. With no handler, Python prints warnings to stderr.
log = logging.getLogger("hexrig")

_steps: dict[object, str] = {}


@contextmanager
def progress(text: str) -> Iterator[None]:
    """Name a step while it runs."""
    token = object()
    _steps[token] = text
    try:
        yield
    finally:
        del _steps[token]


def current_steps() -> list[str]:
    return list(_steps.copy().values())
