"""The finished jobs of a batch, written one by one so that it can resume."""

from contextlib import suppress

import msgspec

from hexrig.batches.job import Outcome
from hexrig.formats.history import encode_json
from hexrig_toolchain import cache, tools


class Entry(msgspec.Struct):
    """One finished job in the journal."""

    key: str
    arguments: dict[str, str]
    outcome: Outcome


class Journal:
    """The file in which a batch notes each finished job, so that the same command can resume."""

    def __init__(self, name: object) -> None:
        self._path = cache.state_folder("journal", (name, tools.versions())) / "entries.jsonl"
        self.entries = self._read()

    def _read(self) -> dict[str, Entry]:
        entries = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            # A process that is killed may leave half a line.
            with suppress(msgspec.DecodeError):
                entry = msgspec.json.decode(line, type=Entry, strict=False)
                entry.outcome.resumed = True
                entries[entry.key] = entry
        return entries

    def add(self, entry: Entry) -> None:
        """Append a finished job to the file at once."""
        # The cache may have pruned the folder during a long batch.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            file.write(b"\n" + encode_json(entry))

    def clear(self) -> None:
        """Delete the file and forget every job, so that the batch starts again."""
        self._path.unlink(missing_ok=True)
        self.entries = {}
