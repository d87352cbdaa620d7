"""Finds sizes and strides that work where the pipeline has refused others, and explains the refusal with them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from hexrig.binding.choice import natural_sizes
from hexrig.binding.cuts import cutting
from hexrig.binding.queries import Regions, RequirementError, with_side
from hexrig.binding.sizes import Sizes, Sizing
from hexrig.binding.strides import read_strides, row_dimension
from hexrig.model.layouts import region_of, round_up, shape_of, spell
from hexrig_toolchain.errors import UsageError

_MOST_SUGGESTIONS = 2
_USUAL_MULTIPLES = (2, 4, 8, 16, 32, 64, 128, 256, 3, 384)
_LARGEST_TRIED = 1 << 13


def refusal(sizing: Sizing, reason: UsageError, from_reference: Regions) -> UsageError | None:
    """The error to raise where `sizing` found no sizes. `from_reference` are the outputs that a reference sized.

    A requirement that no other sizes meet gives None, since it may be about the values.
    """
    lines = [f"The reference gives '{name}' as {spell(region)}." for name, region in from_reference.items()]
    lines.append(str(reason))
    if sizing.strides and (free := _working(replace(sizing, strides={}))):
        return UsageError("\n".join([*lines, *_other_strides(sizing, free)]))
    ways = []
    if sizing.origins and _working(replace(sizing, origins={})):
        ways.append(f"It works without {' and '.join(f'{name}.origin' for name in sizing.origins)}.")
    if working := list(islice(_other_sizes(sizing, reason), _MOST_SUGGESTIONS)):
        ways.append(f"It works with {', or with '.join(working)}.")
    if isinstance(reason, RequirementError) and not ways:
        return None
    if not sizing.given:
        ways.append("Give the sizes, such as input=random:256x256, or set estimates.")
    elif not sizing.pad:
        helps = _working(replace(sizing, pad=True), really=False)
        ways.append(
            "With --pad, hexrig enlarges the buffers and repeats the edges of the inputs."
            if helps
            else "--pad does not help here."
        )
    return UsageError("\n".join([*lines, *ways]))


def with_other_outputs(sizing: Sizing, reason: RequirementError) -> Sizes | None:
    """Sizes that meet a requirement, where only the outputs that were not given differ."""
    natural = natural_sizes(sizing.queries, sizing.given)
    outputs = {name: natural[name] for name in sizing.queries.outputs if name not in sizing.given}
    return next(_rounded(outputs, reason, lambda sizes: _working(replace(sizing, given=sizing.given | sizes))), None)


def _working(sizing: Sizing, *, really: bool = True) -> Sizes | None:
    with suppress(UsageError):
        sizes = sizing.settle()
        if really:
            sizing.queries.confirm(sizes.layouts)
        return sizes
    return None


def _rounded(regions: Regions, reason: UsageError, attempt: Callable[[Regions], Sizes | None]) -> Iterator[Sizes]:
    """A requirement does not say what it asks for, so try multiples, and first the numbers in its message."""
    said = [number for word in re.findall(r"\d+", str(reason).partition("Failed")[2]) if (number := int(word)) > 1]
    said = [number for number in dict.fromkeys(said) if number <= _LARGEST_TRIED][:3]
    # Beside an image, a list of values is a table or a histogram, and is left out.
    images = {name: region for name, region in regions.items() if len(region) > 1} or regions

    def changed(change: Callable[[int], int], dimensions: tuple[int, ...]) -> Regions:
        found = dict(images)
        for name, region in images.items():
            for dimension in dimensions[: len(region)] if len(region) > dimensions[0] else ():
                found[name] = with_side(found[name], dimension, change(len(region[dimension])))
        return found

    changes: list[Callable[[int], int]] = []
    for step in (*said, *_USUAL_MULTIPLES):
        changes += [partial(lambda n, m: n // m * m or n, m=step), partial(round_up, multiple=step)]
    changes += [partial(min, most) for most in (*said, 16)]
    tried = [images]
    for change in changes:
        if (both := changed(change, (0, 1))) not in tried:
            tried.append(both)
            if sizes := attempt(both):
                yield attempt(changed(change, (0,))) or attempt(changed(change, (1,))) or sizes


def _other_sizes(sizing: Sizing, reason: UsageError) -> Iterator[str]:
    """Other sizes for the given buffers, which a real call has accepted."""
    tried = [sizing.given]
    for found in _nearby(sizing, reason):
        if (sizes := {name: region_of(shape_of(found[name])[::-1]) for name in sizing.given}) not in tried:
            tried.append(sizes)
            if _working(replace(sizing, given=sizes, pad=False)):
                yield " and ".join(f"'{name}' at {spell(region)}" for name, region in sizes.items() if region)


def _nearby(sizing: Sizing, reason: UsageError) -> Iterator[Regions]:
    """Other sizes for all the buffers, which may or may not work."""
    queries, given = sizing.queries, sizing.given
    inputs = {name: region for name, region in given.items() if name in queries.inputs}

    def settled(kept: Regions, *, pad: bool = False) -> Sizes | None:
        origins = {name: at for name, at in sizing.origins.items() if name in kept or name in queries.outputs}
        return _working(replace(sizing, given=kept, origins=origins, pad=pad, for_reference=False), really=False)

    def wholes(*found: Sizes | None) -> Iterator[Regions]:
        return ({name: layout.region for name, layout in sizes.layouts.items()} for sizes in found if sizes)

    yield from wholes(settled(given, pad=True), settled(inputs))
    if isinstance(reason, RequirementError):
        for part in (inputs, {name: region for name, region in given.items() if name not in inputs}):
            for sizes in _rounded(part, reason, settled):
                yield from wholes(sizes)
    with suppress(UsageError):
        # Only what is read for the largest outputs that the pipeline accepts.
        needed = cutting(natural_sizes(queries, given), queries.outputs, queries.covering)
        yield {name: layout.region for name, layout in needed.items()}
    yield from wholes(settled({}))


def _other_strides(sizing: Sizing, free: Sizes) -> list[str]:
    """`free` has the strides that the pipeline takes when it is given none."""
    buffers, layouts = sizing.queries.buffers, free.layouts
    rows = {name: row_dimension(buffers[name], layouts[name].region) for name in sizing.strides}
    own = {name: read_strides(buffers[name], sizing.strides[name], layouts[name].region) for name in rows}
    usual = {name: layouts[name].strides[row] for name, row in rows.items()}
    wanted = {name: max(own[name].get(row, usual[name]), len(layouts[name].region[0])) for name, row in rows.items()}
    candidates = [
        {name: round_up(stride, step) for name, stride in wanted.items()} for step in (1, *_USUAL_MULTIPLES, 1024)
    ]
    nearest = next((strides for strides in candidates if _working(replace(sizing, strides=strides))), usual)
    working = [usual] if nearest == usual else [nearest, usual]
    texts = [" ".join(f"{name}.stride={stride}" for name, stride in strides.items()) for strides in working]
    return [f"It works with {', or with '.join(texts)}."]
