"""Finds which sides of the inputs grow with each side of an output, by asking about other sizes of it."""

from dataclasses import dataclass
from fractions import Fraction

from hexrig.binding.queries import Layouts, Queries, Regions, reach, with_side
from hexrig.devices.runner import QueryRefusedError
from hexrig.model.layouts import round_up

# Nearly every split divides this, and beside it a stencil's margin is too small to hide the scale.
LONG_SIDE = 3 << 13
_STRETCH, _MOST_STRETCHED = 64, 1 << 24
_LONGEST_SIDE = 2**31 - 1
_FINEST_SCALE = 8  # scales such as 2/3 are recognised up to this denominator


@dataclass(frozen=True)
class Link:
    """One side of an input that is read according to one side of an output."""

    output: str
    dimension: int
    input: str
    input_dimension: int
    computed: range  # a long side of the output
    needed: range  # what is then read of the input's side
    scale: Fraction | None  # input cells for each output cell; None where a boundary condition stops the growth

    def longest(self, available: int) -> int | None:
        """The longest output that this many input cells are enough for, if there is a limit."""
        return None if self.scale is None else len(self.computed) + (available - reach(self.needed)) // self.scale

    @property
    def lags(self) -> bool:
        """Whether every cell that is read lies before the output's own, as in `input[x - 1]` or `input[2 * x - 1]`."""
        return self.scale is not None and self.needed[-1] < int(self.scale * self.computed[-1])


def links(queries: Queries, regions: Regions) -> list[Link]:
    """Every link that shows when one side of one output in `regions` is made much longer, or else one cell long."""
    usual = queries.covering(regions)
    start = regions | {name: usual[name].region for name in queries.outputs}
    found: list[Link] = []
    for output in queries.outputs:
        for dimension, side in enumerate(start[output]):
            stretched = max(min(_STRETCH * len(side), _MOST_STRETCHED), 2 * len(side))
            for extent in (min(round_up(stretched, LONG_SIDE), _LONGEST_SIDE - max(side.start, 0)), 1):
                try:
                    changed = queries.propose(start | {output: with_side(start[output], dimension, extent)})
                except QueryRefusedError:
                    continue
                if shown := _differences(queries, regions, usual, changed, output, dimension):
                    found += shown
                    break
    return found


def _differences(
    queries: Queries, regions: Regions, usual: Layouts, changed: Layouts, output: str, dimension: int
) -> list[Link]:
    computed = changed[output].region[dimension]
    if computed == usual[output].region[dimension]:
        return []
    return [
        Link(output, dimension, name, index, computed, needed, _scale(computed, needed, had))
        for name in queries.inputs
        for index, (needed, before, had) in enumerate(
            zip(changed[name].region, usual[name].region, regions[name], strict=True)
        )
        if needed != before
    ]


def _scale(computed: range, needed: range, available: range) -> Fraction | None:
    if len(computed) < LONG_SIDE or len(needed) <= len(available):
        return None
    return simplest(Fraction(len(needed), len(computed)))


def simplest(ratio: Fraction) -> Fraction:
    """The scale that a ratio of two long sides stands for, whatever their margins."""
    return ratio.limit_denominator(_FINEST_SCALE) if ratio * _FINEST_SCALE >= 1 else Fraction(1, round(1 / ratio))
