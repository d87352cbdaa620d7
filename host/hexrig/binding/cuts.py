"""Mends the outputs that a pipeline refuses, by the numbers in its message."""

import re
from collections.abc import Callable, Collection
from typing import TypeVar

from hexrig.binding.queries import REFUSALS, Regions, with_side
from hexrig.model.layouts import Region

T = TypeVar("T")

_MOST_CUTS = 16
# Halide's ways of saying that cells from `first` to `last` are needed, and those from `low` to `high` exist.
_OVERRUNS = (
    r"dimension (?P<dimension>\d+)\. Required size: (?P<first>-?\d+) to (?P<last>-?\d+)\. "
    r"Constrained size: (?P<low>-?\d+) to (?P<high>-?\d+)",
    r"accessed at (?P<last>-?\d+), which is beyond the max \((?P<high>-?\d+)\) in dimension (?P<dimension>\d+)",
    r"\(from (?P<low>-?\d+) to (?P<high>-?\d+)\) do not cover required region "
    r"\(from (?P<first>-?\d+) to (?P<last>-?\d+)",
)


def cutting(
    regions: Regions, open_outputs: Collection[str], attempt: Callable[[Regions], T], *, movable: Collection[str] = ()
) -> T:
    """What `attempt` returns, once the open outputs are cut down to what inputs or Funcs of a fixed size can give.

    Outputs that are `movable` may start later instead, with the same extents.
    """

    def outcome(asked: Regions) -> T | Exception:
        try:
            return attempt(asked)
        except REFUSALS as error:
            return error

    first = latest = outcome(regions)
    for _ in range(_MOST_CUTS):
        if not isinstance(latest, Exception):
            return latest
        # The message does not say which side of the output is to blame. It is one whose cut changes the message.
        for smaller in _cuts(regions, open_outputs, movable, str(latest)):
            if smaller != regions and _said(again := outcome(smaller)) != _said(latest):
                regions, latest = smaller, again
                break
        else:
            break
    assert isinstance(first, Exception)
    raise first


def _said(outcome: object) -> str | None:
    return str(outcome).rpartition("\n")[2] if isinstance(outcome, Exception) else None


def _cuts(regions: Regions, open_outputs: Collection[str], movable: Collection[str], refusal: str) -> list[Regions]:
    """The open outputs, cut in each dimension in turn by as much as the refusal says is missing, and then by half."""
    found = next(filter(None, (re.search(pattern, refusal) for pattern in _OVERRUNS)), None)
    if not found:
        return []
    said = {"dimension": 0, "first": 0, "low": 0} | {name: int(text) for name, text in found.groupdict().items()}
    needed = said["last"] - said["first"] + 1

    def cut(name: str, dimension: int, halve: bool) -> Region:
        region, side = regions[name], regions[name][dimension]
        scale = max(round(needed / len(side)), 1)
        # A stencil over an input that must start at 0 has no output at 0. A mere shift is left to fail.
        if name in movable and said["low"] > said["first"] and needed >= scale * len(side):
            later = -((said["first"] - said["low"]) // scale)
            return (*region[:dimension], range(side.start + later, side.stop + later), *region[dimension + 1 :])
        missing = len(side) // 2 if halve else -((said["high"] - said["last"]) // scale)
        return with_side(region, dimension, len(side) - max(missing, 0)) if name in open_outputs else region

    names = {*open_outputs, *movable}
    rank = max((len(regions[name]) for name in names), default=0)
    return [
        regions | {name: cut(name, dimension, halve) for name in names if dimension < len(regions[name])}
        for halve in (False, True)
        for dimension in sorted(range(rank), key=lambda dimension: dimension != said["dimension"])
    ]
