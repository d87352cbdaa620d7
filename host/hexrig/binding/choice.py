"""Chooses a size for each buffer that was given none, as the algorithm suggests it and before any alignment."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress

from hexrig.binding.cuts import cutting
from hexrig.binding.dependence import Link, links
from hexrig.binding.queries import REFUSALS, Queries, Regions
from hexrig.model.layouts import Region, contains, shape_of
from hexrig.protocol.signature import Argument, Kind

# For a pipeline that says nothing of its sizes: a small colour image.
_DEFAULT_EXTENTS = (256, 256, 3)
# An output's estimate this near an input's differs by a stencil's margin, and not by a scale.
_LARGEST_MARGIN = 64
# An input whose estimate is this many times shorter than an image's is a table or a kernel, and keeps its size.
_TABLE_RATIO = 32


def natural_sizes(queries: Queries, given: Regions) -> Regions:
    """A region for every buffer. Those of inputs that were not given are only a starting point for queries."""
    open_outputs = [name for name in queries.outputs if name not in given]
    first = _tied_inputs_alike(queries, _guesses(queries, given, given), given)
    with suppress(*REFUSALS):
        first = _accepted(queries, first, open_outputs)
        sized_inputs = [name for name in queries.inputs if given.get(name)]
        proposed = queries.covering(first)
        exact = all(proposed[name].region == first[name] for name in [*sized_inputs, *open_outputs])
        if not (sized_inputs and open_outputs) or (exact and len({given[name] for name in sized_inputs}) == 1):
            return first
        found = [link for link in links(queries, first) if link.input in given]
        chosen = {name: _following(queries, name, given, found) for name in open_outputs}
        first = _guesses(queries, given | chosen, given)
        return _accepted(queries, first, open_outputs)
    return first


def _tied_inputs_alike(queries: Queries, guessed: Regions, given: Regions) -> Regions:
    """A constraint may tie a given output to an open input, as to a bias. That is then guessed from the output."""
    open_inputs = [name for name in queries.inputs if name not in given]
    outputs = [name for name in queries.outputs if name in given] if open_inputs and len(given) > 1 else []
    others = [
        guessed | {name: _like(queries, name, {model: given[model]}) for name in open_inputs} for model in outputs
    ]
    for regions in [guessed, *others] if others else ():
        with suppress(*REFUSALS):
            proposed = queries.covering(regions)
            if all(contains(proposed[name].region, given[name]) for name in outputs):
                return regions
    return guessed


def _accepted(queries: Queries, regions: Regions, open_outputs: Collection[str]) -> Regions:
    def accepted(asked: Regions) -> Regions:
        queries.covering(asked)
        return asked

    return cutting(regions, open_outputs, accepted, movable=queries.outputs)


def _guesses(queries: Queries, known: Regions, models: Regions) -> Regions:
    """The known regions, and for every other buffer one like that of the likeliest model."""
    return {
        name: known[name] if name in known else _like(queries, name, models)
        for name in (*queries.inputs, *queries.outputs)
    }


def _like(queries: Queries, name: str, models: Regions) -> Region:
    """Side by side like the largest of the models. A list of values is no model for an image."""
    argument = queries.buffers[name]
    model = max(
        models,
        key=lambda other: (min(len(models[other]), argument.dimensions, 2), _cells(models[other])),
        default=name,
    )
    region = models.get(model, ())
    return tuple(
        _side_like(argument, dimension, queries.buffers[model].estimates.get(dimension), len(region[dimension]))
        if dimension < len(region)
        else _default_side(argument, dimension)
        for dimension in range(argument.dimensions)
    )


def _cells(region: Region) -> int:
    return math.prod(shape_of(region))


def _default_side(argument: Argument, dimension: int) -> range:
    usual = _DEFAULT_EXTENTS[dimension] if dimension < len(_DEFAULT_EXTENTS) else 2
    return argument.estimates.get(dimension) or range(usual)


def _side_like(argument: Argument, dimension: int, estimated: range | None, actual: int) -> range:
    """A side that stands to a model's actual extent as its estimate does to the model's estimate."""
    own = argument.estimates.get(dimension)
    if own and argument.kind == Kind.INPUT and len(own) * _TABLE_RATIO <= (len(estimated) if estimated else actual):
        return own
    if not (own and estimated):
        return range(actual)
    margin = len(own) - len(estimated)
    near = abs(margin) <= min(_LARGEST_MARGIN, len(estimated) // 4)
    return range(own.start, own.start + max(actual + margin if near else len(own) * actual // len(estimated), 1))


def _following(queries: Queries, output: str, given: Regions, found: Sequence[Link]) -> Region:
    """Each side follows the largest input that it is linked to, and is no longer than any such input allows."""
    argument, own = queries.buffers[output], [link for link in found if link.output == output]
    sides = list(_like(queries, output, {link.input: given[link.input] for link in own} or given))
    for dimension in {link.dimension for link in own}:
        available = {link: len(given[link.input][link.input_dimension]) for link in own if link.dimension == dimension}
        model = max(available, key=lambda link: (_cells(given[link.input]), link.input_dimension == link.dimension))
        estimated = queries.buffers[model.input].estimates.get(model.input_dimension)
        side = _side_like(argument, dimension, estimated, available[model])
        limits = [limit for link, cells in available.items() if (limit := link.longest(cells)) is not None]
        if model.scale is None or (estimated and dimension in argument.estimates):
            limits.append(len(side))
        sides[dimension] = range(side.start, side.start + max(min(limits), 1))
    return tuple(sides)
