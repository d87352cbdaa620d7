"""Settles every buffer's region and strides, from what is given, the estimates and bounds queries."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hexrig.binding.strides import fitting_strides
from hexrig.devices.runner import QueryRefusedError
from hexrig.model.layouts import Layout, Region, round_up, spell, union
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain.errors import UsageError

Query = Callable[[Mapping[str, Region]], dict[str, Layout]]

# For a pipeline that says nothing of its sizes: a small colour image.
_DEFAULT_EXTENTS = (256, 256, 3)
_MOST_DOUBLINGS = 10
_MOST_QUERIES = 8
# An output's estimate this near an input's differs by a stencil's margin, and not by a scale.
_LARGEST_MARGIN = 64
_TOO_SMALL = re.compile(r"dimension (\d+)\. Required size: (-?\d+) to (-?\d+)\. Constrained size: (-?\d+) to (-?\d+)")


@dataclass(frozen=True)
class Sizes:
    layouts: dict[str, Layout]  # as the pipeline gets them
    regions: dict[str, Region]  # where the given data lies, and the part of each output that was asked for


def settle(
    signature: Sequence[Argument],
    given: Mapping[str, Region],
    query: Query,
    *,
    movable: bool = True,
    from_origin: bool = False,
) -> Sizes:
    """`from_origin` is for a reference, which cannot see where an array starts."""
    buffers = {argument.name: argument for argument in signature if argument.kind != Kind.SCALAR}
    outputs = [name for name, argument in buffers.items() if argument.kind == Kind.OUTPUT]
    sized = {name: region for name, region in given.items() if name not in outputs}
    # The elements of a Tuple must have one size.
    fixed = {name: region for name in outputs for other, region in given.items() if _tuple_of(other) == _tuple_of(name)}
    fixed |= {name: given[name] for name in outputs if name in given}
    known = [(buffers[name], region) for name, region in (fixed | sized).items()]
    wanted = {name: fixed.get(name) or given.get(name) or _guess(argument, known) for name, argument in buffers.items()}

    wanted, asked, proposed = _within_fixed_inputs(wanted, outputs, fixed, query)
    if sized and not fixed and asked == wanted and (smaller := _shrunk(asked, proposed, outputs, sized)):
        with suppress(QueryRefusedError):
            attempt = query(smaller)
            if all(_fits(attempt[name].region, region) for name, region in sized.items()):
                asked, proposed, wanted = smaller, attempt, smaller

    computed = [proposed[name].region for name in outputs]
    regions = {
        name: _placed(region, proposed[name].region, computed) if movable else region for name, region in sized.items()
    }
    unpadded = all(_fits(proposed[name].region, region) for name, region in sized.items())
    for name in outputs:
        region = proposed[name].region
        if union(region, wanted[name]) != region:
            regions[name] = region
        elif name in fixed or region == wanted[name] or not unpadded:
            regions[name] = wanted[name]
        elif sized and len(region) < min(map(len, sized.values())):
            regions[name] = region  # a histogram, say, whose size owes nothing to the input's
        else:
            regions[name] = _with_fixed_sides(name, wanted[name], proposed, outputs, query)
    floors = {name: _estimate(buffers[name]) for name in buffers if name not in regions and not known} | regions
    if from_origin and not any(side.start for region in computed for side in region):
        unsized = [name for name in buffers if not floors.get(name)]
        floors |= {name: _from_origin(buffers[name], proposed[name].region, computed) for name in unsized}
    return Sizes(_stable(asked, proposed, floors, query), regions)


def _tuple_of(name: str) -> str:
    return name.partition(".")[0]


def _estimate(argument: Argument) -> Region | None:
    whole = len(argument.estimates) == argument.dimensions
    return tuple(argument.estimates[dimension] for dimension in range(argument.dimensions)) if whole else None


def _guess(argument: Argument, known: Sequence[tuple[Argument, Region]]) -> Region:
    """Follow the buffer of known size that is most like this one."""
    model, region = max(
        known, key=lambda pair: (pair[0].dimensions == argument.dimensions, pair[0].dimensions), default=(None, ())
    )
    sides = []
    for dimension in range(argument.dimensions):
        own = argument.estimates.get(dimension)
        theirs = model.estimates.get(dimension) if model else None
        if dimension >= len(region):
            sides.append(own or range(_DEFAULT_EXTENTS[dimension] if dimension < len(_DEFAULT_EXTENTS) else 2))
        elif own and theirs:
            actual, margin = len(region[dimension]), len(own) - len(theirs)
            near = abs(margin) <= min(_LARGEST_MARGIN, len(theirs) // 4)
            extent = actual + margin if near else len(own) * actual // len(theirs)
            sides.append(range(own.start, own.start + max(extent, 1)))
        else:
            sides.append(range(len(region[dimension])))
    return tuple(sides)


def _within_fixed_inputs(
    wanted: dict[str, Region], outputs: Sequence[str], fixed: Collection[str], query: Query
) -> tuple[dict[str, Region], dict[str, Region], dict[str, Layout]]:
    """As `_accepted`, after cutting down guesses that need more than an input of fixed size has."""
    while True:
        try:
            return wanted, *_accepted(wanted, outputs, fixed, query)
        except QueryRefusedError as error:
            if fixed or not (found := _TOO_SMALL.search(str(error))):
                raise
            dimension, *ends = map(int, found.groups())
            # Halide's message gives each upper end one too low.
            need, have = ends[1] - ends[0] + 2, ends[3] - ends[2] + 2
            smaller = wanted | {name: _cut(wanted[name], dimension, need, have) for name in outputs}
            if smaller == wanted:
                raise
            wanted = smaller


def _cut(region: Region, dimension: int, need: int, have: int) -> Region:
    def shorter(side: range) -> range:
        return side[: max(len(side) - -(-(need - have) // max(round(need / len(side)), 1)), 1)]

    return tuple(shorter(side) if index == dimension else side for index, side in enumerate(region))


def _with_fixed_sides(
    name: str, guess: Region, proposed: Mapping[str, Layout], outputs: Sequence[str], query: Query
) -> Region:
    """What a `bound` adds to a guess is part of the result, unlike what whole vectors add. Only the latter grows."""
    region = proposed[name].region
    doubled = tuple(
        side if side == part else range(side.start, side.stop + len(side))
        for side, part in zip(region, guess, strict=True)
    )
    asked = {other: layout.region for other, layout in proposed.items()}
    try:
        again = query(asked | {other: doubled for other in outputs if _tuple_of(other) == _tuple_of(name)})[name].region
    except UsageError:
        return guess
    return tuple(side if side == later else part for side, later, part in zip(region, again, guess, strict=True))


def _accepted(
    wanted: dict[str, Region], outputs: Sequence[str], fixed: Collection[str], query: Query
) -> tuple[dict[str, Region], dict[str, Layout]]:
    """A constraint such as `extent == extent / 128 * 128` rounds down, so ask for more until enough is left."""
    refusal: UsageError | None = None
    fallback = None
    doublings: Counter[int] = Counter()  # by dimension: its extent is rounded up to 2 to this power
    while max(doublings.values(), default=0) <= _MOST_DOUBLINGS:
        asked = wanted | {name: _rounded(wanted[name], doublings) for name in outputs}
        try:
            proposed = query(asked)
        except QueryRefusedError as error:
            refusal = refusal or error
            if not (named := re.search(r"smaller in dimension (\d+)", str(error))):
                break
            doublings[int(named[1])] += 1
            continue
        short = {
            (name, dimension)
            for name in outputs
            for dimension, (side, need) in enumerate(zip(proposed[name].region, wanted[name], strict=True))
            if side.start > need.start or side.stop < need.stop
        }
        if not short:
            return asked, proposed
        doublings.update({dimension for _, dimension in short})
        if insisted := [name for name, _ in short if name in fixed or not all(proposed[name].region)]:
            name = min(insisted)
            sizes = f"{spell(proposed[name].region)}, not {spell(wanted[name])}"
            refusal = refusal or UsageError(f"The pipeline constrains '{name}' to {sizes}.")
        else:
            # The size was only a guess, and the pipeline may have a fixed one.
            fallback = fallback or (asked, proposed)
    if fallback:
        return fallback
    assert refusal is not None
    raise refusal


def _rounded(region: Region, doublings: Counter[int]) -> Region:
    return tuple(
        range(side.start, side.start + round_up(len(side), 1 << doublings[dimension]))
        for dimension, side in enumerate(region)
    )


def _reach(needed: range) -> int:
    """How much data it takes. Data may start before 0, as for a centred stencil, but never after."""
    return needed.stop - min(needed.start, 0)


def _fits(needed: Region, available: Region) -> bool:
    return all(_reach(need) <= len(have) for need, have in zip(needed, available, strict=True))


def _shrunk(
    asked: dict[str, Region], proposed: Mapping[str, Layout], outputs: Sequence[str], sized: Mapping[str, Region]
) -> dict[str, Region] | None:
    """Outputs small enough that a stencil or a downsampler needs no more input than there is."""
    smaller = dict(asked)
    for output in outputs:
        sides = list(asked[output])
        for name, region in sized.items():
            pairs = zip(region, proposed[name].region, asked[output], proposed[output].region, strict=False)
            for dimension, (have, need, side, computed) in enumerate(pairs):
                # Where the output itself was rounded up, the input is short of padding and not of data.
                if _reach(need) > len(have) and len(computed) == len(side):
                    scale = max(round(len(need) / len(side)), 1)
                    extent = len(side) - -(-(_reach(need) - len(have)) // scale)
                    if 0 < extent < len(sides[dimension]):
                        sides[dimension] = range(side.start, side.start + extent)
        smaller[output] = tuple(sides)
    return smaller if smaller != asked else None


def _is_shifted(need: range, dimension: int, outputs: Sequence[Region]) -> bool:
    """As for `input[x - 1]`. Moving the data along with it would hide an index that is off by one."""
    sides = [region[dimension] for region in outputs if dimension < len(region)]
    return any(len(side) == len(need) and 0 < side.start - need.start < len(side) / 2 for side in sides)


def _placed(region: Region, needed: Region, outputs: Sequence[Region]) -> Region:
    """Data that is large enough starts where it is needed."""
    return tuple(
        range(need.start, need.start + len(have))
        if need.start < 0 and len(need) <= len(have) and not _is_shifted(need, dimension, outputs)
        else have
        for dimension, (have, need) in enumerate(zip(region, needed, strict=True))
    )


def _from_origin(argument: Argument, needed: Region, outputs: Sequence[Region]) -> Region:
    """Random data for `input[x + 1]` or `input[x, y, 2]` also has the cells that the pipeline should have read."""
    sides = []
    for dimension, need in enumerate(needed):
        origin = max(argument.estimates.get(dimension, range(1)).start, 0)
        stop = len(need) if _is_shifted(need, dimension, outputs) else max(need.stop, 1)
        sides.append(range(min(need.start, origin), stop))
    return tuple(sides)


def _stable(
    asked: Mapping[str, Region], proposed: dict[str, Layout], floors: Mapping[str, Region | None], query: Query
) -> dict[str, Layout]:
    """Padding one buffer can change what is needed of another, so ask until nothing grows."""
    grown = dict(floors)
    for _ in range(_MOST_QUERIES):
        regions = {}
        for name, layout in proposed.items():
            needed = tuple(side or range(1) for side in layout.region)
            floor = grown.get(name)
            regions[name] = grown[name] = needed if floor is None else union(floor, needed)
        if regions == asked:
            break
        asked, proposed = regions, query(regions)
    else:
        growing = ", ".join(f"'{name}'" for name in asked if union(asked[name], proposed[name].region) != asked[name])
        if growing:
            raise UsageError(f"The pipeline reads outside {growing}, however that is padded. Try a larger input.")
    return {
        name: Layout(regions[name], fitting_strides(regions[name], layout), layout.dtype)
        for name, layout in proposed.items()
    }
