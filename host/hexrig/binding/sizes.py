"""Settles the region and the strides of every buffer, so that the pipeline takes them.

Sizes are found in three steps. `natural_sizes` suggests the outputs that were not given. Those are then shortened
until the given inputs are enough for the schedule. Last, every buffer grows until a bounds query asks for no more;
if a given one had to grow, the call is refused unless padding is allowed.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from hexrig.binding.choice import natural_sizes
from hexrig.binding.cuts import cutting
from hexrig.binding.dependence import links
from hexrig.binding.origins import placed
from hexrig.binding.queries import REFUSALS, Layouts, Queries, Regions, RejectedError, reach, with_side
from hexrig.binding.strides import fitting_strides, with_given_strides
from hexrig.devices.runner import QueryRefusedError
from hexrig.model.layouts import Layout, Origin, Region, contains, origin_of, shape_of, spell, spell_start, union

_MOST_QUERIES = 8
_READ_BEYOND = re.compile(r"Input buffer (\S+) is accessed at (\d+), which is beyond the max .* in dimension (\d+)")


@dataclass(frozen=True)
class Sizes:
    """The layouts that the pipeline gets, and in `regions` the part of each that is not padding."""

    layouts: Layouts
    regions: Regions

    @property
    def padded(self) -> list[str]:
        """The buffers that are larger than their data."""
        return [name for name, region in self.regions.items() if region != self.layouts[name].region]


@dataclass(frozen=True)
class Sizing:
    """The search for one call's sizes."""

    queries: Queries
    given: Regions
    pad: bool = False
    for_reference: bool = False  # a reference cannot see where an array starts, so random inputs start at 0
    origins: Mapping[str, Origin] = field(default_factory=dict)  # with any of these, no given input is moved
    strides: Mapping[str, Any] = field(default_factory=dict)  # as `read_strides` takes them

    def settle(self) -> Sizes:
        """Sizes that the pipeline takes. If there are none, one of `REFUSALS` is raised."""
        if not self.origins:
            return self._settled(natural_sizes(self.queries, self.given))
        regions = placed(self.queries, self.given, self.origins)
        return replace(self, given={name: regions[name] for name in self.given})._settled(regions)

    def _settled(self, natural: Regions) -> Sizes:
        try:
            wanted = natural if self.pad else self._within_inputs(natural)
            return cutting(wanted, self._open_outputs, self._confirmed)
        except QueryRefusedError:
            # A query refuses some calls that work, such as `input[x + 1]` where the input must start at 0.
            with suppress(RejectedError):
                return cutting(natural, self._open_outputs, self._dense)
            raise

    @property
    def _open_outputs(self) -> list[str]:
        return [name for name in self.queries.outputs if name not in self.given]

    def _dense(self, wanted: Regions) -> Sizes:
        """Sizes that are found by real calls alone. A random input grows to wherever it is read."""
        try:
            layouts = with_given_strides(self.queries, self.queries.dense(wanted), self.strides)
        except RejectedError as error:
            beyond = _READ_BEYOND.search(str(error))
            if not beyond or beyond[1] not in wanted.keys() - self.given.keys() or self._open_outputs:
                raise
            name, last, dimension = beyond[1], int(beyond[2]), int(beyond[3])
            extent = last + 1 - wanted[name][dimension].start
            return self._dense(wanted | {name: with_side(wanted[name], dimension, extent)})
        return Sizes(layouts, {name: layout.region for name, layout in layouts.items()})

    def _within_inputs(self, wanted: Regions) -> Regions:
        """The open outputs, shortened until whole vectors and strips of them need no more input than was given."""
        for name in self.queries.inputs:
            for dimension in range(len(self.given.get(name, ()))):
                if self._open_outputs and self._overruns(wanted, name, dimension):
                    wanted = self._shortened(wanted, name, dimension)
        return wanted

    def _overruns(self, wanted: Regions, name: str, dimension: int) -> bool:
        """Whether these outputs need more of one side of an input than was given."""
        needed, have = self.queries.covering(wanted)[name].region[dimension], self.given[name][dimension]
        return needed.stop > have.stop if self.origins else reach(needed) > len(have)

    def _shortened(self, wanted: Regions, name: str, dimension: int) -> Regions:
        """Bisect all the sides that are linked to one side of an input, in proportion."""
        sides = {
            (link.output, link.dimension): len(wanted[link.output][link.dimension])
            for link in links(self.queries, wanted)
            if (link.input, link.input_dimension) == (name, dimension) and link.output not in self.given
        }
        longest = max(sides.values(), default=0)

        def scaled(steps: int) -> Regions:
            regions = dict(wanted)
            for (output, index), extent in sides.items():
                regions[output] = with_side(regions[output], index, extent * steps // longest)
            return regions

        def too_long(steps: int) -> bool:
            with suppress(*REFUSALS):
                return self._overruns(scaled(steps), name, dimension)
            return True

        fitting = bisect_left(range(1, longest), True, key=too_long)
        return scaled(fitting) if fitting else wanted

    def _confirmed(self, wanted: Regions) -> Sizes:
        """The first of a few ways to lay the buffers out that a real call takes."""
        refusals = []
        for sizes in self._ways(wanted):
            if sizes.padded and not self.pad:
                raise RejectedError(" ".join(_shortfall(name, sizes) for name in sizes.padded))
            try:
                if not self.strides and self._is_certain(sizes):
                    return sizes
                return replace(sizes, layouts=with_given_strides(self.queries, sizes.layouts, self.strides))
            except RejectedError as error:
                refusals.append(error)
        raise refusals[0]

    def _ways(self, wanted: Regions) -> Iterator[Sizes]:
        yield self._enlarged(wanted, wanted, generous=True)
        yield self._enlarged(wanted, wanted)
        if self.pad:
            # An input that is larger than is needed may break a constraint that holds when all of it is used.
            whole = natural_sizes(self.queries, {name: wanted[name] for name in self.queries.inputs})
            yield self._enlarged(wanted, {name: union(whole[name], wanted[name]) for name in wanted})

    def _is_certain(self, sizes: Sizes) -> bool:
        """Whether to spare a real call, because these are exactly the layouts that a query proposes."""
        proposed = self.queries.propose({name: layout.region for name, layout in sizes.layouts.items()})
        return proposed == sizes.layouts and not self.queries.can_miss_a_check

    def _enlarged(self, wanted: Regions, asked: Regions, *, generous: bool = False) -> Sizes:
        """The smallest buffers that hold the given inputs and the outputs of `asked`, as far as queries can tell.

        `wanted` is the part of each output that counts. With `generous`, random inputs have more than is read.
        """
        queries = self.queries
        proposed = queries.covering(asked)
        regions = {name: self._output(name, wanted, proposed[name].region) for name in queries.outputs}
        floors = {name: proposed[name].region for name in queries.outputs}
        for name in queries.inputs:
            if name in self.given:
                regions[name] = floors[name] = self._placed(name, asked, proposed[name].region)
            elif generous:
                floors[name] = self._random_region(name, asked, proposed)
        layouts = _stable(queries, proposed, floors)
        queries.check_bytes(layouts)
        return Sizes(layouts, {name: regions.get(lead, layouts[name].region) for name, lead in queries.leader.items()})

    def _output(self, name: str, wanted: Regions, proposed: Region) -> Region:
        """The part of an output that is the result."""
        region = wanted[name]
        if name in self.origins and origin_of(proposed) != origin_of(region):
            if not (self.pad and contains(proposed, region)):
                raise RejectedError(
                    f"The pipeline needs '{name}' to start at {spell_start(proposed)}, not {spell_start(region)}."
                )
            return region
        if name in self.given and shape_of(proposed) != shape_of(region):
            if not contains(proposed, region):
                raise RejectedError(f"The pipeline constrains '{name}' to {spell(proposed)}, not {spell(region)}.")
            return region
        if not (self.pad and self.given) or shape_of(proposed) == shape_of(region):
            return proposed
        # What whole vectors add to a side that follows an input is padding. A histogram's bins are not.
        ranks = [len(other) for other in self.given.values() if other]
        linked = {link.dimension for link in links(self.queries, wanted) if link.output == name and link.scale}
        return tuple(
            side
            if contains((got,), (side,)) and (index in linked or self._can_grow(name, index, wanted, ranks))
            else got
            for index, (side, got) in enumerate(zip(region, proposed, strict=True))
        )

    def _can_grow(self, name: str, dimension: int, wanted: Regions, ranks: list[int]) -> bool:
        """Whether a side of an image is free to be longer, unlike one that has a `bound`."""
        usual = self.queries.covering(wanted)[name].region
        with suppress(*REFUSALS):
            longer = self.queries.covering(wanted | {name: with_side(usual, dimension, 2 * len(usual[dimension]))})
            return len(usual) >= min(ranks, default=0) and longer[name].region[dimension] != usual[dimension]
        return False

    def _placed(self, name: str, asked: Regions, needed: Region) -> Region:
        """Given data starts at 0, or before it by the margin of a centred stencil if it is large enough."""
        sides = list(self.given[name])
        for dimension, (have, need) in enumerate(zip(self.given[name], needed, strict=True)):
            if not self.origins and need.start < 0 < need.stop and len(need) <= len(have):
                own = [
                    link
                    for link in links(self.queries, asked)
                    if (link.input, link.input_dimension) == (name, dimension)
                ]
                # Moving the data would hide an index that is off by one, or a start that is due to the schedule.
                if all(link.needed.start == need.start and not link.lags for link in own if link.scale):
                    sides[dimension] = range(need.start, need.start + len(have))
        return tuple(sides)

    def _random_region(self, name: str, asked: Regions, proposed: Layouts) -> Region:
        """Random data for `input[x + 1]` or `input[x, y, 2]` also has the cells that the pipeline should have read."""
        argument, needed = self.queries.buffers[name], proposed[name].region
        if not self.given and len(argument.estimates) == argument.dimensions:
            return tuple(argument.estimates[dimension] for dimension in range(argument.dimensions))
        if not self.for_reference or any(
            side.start for output in self.queries.outputs for side in proposed[output].region
        ):
            return needed
        found = links(self.queries, asked) if any(need.start < 0 for need in needed) else []
        lagging = {link.input_dimension for link in found if link.input == name and link.lags}
        return tuple(
            range(
                min(need.start, max(argument.estimates.get(dimension, range(1)).start, 0)),
                len(need) if dimension in lagging and need.start < 0 else max(need.stop, 1),
            )
            for dimension, need in enumerate(needed)
        )


def _shortfall(name: str, sizes: Sizes) -> str:
    have, need = sizes.regions[name], sizes.layouts[name].region
    early = any(side.start < own.start for side, own in zip(need, have, strict=True))
    start = f", starting at {spell_start(need)}" if early else ""
    own_start = f", starting at {spell_start(have)}" if any(origin_of(have)) else ""
    return f"The pipeline needs '{name}' to be {spell(need)}{start}, but it is {spell(have)}{own_start}."


def _stable(queries: Queries, proposed: Layouts, floors: Regions) -> Layouts:
    """Enlarging one buffer can change what is needed of another, so ask until nothing grows."""
    regions = floors
    for attempt in range(_MOST_QUERIES):
        grown = {}
        for name in (*queries.inputs, *queries.outputs):
            needed = tuple(side or range(1) for side in proposed[name].region)
            grown[name] = union(regions.get(name, needed), needed)
        if attempt and grown == regions:
            break
        regions, proposed = grown, queries.propose(grown)
    else:
        if growing := [f"'{name}'" for name in regions if not contains(regions[name], proposed[name].region)]:
            raise RejectedError(f"The pipeline reads outside {', '.join(growing)}, however that is padded.")
    return {
        name: Layout(regions[leader], fitting_strides(regions[leader], proposed[name]), proposed[name].dtype)
        for name, leader in queries.leader.items()
    }
