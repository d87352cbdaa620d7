"""Places the buffers where some of them were given an origin."""

import math
from collections.abc import Mapping
from contextlib import suppress

from hexrig.binding.choice import natural_sizes
from hexrig.binding.dependence import Link, links
from hexrig.binding.queries import REFUSALS, Queries, Regions
from hexrig.model.layouts import Origin, moved


def placed(queries: Queries, given: Regions, origins: Mapping[str, Origin]) -> Regions:
    """A region for every buffer. An output with an origin and no extents runs from there to its usual end."""
    regions = {name: moved(region, origins[name]) if name in origins else region for name, region in given.items()}
    if regions.keys() >= {*queries.inputs, *queries.outputs} and origins.keys() >= {*queries.outputs}:
        return regions
    has_inputs = any(given.get(name) for name in queries.inputs)
    for name, usual in following(queries, given, origins).items():
        if name not in origins:
            regions[name] = usual
        elif name not in given:
            rest = tuple(range(start, side.stop) for start, side in zip(origins[name], usual, strict=True))
            regions[name] = rest if has_inputs and all(rest) else moved(usual, origins[name])
    return natural_sizes(queries, regions) | regions


def following(queries: Queries, given: Regions, origins: Mapping[str, Origin]) -> Regions:
    """Where each output lies if it has no origin of its own: as early as the given inputs allow."""
    natural, found = natural_sizes(queries, given), []
    with suppress(*REFUSALS):
        found = [link for link in links(queries, natural) if link.input in given]

    def shift(link: Link) -> int:
        start = origins[link.input][link.input_dimension] if link.input in origins else 0
        if link.scale:
            return math.ceil((start - min(link.needed.start, 0)) / link.scale)
        return start * len(natural[link.output][link.dimension]) // len(given[link.input][link.input_dimension])

    def start(name: str, dimension: int) -> int:
        shifts = (shift(link) for link in found if (link.output, link.dimension) == (name, dimension))
        return natural[name][dimension].start + max(shifts, default=0)

    return {
        name: moved(natural[name], [start(name, dimension) for dimension in range(len(natural[name]))])
        for name in queries.outputs
    }
