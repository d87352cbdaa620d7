"""Shows on stderr what hexrig is busy with."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hexrig_toolchain.progress import under_way

# A quick command is over before this, and so never pays for importing rich.
_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


@contextmanager
def showing_progress() -> Iterator[None]:
    """While the block runs, show on stderr what hexrig is busy with."""
    finished = threading.Event()
    thread = threading.Thread(target=_spin if sys.stderr.isatty() else _list_activities, args=(finished,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _spin(finished: threading.Event) -> None:
    started = time.monotonic()
    if finished.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        while True:
            activities = "; ".join(dict.fromkeys(under_way())) or "Working"
            status.update(Text(f"{activities} ({time.monotonic() - started:.0f} s)"))
            if finished.wait(_REFRESH_SECONDS):
                return


def _list_activities(finished: threading.Event) -> None:
    """A log gets one line for each piece of work that is still under way at two looks in a row."""
    shown, before = set[str](), set[str]()
    while not finished.wait(_QUIET_SECONDS):
        now = set(under_way())
        for activity in sorted((now & before) - shown):
            print(f"{activity}...", file=sys.stderr, flush=True)
        shown, before = shown | (now & before), now
