"""Writes a user's file so that a reader, a crash or a full disk finds the old one or the new one, and never a part."""

import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hexrig_toolchain.errors import UsageError

# A file's time is marked in its last tenth of a second, in units that NTFS can hold too.
_TICK_NANOSECONDS, _STEP_NANOSECONDS = 100_000_000, 100
_RECOGNISED_BYTES = 1 << 20
_CHECKSUM = b"hexrig replaces this file only while its checksum is "


@dataclass(frozen=True)
class FileKind:
    """A kind of file that hexrig writes. It replaces only an earlier one of that kind, and never the user's own.

    It knows its file by a checksum in the fraction of its modification time, which any edit loses. So does a checkout
    or a plain copy, after which only its contents can tell.
    """

    name: str
    signature: bytes | None = None  # a pattern that matches the start of such a file, and of no other
    comment: bytes | None = None  # such as b"# %s". The file then ends in one with its checksum, which shows an edit.

    def check(self, path: Path | str, same_as: bytes | memoryview = b"") -> None:
        """Refuse a path whose file would be lost. Call this before long work, so that the refusal comes early."""
        path = Path(path)
        try:
            if not path.is_file() or (status := path.stat()).st_size == 0:
                return
            if status.st_mtime_ns == self._marked(status.st_mtime_ns, status.st_size):
                return
            with path.open("rb") as file:
                start = file.read(-1 if self.comment else max(_RECOGNISED_BYTES, len(same_as) + 1))
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
        if start != same_as and not self._is_known(start):
            raise UsageError(
                f"{path} would be lost: it is no {self.name} that hexrig wrote, or it has changed since. "
                "Delete it, or write somewhere else."
            )

    def _is_known(self, contents: bytes) -> bool:
        if self.comment and _CHECKSUM in contents:
            # A checkout on Windows changes the line ends.
            text = contents.replace(b"\r\n", b"\n")
            return text == self._signed(text[: text.rfind(b"\n", 0, -1) + 1])
        return bool(self.signature and re.match(self.signature, contents))

    def _signed(self, text: bytes) -> bytes:
        assert self.comment is not None
        text += b"" if text.endswith(b"\n") else b"\n"
        return text + self.comment % (_CHECKSUM + b"%08x" % zlib.crc32(text.replace(b"\r\n", b"\n"))) + b"\n"

    @contextmanager
    def writing(self, path: Path | str, same_as: bytes | memoryview = b"") -> Iterator[Path]:
        """Give the block a draft as `replacing` does, after `check`.

        A file that already holds `same_as` cannot be lost.
        """
        self.check(path, same_as)
        with replacing(path) as draft:
            yield draft
            if draft.is_file():
                if self.comment:
                    draft.write_bytes(self._signed(draft.read_bytes()))
                marked = self._marked(time.time_ns() - _TICK_NANOSECONDS, draft.stat().st_size)
                with suppress(PermissionError):
                    os.utime(draft, ns=(marked, marked))

    def write(self, path: Path | str, contents: bytes | memoryview) -> None:
        """Create the file, or replace an earlier one of this kind."""
        with self.writing(path, contents) as draft:
            draft.write_bytes(contents)

    def _marked(self, nanoseconds: int, size: int) -> int:
        tick = nanoseconds // _TICK_NANOSECONDS
        checksum = zlib.crc32(f"{self.name} {tick} {size}".encode())
        return tick * _TICK_NANOSECONDS + checksum * _STEP_NANOSECONDS % _TICK_NANOSECONDS


@contextmanager
def replacing(path: Path | str) -> Iterator[Path]:
    """Give the block a draft to write, which takes the file's place and its mode if the block ends well.

    The draft has the same suffix.
    """
    path = Path(path)
    try:
        if path.exists() and not path.is_file():
            # A rename would replace /dev/stdout or a named pipe instead of writing to it.
            yield path
            return
        final = path.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        draft = final.with_name(f".{uuid.uuid4().hex}{path.suffix}")
        try:
            # A private file's new contents must not be readable for a moment either.
            draft.touch(0o600 if final.exists() else 0o666, exist_ok=False)
            yield draft
            if final.exists():
                if final.stat().st_size:
                    with draft.open("rb") as file:
                        os.fsync(file.fileno())
                with suppress(PermissionError):
                    os.chown(draft, final.stat().st_uid, final.stat().st_gid)
                shutil.copymode(final, draft)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_atomically(path: Path | str, contents: bytes | memoryview) -> None:
    """Replace or create a file with these contents."""
    with replacing(path) as draft:
        draft.write_bytes(contents)
