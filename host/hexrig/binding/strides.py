"""Keeps the strides that were given, and finds others that meet a pipeline's constraints."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hexrig.binding.inputs import has_channels_first
from hexrig.binding.queries import LARGEST_ALIGNMENT, Layouts, Queries, RejectedError
from hexrig.model.extents import parse_numbers
from hexrig.model.layouts import MOST_CHANNELS, Layout, Region, dense_strides, overlap, round_up, spell
from hexrig.model.workload import Array
from hexrig.protocol.signature import Argument
from hexrig_toolchain.errors import UsageError

Strides = dict[int, int]  # by dimension

_VIOLATED = re.compile(r"Constraint violated: (\S+)\.stride\.(\d+) \(-?\d+\) == .* \((\d+)\)")


def row_dimension(argument: Argument, region: Region) -> int:
    """The dimension that counts rows: the second, or the third if the first is that of channels."""
    if len(region) < 3:
        return len(region) - 1
    by_size = 0 not in argument.estimates and len(region[0]) <= MOST_CHANNELS < len(region[2])
    return 2 if has_channels_first(argument) or by_size else 1


def read_strides(argument: Argument, given: Any, region: Region) -> Strides:
    """One number is the stride of the rows. Otherwise there is one for each dimension."""
    if isinstance(given, dict):
        return given
    numbers = parse_numbers(given, f"the stride of '{argument.name}'", "384, or 3x1920x1 for every dimension")
    if len(numbers) not in (1, len(region)):
        raise UsageError(f"'{argument.name}' takes the stride of its rows, or {len(region)} strides, not '{given}'.")
    return {row_dimension(argument, region): numbers[0]} if len(numbers) == 1 else dict(enumerate(numbers))


def strides_of_view(array: Array) -> tuple[Strides, bool]:
    """A view's strides, and whether it is a crop: its rows are whole and in order. A plain array has none."""
    sides = list(zip(array.shape[::-1], array.strides[::-1], strict=True))
    if array.flags.c_contiguous or any(stride % array.itemsize for _, stride in sides):
        return {}, False
    # NumPy gives a side of one cell any stride.
    own = {dimension: stride // array.itemsize for dimension, (extent, stride) in enumerate(sides) if extent > 1}
    steps = list(own.values())
    in_order = steps == sorted(steps) and own.get(0, 1) == 1
    return own, in_order and not overlap([sides[dimension][0] for dimension in own], steps)


def with_given_strides(queries: Queries, layouts: Layouts, given: Mapping[str, Any]) -> Layouts:
    """The layouts with these strides, once a real call has taken them. Other strides follow where they must."""
    kept = {name: read_strides(queries.buffers[name], given[name], layouts[name].region) for name in given}
    while True:
        changed = layouts | {name: _restrided(name, layouts[name], strides) for name, strides in kept.items()}
        try:
            queries.confirm(changed)
        except RejectedError as error:
            found = _VIOLATED.search(str(error))
            if not found or found[1] not in layouts or int(found[2]) in kept.get(found[1], {}):
                raise
            kept[found[1]] = kept.get(found[1], {}) | {int(found[2]): int(found[3])}
        else:
            return changed


def _restrided(name: str, layout: Layout, kept: Strides) -> Layout:
    """The strides that are not kept grow by as much as they must."""
    extents, strides = [len(side) for side in layout.region], list(layout.strides)
    span = old_span = 1
    for dimension in sorted(range(len(strides)), key=layout.strides.__getitem__):
        old = strides[dimension]
        fitting = span if old == old_span else old if old >= span else round_up(span, _alignment(old))
        strides[dimension] = kept.get(dimension, old if extents[dimension] == 1 and old < old_span else fitting)
        span, old_span = max(span, strides[dimension] * extents[dimension]), max(old_span, old * extents[dimension])
    if clash := overlap(extents, strides):
        raise RejectedError(
            f"'{name}' is {spell(layout.region)}, so a stride of {strides[clash[0]]} in dimension {clash[0]} would "
            f"make its cells overlap. That stride must be at least {clash[1]}."
        )
    return replace(layout, strides=tuple(strides))


def fitting_strides(region: Region, proposal: Layout) -> tuple[int, ...]:
    """Choose strides for a region that meet the pipeline's constraints.

    Halide proposes dense strides for the proposed region, and changes only those that are constrained.
    """
    unconstrained = dense_strides(proposal.region)
    order = list(range(len(region)))
    if region and proposal.strides[0] > 1:
        order.sort(key=lambda dimension: unconstrained[dimension] == 1 or proposal.strides[dimension] != 1)
    strides = [0] * len(region)
    span = proposed_span = 1
    for dimension in order:
        stride = proposal.strides[dimension]
        if len(region[dimension]) == 1 and stride < proposed_span:
            # A side of one cell takes no room, so a constraint may give it any stride.
            strides[dimension] = stride
            continue
        if stride in (unconstrained[dimension], proposed_span):
            # An alignment that the proposal meets by chance cannot be seen, so data of another size keeps it.
            strides[dimension] = span if span == proposed_span else round_up(span, _alignment(stride))
        else:
            strides[dimension] = stride if stride >= span else round_up(span, _alignment(stride))
        span = strides[dimension] * len(region[dimension])
        proposed_span = max(stride, proposed_span) * len(proposal.region[dimension])
    return tuple(strides)


def _alignment(stride: int) -> int:
    """The largest that a constraint could have rounded this stride to."""
    return math.gcd(stride, LARGEST_ALIGNMENT)
