"""How users spell a size, and random data of that size."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hexrig_toolchain.errors import UsageError

_RANDOM = re.compile(r"random(?::([^:]*)(?::(\d+))?)?", re.IGNORECASE)


@dataclass(frozen=True)
class RandomSpec:
    """What `random`, `random:1920x1080` or `random:1920x1080:7` asks for."""

    extents: str | None = None
    seed: int = 0


def parse_random(text: str) -> RandomSpec | None:
    """Read a request for random data. Any other text gives None."""
    match = _RANDOM.fullmatch(text.strip())
    return RandomSpec(match[1] or None, int(match[2] or 0)) if match else None


def parse_extents(given: str | int | Sequence[int], name: str = "a buffer") -> tuple[int, ...]:
    """Read extents such as `1920x1080`, in Halide's order. `name` is the buffer's, for an error."""
    words = re.split("[xX\N{MULTIPLICATION SIGN}]", given) if isinstance(given, str) else given
    try:
        extents = tuple(int(str(word)) for word in (words if hasattr(words, "__iter__") else [words]))
    except (TypeError, ValueError):
        raise UsageError(f"Cannot read '{given}' as the extents of {name}. Write them as 1920x1080.") from None
    if not all(0 < extent < 2**31 for extent in extents):
        raise UsageError(f"Each extent of {name} must be from 1 to 2147483647, unlike in '{given}'.")
    return extents
