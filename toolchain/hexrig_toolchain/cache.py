"""A store of folders by content key, shared between processes and bounded in size."""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.fingerprints import digest, fingerprint, is_installed
from hexrig_toolchain.processes import check_cancelled

LIMIT_BYTES = 5 << 30
# A run holds no lock on the entries it uses, so one that was used this recently is never removed.
IN_USE_SECONDS = 3600
_PRUNE_EVERY_SECONDS = 300
_SOURCE_SUFFIXES = (".py", ".cpp", ".cc", ".cxx", ".h", ".hpp")
_READS_ENVIRONMENT = re.compile(r"\benviron\b|getenv|get_env_variable")
_QUOTED_NAME = re.compile(r"""(?<=["'])[A-Za-z]\w*(?=["'])""")


def root() -> Path:
    return user_cache_path("hexrig")


def cached(kind: str, key: object, make: Callable[[Path], object]) -> Path:
    """The folder for `key`, any JSON value. The first time, `make` fills it; it appears whole or not at all."""
    entry = root() / "entries" / f"{kind}-{digest(key)}"
    if not _touch(entry):
        with _locked(entry.name):
            if not _touch(entry):
                with _staging() as folder:
                    make(folder)
                    _publish(folder, entry)
        prune()
    return entry


def cached_with_dependencies(kind: str, key: object, make: Callable[[Path], Iterable[str]]) -> Path:
    """As `cached`, where only `make` can tell which files the entry depends on. It returns their paths."""
    index = root() / "entries" / f"{kind}-{digest(key)}.json"

    def entry_for(paths: list[str]) -> Path:
        contents = [fingerprint(path) for path in paths]
        return index.with_name(f"{kind}-{digest(key, paths, contents, *environment_named_in(paths))}")

    def look_up() -> Path | None:
        with suppress(OSError, ValueError):
            entry = entry_for(json.loads(index.read_text()))
            if _touch(index) and _touch(entry):
                return entry
        return None

    if found := look_up():
        return found
    with _locked(index.name):
        if found := look_up():
            return found
        with _staging() as folder:
            started = time.time()
            paths = sorted(set(make(folder)))
            entry = entry_for(paths)
            if any(_changed_since(path, started) for path in paths):
                # Nobody can say which version was read, so no later run may find this entry.
                entry = index.with_name(f"{kind}-{digest(folder)}")
            (folder / "dependencies.json").write_text(json.dumps(paths))
            _publish(folder, entry)
        index.write_text(json.dumps(paths))
    prune()
    return entry


def environment_named_in(paths: Iterable[str]) -> list[tuple[str, str]]:
    """The variables that the user's sources may read. No hook sees a C++ generator do so, hence the text."""
    names: set[str] = set()
    for path in paths:
        if path.endswith(_SOURCE_SUFFIXES) and not is_installed(path):
            with suppress(OSError):
                text = Path(path).read_text(errors="replace")
                names.update(_QUOTED_NAME.findall(text) if _READS_ENVIRONMENT.search(text) else ())
    return sorted((name, os.environ[name]) for name in names if name in os.environ)


def _changed_since(path: str, moment: float) -> bool:
    try:
        return moment <= os.stat(path).st_ctime <= time.time()
    except OSError:
        return False


def _touch(path: Path) -> bool:
    try:
        os.utime(path)
    except OSError:
        return False
    return True


def _folder(name: str) -> Path:
    try:
        root().mkdir(mode=0o700, parents=True, exist_ok=True)
        (root() / name).mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write the cache: {error}. Set XDG_CACHE_HOME to a writable folder.") from None
    return root() / name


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


def _publish(folder: Path, entry: Path) -> None:
    _folder("entries")
    if not _touch(entry):
        folder.rename(entry)


def prune(limit: int = LIMIT_BYTES, *, force: bool = False) -> None:
    """Remove the least recently used entries above the limit, and what killed processes left behind."""
    now = time.time()
    stamp = root() / "pruned"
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
