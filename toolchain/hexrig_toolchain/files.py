"""Writes a user's file so that a reader, a crash or a full disk finds the old one or the new one, and never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hexrig_toolchain.errors import UsageError


@contextmanager
def replacing(path: Path | str) -> Iterator[Path]:
    """Gives a draft to write, with the same suffix. If the block ends well, it takes the file's place and its mode."""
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
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            if final.exists():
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
