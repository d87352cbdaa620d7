"""Finds the cheapest calls of kernels that store a tensor's axes in another order."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from hexrig_kernels.machine import HVX_BYTES, WORD
from hexrig_kernels.networks.codegen.kernels.base import Kernel
from hexrig_kernels.networks.codegen.kernels.copying import copying_cost
from hexrig_kernels.networks.codegen.kernels.moves import Permute
from hexrig_kernels.networks.codegen.kernels.turning import Turn, Turning
from hexrig_kernels.networks.graph.graph import Shape

# In HVX packets: a call, and a value that is moved by itself.
_CALL_COST, _SCALAR_COST = 100, 2


class Step(NamedTuple):
    """One call. Its shapes count values of `itemsize` bytes, each of which may be several of the tensor's."""

    kernel: Kernel
    source: Shape
    result: Shape
    itemsize: int
    cost: float


def reorder(shape: Shape, have: Sequence[int], wanted: Sequence[int], itemsize: int, *, hvx: bool) -> list[Step]:
    """Plan the calls that take the axes from one order to another. Axes of extent 1 must be left out of both."""
    runs = runs_of(have, wanted)
    extents = [math.prod(shape[axis] for axis in run) for run in runs]
    order = sorted(range(len(runs)), key=lambda index: wanted.index(runs[index][0]))
    plans = [[_permute(extents, range(len(runs)), order, itemsize)]]
    if hvx:
        if order[-1] == len(runs) - 1:
            # Values that stay together are moved as one.
            together = math.gcd(extents[-1], WORD // itemsize)
            extents[-1], itemsize = extents[-1] // together, itemsize * together
        plans += _turning_plans(extents, [axis for axis in order if extents[axis] > 1], itemsize)
    return min(plans, key=lambda steps: sum(step.cost + _CALL_COST for step in steps))


def runs_of(have: Sequence[int], wanted: Sequence[int]) -> list[list[int]]:
    """The axes of `have`, in groups that are neighbours in `wanted` too."""
    runs: list[list[int]] = []
    for axis in have:
        if runs and wanted.index(axis) == wanted.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _turning_plans(extents: Sequence[int], wanted: Sequence[int], itemsize: int) -> Iterator[list[Step]]:
    """For each axis: make it the innermost, reorder the others as whole rows, and put it in its new place."""
    have = sorted(wanted)

    def turns(order: Sequence[int], axis: int, *, back: bool) -> Iterator[tuple[list[int], list[Step]]]:
        """The orders that end with the axis and are one transposition away. The axes before it may go with it."""
        end = order.index(axis) + 1
        for start in {end - 1, 0}:
            outer, own, inner = order[:start], order[start:end], order[end:]
            matrices, rows, columns = (math.prod(extents[each] for each in part) for part in (outer, own, inner))
            rows, columns = (columns, rows) if back else (rows, columns)
            turning = Turning(rows, columns, HVX_BYTES // itemsize)
            if not inner:
                yield list(order), []
            elif turning.is_possible:
                shapes = (matrices, rows, columns), (matrices, columns, rows)
                yield [*outer, *inner, *own], [Step(Turn(), *shapes, itemsize, matrices * turning.cost)]

    for axis in have:
        for (before, first), (after, last) in product(turns(have, axis, back=False), turns(wanted, axis, back=True)):
            yield [*first, *[_permute(extents, before, after, itemsize)] * (before != after), *last]


def _permute(extents: Sequence[int], have: Sequence[int], wanted: Sequence[int], itemsize: int) -> Step:
    runs = runs_of(have, wanted)
    reordered = sorted(runs, key=lambda run: wanted.index(run[0]))
    source, result = (tuple(math.prod(extents[axis] for axis in run) for run in part) for part in (runs, reordered))
    cost = _SCALAR_COST * math.prod(source)
    if runs[-1] == reordered[-1]:
        cost = copying_cost([source[-1] * itemsize], math.prod(source[:-1]))
    return Step(Permute(tuple(map(reordered[::-1].index, runs[::-1]))), source, result, itemsize, cost)
