"""Finds the ways in which a call's buffers can change size together, such as a width that all of them follow."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from hexrig.binding.dependence import LONG_SIDE, simplest
from hexrig.binding.queries import REFUSALS, Queries, Regions, with_side
from hexrig.model.layouts import MOST_CHANNELS

Side = tuple[str, int]  # a buffer, and one of its dimensions

# An input this many times as long as an output is never cut short by a boundary condition.
_AMPLE = 32


@dataclass(frozen=True)
class Axis:
    """One side that is free to vary, and how many cells each side gains for one of its own."""

    side: Side
    scales: Mapping[Side, Fraction]


def find_axes(queries: Queries, regions: Regions, *, needs_input: bool) -> list[Axis]:
    """The axes of the call with these regions. With `needs_input`, a side that no input follows stays as it is."""
    ample = regions | {
        name: tuple(range(side.start, side.stop + _AMPLE * LONG_SIDE) for side in regions[name])
        for name in queries.inputs
    }
    axes: list[Axis] = []
    for name in (*queries.outputs, *queries.inputs):
        for dimension, cells in enumerate(regions[name]):
            side, is_output = (name, dimension), name in queries.outputs
            is_channels = len(regions[name]) > 2 and len(cells) <= MOST_CHANNELS
            if is_channels or any(side in axis.scales for axis in axes):
                continue
            scales = (is_output and _growth(queries, ample, side)) or _growth(queries, regions, side)
            if scales is None and is_output:
                scales = _proportions(regions, side)
            if scales:
                _add(axes, Axis(side, scales), queries, regions)
    return [axis for axis in axes if not needs_input or any(name in queries.inputs for name, _ in axis.scales)]


def _growth(queries: Queries, regions: Regions, side: Side) -> dict[Side, Fraction] | None:
    """What a bounds query adds to each side when this one is made much longer, or None if the query is refused."""
    name, dimension = side
    with suppress(*REFUSALS):
        before = queries.covering(regions)
        longer = with_side(regions[name], dimension, len(regions[name][dimension]) + LONG_SIDE)
        after = queries.covering(regions | {name: longer})
        gains = {
            (other, index): len(new) - len(old)
            for other in regions
            for index, (old, new) in enumerate(zip(before[other].region, after[other].region, strict=True))
            if len(new) > len(old)
        }
        return {other: simplest(Fraction(gain, gains[side])) for other, gain in gains.items() if side in gains}
    return None


def _proportions(regions: Regions, side: Side) -> dict[Side, Fraction]:
    """Some calls work though every query is refused. Buffers of one rank then keep their proportions."""
    name, dimension = side
    return {
        (other, dimension): simplest(Fraction(len(region[dimension]), len(regions[name][dimension])))
        for other, region in regions.items()
        if len(region) == len(regions[name]) and len(region[dimension]) > 1
    }


def _add(axes: list[Axis], new: Axis, queries: Queries, regions: Regions) -> None:
    """Outputs that read one side of an input vary together. So do an input that wraps round and its output."""
    (name, dimension), is_output = new.side, new.side[0] in queries.outputs
    for index, axis in enumerate(axes):
        factor = None
        if is_output and (shared := [side for side in new.scales if side in axis.scales]):
            factor = axis.scales[shared[0]] / new.scales[shared[0]]
        elif not is_output and all(other in queries.outputs for other, _ in axis.scales) and axis.side[1] == dimension:
            factor = Fraction(1) if regions[axis.side[0]][dimension] == regions[name][dimension] else None
        if factor:
            axes[index] = Axis(
                axis.side, {side: scale * factor for side, scale in new.scales.items()} | {**axis.scales}
            )
            return
    axes.append(new)
