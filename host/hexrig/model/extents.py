"""How users spell sizes, strides and origins, and random data."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hexrig_toolchain.errors import UsageError

_RANDOM = re.compile(r"random(?::([^:]*))?(?::(\d+))?", re.IGNORECASE)
_RANGE = re.compile(r":([^:]*?)\.\.([^:]*)")
_LARGEST = 2**31 - 1


@dataclass(frozen=True)
class RandomSpec:
    """What `random`, `random:1920x1080`, `random:1920x1080:7` or `random:1920x1080:0..1023` asks for."""

    extents: str | None = None
    seed: int = 0
    limits: tuple[float, float] | None = None  # the least and the greatest value

    def __str__(self) -> str:
        limits = self.limits and f"{self.limits[0]}..{self.limits[1]}"
        return ":".join(map(str, filter(None, ["random", self.extents, self.seed, limits])))


def parse_random(text: str) -> RandomSpec | None:
    """Read a request for random data. Any other text gives None."""
    if not (match := _RANDOM.fullmatch(_RANGE.sub("", text.strip(), count=1))):
        return None
    ends = _RANGE.search(text)
    return RandomSpec(match[1] or None, int(match[2] or 0), _limits(text, ends.groups()) if ends else None)


def _limits(text: str, ends: Iterable[str]) -> tuple[float, float]:
    try:
        low, high = (int(end) if end.lstrip("-").isdigit() else float(end) for end in ends)
    except ValueError:
        raise UsageError(f"Cannot read the range in '{text}'. Write it as 0..1023 or -0.5..0.5.") from None
    if not low <= high:
        raise UsageError(f"The range in '{text}' must have its least value first.")
    return low, high


def parse_numbers(given: str | int | Sequence[int], what: str, example: str, least: int = 1) -> tuple[int, ...]:
    """Read whole numbers that an `x` divides. `what` and `example` are for an error."""
    words = re.split("[xX\N{MULTIPLICATION SIGN}]", given) if isinstance(given, str) else given
    try:
        numbers = tuple(int(str(word)) for word in (words if hasattr(words, "__iter__") else [words]))
    except (TypeError, ValueError):
        raise UsageError(f"Cannot read '{given}' as {what}. Write it as {example}.") from None
    if not all(least <= number <= _LARGEST for number in numbers):
        raise UsageError(f"Each number in {what} must be from {least} to {_LARGEST}, unlike in '{given}'.")
    return numbers


def parse_extents(given: str | int | Sequence[int], name: str = "a buffer") -> tuple[int, ...]:
    """Read extents such as `1920x1080`, in Halide's order. `name` is the buffer's, for an error."""
    return parse_numbers(given, f"the extents of {name}", "1920x1080")


def spell_numbers(numbers: Iterable[int]) -> str:
    """The text that `parse_numbers` reads, such as `16x-8`."""
    return "x".join(map(str, numbers))
