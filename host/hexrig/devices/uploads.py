"""The files of a launch, named by their content."""

import hashlib
import os
import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.processes import CORES, gather

# A file this small rides inside the script, which saves a transfer.
SMALL_BYTES = 8 << 10
# A file is hashed in pieces, on every core. `digest` in shell/store.sh does the same.
_PIECE_MIB = 8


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
            mib = max(1, -(-looks[0] >> 20))
            pieces = gather([partial(_hash_piece, path, at) for at in range(0, mib + 1, _PIECE_MIB)], workers=CORES)
            digest = hashlib.sha256("".join(f"{piece}  -\n" for piece in pieces).encode()).hexdigest()
            return cls(path, f"{digest[:32]}.{mib}", looks[0], looks)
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
