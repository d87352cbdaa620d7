"""The files of a launch, named by their content."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.fingerprints import file_digest

# A file this small rides inside the script, which saves a transfer.
SMALL_BYTES = 8 << 10


@dataclass(frozen=True)
class Upload:
    path: Path
    key: str  # DIGEST.MIB: whole MiB keep sums within mksh's 32 bits, and bound the number of small files too
    size: int
    looks: tuple[int, ...]

    @classmethod
    def of(cls, path: Path) -> "Upload":
        try:
            looks = _looks(path)
            return cls(path, f"{file_digest(path)}.{max(1, -(-looks[0] >> 20))}", looks[0], looks)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None

    def check_unchanged(self) -> None:
        """Other bytes stored under this key would be served to later runs."""
        if not self.path.exists() or _looks(self.path) != self.looks:
            raise UsageError(f"{self.path} changed while it was being sent. Run again.")

    def as_command(self) -> str:
        escaped = "".join(f"\\{byte:03o}" for byte in self.path.read_bytes())
        self.check_unchanged()
        return f'printf {shlex.quote(escaped)} > "$transit/{self.key}"'


def _looks(path: Path) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ino
