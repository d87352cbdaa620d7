"""Where a result came from."""

from datetime import UTC, datetime
from pathlib import Path

from hexrig_toolchain import processes


def now() -> str:
    """The present time in UTC, spelled as a result stores it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def git_commit(folder: Path) -> str | None:
    """The commit that is checked out in this folder, if any."""
    try:
        done = processes.run(["git", "rev-parse", "--verify", "-q", "HEAD"], cwd=folder, timeout=10)
    except OSError:
        return None
    return done.stdout.strip() or None
