"""Shows on stderr what hexrig is busy with."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from hexrig_toolchain.progress import under_way

# A quick command is over before this, and so never pays for importing rich.
_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_FIRST_LINES, _LATER_SECONDS = (1.5, 10, 30), 60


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


def _looks(finished: threading.Event, every: float) -> Iterator[dict[str, tuple[str, float]]]:
    """Yield, now and then, each activity with its phase and the seconds for which it has been seen."""
    since: dict[str, float] = {}
    while not finished.wait(every):
        now, phases = time.monotonic(), under_way()
        since = {activity: since.get(activity, now) for activity in phases}
        yield {activity: (phase, now - since[activity]) for activity, phase in phases.items()}


def _spell(activity: str, phase: str, seconds: float) -> str:
    return f"{activity} ({', '.join(filter(None, [phase, f'{seconds:.0f} s so far']))})"


def _spin(finished: threading.Event) -> None:
    started, looks = time.monotonic(), _looks(finished, _REFRESH_SECONDS)
    if not any(time.monotonic() - started >= _QUIET_SECONDS for _ in looks):
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        for look in looks:
            activities = "; ".join(_spell(activity, *state) for activity, state in look.items())
            status.update(Text(activities or _spell("Working", "", time.monotonic() - started)))


def _list_activities(finished: threading.Event) -> None:
    """A log gets a line for each piece of work that lasts, and then more at longer and longer intervals."""
    lines: Counter[str] = Counter()
    for look in _looks(finished, _REFRESH_SECONDS):
        for activity, (phase, seconds) in look.items():
            if seconds >= _due(lines[activity]):
                print(
                    f"{_spell(activity, phase, seconds) if lines[activity] else activity}...",
                    file=sys.stderr,
                    flush=True,
                )
                lines[activity] += 1


def _due(lines: int) -> float:
    """When an activity that has had this many lines gets the next."""
    return _FIRST_LINES[lines] if lines < len(_FIRST_LINES) else _LATER_SECONDS * (lines + 1 - len(_FIRST_LINES))
