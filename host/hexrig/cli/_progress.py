"""Shows on stderr what hexrig is busy with."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from hexrig_toolchain.progress import under_way

if TYPE_CHECKING:
    from rich.text import Text

# A quick command is over before this, and so never pays for importing rich.
_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_FIRST_LINES, _LATER_SECONDS = (1.5, 10, 30), 60


class Activities:
    """What hexrig is busy with, and for how long each piece of work has been seen."""

    def __init__(self) -> None:
        self._since: dict[str, float] = {}

    def look(self) -> list[tuple[str, str, float]]:
        """Each activity, the same with its phase and its time so far, and those seconds."""
        now, phases = time.monotonic(), under_way()
        self._since = {activity: self._since.get(activity, now) for activity in phases}
        seconds = {activity: now - since for activity, since in self._since.items()}
        return [(each, _spell(each, phase, seconds[each]), seconds[each]) for each, phase in phases.items()]

    def __rich__(self) -> "Text":
        from rich.text import Text

        return Text("; ".join(text for _, text, _ in self.look()), no_wrap=True, overflow="ellipsis")


@contextmanager
def showing_progress() -> Iterator[None]:
    """While the block runs, show on stderr what hexrig is busy with."""
    with _in_a_thread(_spin if sys.stderr.isatty() else partial(_list_activities, 0)):
        yield


@contextmanager
def logging_long_work() -> Iterator[None]:
    """As `showing_progress`, for a command with a display of its own: only in a log, and only of long work."""
    with nullcontext() if sys.stderr.isatty() else _in_a_thread(partial(_list_activities, 2)):
        yield


@contextmanager
def _in_a_thread(show: Callable[[threading.Event], None]) -> Iterator[None]:
    finished = threading.Event()
    thread = threading.Thread(target=show, args=(finished,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _spell(activity: str, phase: str, seconds: float) -> str:
    return f"{activity} ({', '.join(filter(None, [phase, f'{seconds:.0f} s so far']))})"


def _spin(finished: threading.Event) -> None:
    started, activities = time.monotonic(), Activities()
    if finished.wait(_QUIET_SECONDS):
        return
    from rich.console import Console

    with Console(stderr=True).status("") as status:
        while not finished.wait(_REFRESH_SECONDS):
            text = activities.__rich__()
            status.update(text or _spell("Working", "", time.monotonic() - started))


def _list_activities(skipped: int, finished: threading.Event) -> None:
    """A log gets a line for each piece of work that lasts, and then more at longer and longer intervals."""
    activities, lines = Activities(), dict[str, int]()
    while not finished.wait(_REFRESH_SECONDS):
        for activity, detailed, seconds in activities.look():
            if seconds >= _due(count := lines.get(activity, skipped)):
                print(f"{detailed if count else activity}...", file=sys.stderr, flush=True)
                lines[activity] = count + 1


def _due(lines: int) -> float:
    """When an activity that has had this many lines gets the next."""
    return _FIRST_LINES[lines] if lines < len(_FIRST_LINES) else _LATER_SECONDS * (lines + 1 - len(_FIRST_LINES))
