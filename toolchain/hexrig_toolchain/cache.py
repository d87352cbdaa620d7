"""A store of folders by content key, shared between processes and bounded in size."""

import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache as memoize
from pathlib import Path

from platformdirs import user_cache_path

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.fingerprints import digest, file_digest
from hexrig_toolchain.processes import check_cancelled

LIMIT_BYTES = 5 << 30
# A run holds no lock on the entries it uses, so one that was used this recently is never removed.
IN_USE_SECONDS = 3600
_PRUNE_EVERY_SECONDS = 300
_CONTENTS = ".contents"


def root() -> Path:
    """The folder of this user's cache."""
    return user_cache_path("hexrig")


def writable_root() -> Path:
    """Where new entries go. Beside a cache that can only be read, that is a temporary folder."""
    return Path(_scratch().name) if (root() / "entries").is_dir() and not os.access(root(), os.W_OK) else root()


@memoize
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="hexrig-cache-")


def cached(kind: str, key: object, make: Callable[[Path], object]) -> Path:
    """The folder for `key`, any JSON value. `make` fills it the first time, and again if it has been damaged.

    It appears whole or not at all.
    """
    name = f"{kind}-{digest(key)}"
    if _is_sound(entry := root() / "entries" / name):
        return entry
    entry = _folder("entries") / name
    with _locked(name):
        if not _is_sound(entry):
            with _staging() as folder:
                make(folder)
                files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
                contents = {name: [_stamp(path), file_digest(path)] for name, path in files.items()}
                (folder / _CONTENTS).write_text(json.dumps(contents))
                _remove(entry)
                folder.rename(entry)
    prune()
    return entry


def state_folder(kind: str, key: object) -> Path:
    """A folder whose files change, such as locks. It is pruned like any entry."""
    folder = _folder("entries") / f"{kind}-{digest(key)}"
    folder.mkdir(exist_ok=True)
    os.utime(folder)
    return folder


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_ctime_ns, status.st_mode]


def _is_sound(entry: Path) -> bool:
    """Whether it holds the files that it was made with. A sound entry is marked as used."""
    try:
        for name, (stamp, contents) in json.loads((entry / _CONTENTS).read_bytes()).items():
            now = _stamp(entry / name)
            cannot_run = stamp[2] & ~now[2] & stat.S_IXUSR
            # A cache that was copied, as CI does, has new times and the same contents.
            if now != stamp and (cannot_run or file_digest(entry / name) != contents):
                return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    with suppress(OSError):
        os.utime(entry)
    return True


def _folder(name: str) -> Path:
    folder = writable_root()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write the cache: {error}. Set XDG_CACHE_HOME to a writable folder.") from None
    return folder / name


@contextmanager
def _locked(name: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(_folder("locks") / name)
    while not lock.is_locked:
        check_cancelled()
        with suppress(Timeout):
            lock.acquire(timeout=0.2, poll_interval=0.02)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _staging() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=_folder("staging")))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def prune(limit: int = LIMIT_BYTES, *, force: bool = False) -> None:
    """Remove the least recently used entries above the limit, and what killed processes left behind."""
    now = time.time()
    stamp = writable_root() / "pruned"
    with suppress(OSError):
        if not force and now - stamp.stat().st_mtime < _PRUNE_EVERY_SECONDS:
            return
    stamp.touch()
    for used, _, path in [*_survey("staging"), *_survey("locks")]:
        if now - used > 24 * IN_USE_SECONDS:
            _remove(path)
    entries = sorted(_survey("entries"))
    total = sum(size for _, size, _ in entries)
    for used, size, path in entries:
        if total <= limit or now - used < IN_USE_SECONDS:
            break
        _remove(path)
        total -= size


def _survey(name: str) -> Iterator[tuple[float, int, Path]]:
    for path in _folder(name).iterdir():
        with suppress(OSError):
            yield path.stat().st_mtime, sum(part.lstat().st_blocks * 512 for part in [path, *path.rglob("*")]), path


def _remove(path: Path) -> None:
    # Moved aside first, so that no reader meets half an entry.
    with suppress(OSError), _staging() as bin_folder:
        path.rename(bin_folder / "removed")
