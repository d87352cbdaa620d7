"""Explains a refusal of given sizes, with nearby ones that work."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from hexrig.binding.choice import natural_sizes
from hexrig.binding.cuts import cutting
from hexrig.binding.queries import Regions
from hexrig.binding.sizes import Sizing
from hexrig.model.layouts import region_of, shape_of, spell
from hexrig_toolchain.errors import UsageError

_MOST_SUGGESTIONS = 2


def refusal(sizing: Sizing, reason: UsageError, from_reference: Regions) -> UsageError:
    """The error to raise where `sizing` found no sizes. `from_reference` are the outputs that a reference sized."""
    lines = [f"The reference gives '{name}' as {spell(region)}." for name, region in from_reference.items()]
    lines.append(str(reason))
    if not sizing.given:
        return UsageError("\n".join([*lines, "Give the sizes, such as input=random:256x256, or set estimates."]))
    working: list[str] = []
    for sizes in _nearby(sizing):
        text = " and ".join(f"'{name}' at {spell(region)}" for name, region in sizes.items() if region)
        if text not in working and _works(replace(sizing, given=sizes, pad=False)):
            working.append(text)
        if len(working) == _MOST_SUGGESTIONS:
            break
    if working:
        lines.append(f"It works with {', or with '.join(working)}.")
    if not sizing.pad:
        lines.append(
            "With --pad, hexrig enlarges the buffers and repeats the edges of the inputs."
            if _works(replace(sizing, pad=True), really=False)
            else "--pad does not help here."
        )
    return UsageError("\n".join(lines))


def _works(sizing: Sizing, *, really: bool = True) -> bool:
    with suppress(UsageError):
        sizes = sizing.settle()
        if really:
            sizing.queries.confirm(sizes.layouts)
        return True
    return False


def _nearby(sizing: Sizing) -> Iterator[Regions]:
    """Other sizes for the given buffers, which may or may not work."""
    queries, given = sizing.queries, sizing.given
    inputs = {name: region for name, region in given.items() if name in queries.inputs}

    def settled(kept: Regions, *, pad: bool = False) -> Regions:
        layouts = replace(sizing, given=kept, pad=pad, for_reference=False).settle().layouts
        return {name: layout.region for name, layout in layouts.items()}

    def needed() -> Regions:
        """Only what is read for the largest outputs that the pipeline accepts."""
        proposed = cutting(natural_sizes(queries, given), queries.outputs, queries.covering)
        return {name: layout.region for name, layout in proposed.items()}

    ways: list[Callable[[], Regions]] = [
        lambda: settled(given, pad=True),
        lambda: settled(inputs),
        needed,
        lambda: settled({}),
    ]
    for way in ways:
        try:
            found = way()
        except UsageError:
            continue
        if (sizes := {name: region_of(shape_of(found[name])[::-1]) for name in given}) != given:
            yield sizes
