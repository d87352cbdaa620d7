"""The finished jobs of a batch, written one by one so that it can resume."""

from contextlib import suppress
from functools import cache as memoize

import msgspec

from hexrig.batches.job import Outcome
from hexrig.batches.sources import stamp
from hexrig.formats.history import encode_json
from hexrig_toolchain import cache, tools
from hexrig_toolchain.fingerprints import digest
from hexrig_toolchain.generators import halide_key


class Entry(msgspec.Struct):
    key: str
    arguments: dict[str, str]
    outcome: Outcome
    environment: str = ""  # names the values of the variables that its sources read


def _environment(files: tuple[str, ...]) -> str:
    return digest(cache.environment_named_in(files))


class Journal:
    def __init__(self, name: object) -> None:
        self._path = (
            cache.cached("journal", (name, tools.versions(), halide_key(None)), lambda folder: None) / "entries.jsonl"
        )
        self.entries = self._read()

    def _read(self) -> dict[str, Entry]:
        """The entries whose files and environment are as they were."""
        entries, current, environment = {}, memoize(stamp), memoize(_environment)
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            # A process that is killed may leave half a line.
            with suppress(msgspec.DecodeError):
                entry = msgspec.json.decode(line, type=Entry, strict=False)
                files = entry.outcome.files
                unchanged = all(current(path) == seen for path, seen in files.items())
                if unchanged and entry.environment == environment(tuple(files)):
                    entry.outcome.resumed = True
                    entries[entry.key] = entry
        return entries

    def add(self, entry: Entry) -> None:
        entry.environment = _environment(tuple(entry.outcome.files))
        # The cache may have pruned the folder during a long batch.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            file.write(b"\n" + encode_json(entry))

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
        self.entries = {}
