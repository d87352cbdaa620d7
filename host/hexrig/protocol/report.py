"""What the runner writes back: lines of a key and either text or hexadecimal numbers."""

from collections import defaultdict


class Report:
    """The lines that the runner wrote about a job, looked up by their key."""

    def __init__(self, contents: bytes) -> None:
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        for line in contents.decode(errors="replace").split("\n"):
            key, _, value = line.partition(" ")
            self._lines[key].append(value)

    @property
    def is_whole(self) -> bool:
        """Whether the runner got as far as its last line."""
        return "end" in self._lines

    def texts(self, key: str) -> list[str]:
        """The text of each line with this key."""
        return [line.replace("\r", "\n").rstrip("\n") for line in self._lines.get(key, ())]

    def rows(self, key: str) -> list[list[int]]:
        """The numbers of each line with this key."""
        return [[_signed(int(word, 16)) for word in line.split()] for line in self._lines.get(key, ())]

    def numbers(self, key: str) -> list[int]:
        """The first number of each line with this key."""
        return [row[0] for row in self.rows(key)]

    def last(self, key: str) -> int | None:
        """The first number of the last line with this key, or None if there is no such line."""
        numbers = self.numbers(key)
        return numbers[-1] if numbers else None


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value
