"""The files of a launch, named by their content."""

import hashlib
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.processes import CORES, gather

# A file this small rides inside the script, which saves a transfer.
_SMALL_BYTES = 8 << 10
_MOST_SMALL_FILES = 16
# A file is hashed in pieces, on every core. `digest` in shell/store.sh does the same.
_PIECE_MIB = 8
# From this size on, a few samples of a file show whether the device lacks it, so it can be sent while it is hashed.
_LARGE_MIB = 32
_SAMPLES, _SAMPLE_BYTES = 16, 4096


@dataclass(frozen=True)
class Upload:
    """A local file that a launch needs on the device. `looks` is its size, time and inode when it was first seen."""

    path: Path
    size: int
    looks: tuple[int, ...]
    sample: str = ""  # of a large file
    digest: str = ""  # a large file has none until it is `hashed`

    @classmethod
    def of(cls, path: Path) -> "Upload":
        """Describe a file. A small one is hashed at once, and a large one only sampled."""
        with _reading(path):
            looks = _looks(path)
            upload = cls(path, looks[0], looks)
            return replace(upload, sample=_sample(path, upload.size)) if upload._mib >= _LARGE_MIB else upload.hashed()

    def hashed(self) -> "Upload":
        """Return a copy that has the digest of the whole file."""
        starts = range(0, self._mib + 1, _PIECE_MIB)
        with _reading(self.path):
            pieces = gather([partial(_hash_piece, self.path, at) for at in starts], workers=CORES)
        digest = hashlib.sha256("".join(f"{piece}  -\n" for piece in pieces).encode()).hexdigest()
        return replace(self, digest=digest[:32])

    @property
    def key(self) -> str:
        """The file's name in the device's store. Until it is hashed, this is a name that no stored file has."""
        # Two files can share their samples, but not a path.
        name = self.digest or hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        return f"{self.sample}{name}.{self._mib}"

    @property
    def _mib(self) -> int:
        """Whole MiB keep sums within mksh's 32 bits, and bound the number of small files too."""
        return max(1, -(-self.size >> 20))

    def check_unchanged(self) -> None:
        """Refuse a file that has changed since it was hashed, since later runs would be served the wrong bytes."""
        if not self.path.exists() or _looks(self.path) != self.looks:
            raise UsageError(f"{self.path} changed while it was being sent. Run again.")

    def as_command(self) -> str:
        """Write a shell command that creates this small file on the device."""
        escaped = "".join(f"\\{byte:03o}" for byte in self.path.read_bytes())
        self.check_unchanged()
        return f'printf {shlex.quote(escaped)} > "$transit/{self.key}"'


class Uploads:
    """A launch's files by their names there. Large ones are hashed while the device is reached and they are sent."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.files = {name: Upload.of(path) for name, path in paths.items()}
        self._pool = ThreadPoolExecutor(1)
        unhashed = dict.fromkeys(upload for upload in self.files.values() if not upload.digest)
        self._hashing = {upload: self._pool.submit(copy_context().run, upload.hashed) for upload in unhashed}

    def supply(self, missing: str, large: str, push: Callable[[Upload], None]) -> list[str]:
        """Pushes the files with the `missing` keys. Returns the commands with which the next script completes them.

        An unhashed file that resembles one of the device's `large` files is only hashed, for the next script to seek.
        """
        by_key = {upload.key: upload for upload in self.files.values()}
        wanted = [upload for key in missing.split() if (upload := by_key[key]).digest or upload.sample not in large]
        small = [upload for upload in wanted if upload.size <= _SMALL_BYTES][:_MOST_SMALL_FILES]
        pushed = [upload for upload in wanted if upload not in small]
        for upload in pushed:
            push(upload)
        hashed = {upload: future.result() for upload, future in self._hashing.items()}
        self.files = {name: hashed.get(upload, upload) for name, upload in self.files.items()}
        for upload in pushed:
            upload.check_unchanged()
        # A script may be sent again after a lost connection, and then finds the file renamed.
        renames = [
            f'{{ [ ! -f "$transit/{old.key}" ] || mv -f "$transit/{old.key}" "$transit/{hashed[old].key}"; }}'
            for old in pushed
            if old in hashed
        ]
        return [*renames, *(upload.as_command() for upload in small)]

    def close(self) -> None:
        """Drop the hashing that has not begun, and wait for the rest."""
        self._pool.shutdown(cancel_futures=True)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _sample(path: Path, size: int) -> str:
    with path.open("rb") as file:
        blocks = [os.pread(file.fileno(), _SAMPLE_BYTES, size * index // _SAMPLES) for index in range(_SAMPLES)]
    return hashlib.sha256(b"".join(blocks)).hexdigest()[:8] + "-"


def _hash_piece(path: Path, first_mib: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        file.seek(first_mib << 20)
        for _ in range(_PIECE_MIB):
            digest.update(file.read(1 << 20))
    return digest.hexdigest()


def _looks(path: Path) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ino
