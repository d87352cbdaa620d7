"""How far rounding alone can move each value of a float32 network's outputs.

No one limit suits a whole output: a value's error follows the sums that made it, and those differ from channel to
channel and from place to place. So the reference is run again with every tensor nudged by some dozens of roundings,
and each value may be off by as much as the nudges move that very value.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hexrig import Array, Tolerance
from hexrig_kernels.networks.graph.evaluation import Arrays, clamped, count_calls, evaluate
from hexrig_kernels.networks.graph.graph import Graph, Layer

# Any value may be off by this share of itself.
_SHARE = 3e-5
# A nudge moves a value by up to this share of itself. That is many times the rounding of a sum of so many terms.
_NUDGE, _TERMS = 1e-5, 2048
# Below this, floats lose their precision, and some processors give zero.
_TINY = 1e-35
# One nudge may by chance leave a value where it was, so those that are still in doubt get more.
_NUDGES = 12
# Once an output is known to be wrong, the rest only needs to be counted roughly.
_NUDGES_AFTER_A_FAULT = 1
# The calls that are settled together.
_MULTIPLY_ADDS_AT_ONCE = 10**9


def rounding_tolerances(graph: Graph, inputs: Arrays, exact: Arrays, actual: Arrays) -> dict[str, Tolerance]:
    """Return a limit for each value of each output, in the shape of `actual`. Only calls in doubt are run again."""
    shapes = {name: array.shape for name, array in actual.items()}
    actual = {name: actual[name].reshape(array.shape) for name, array in exact.items()}
    limits = {name: np.full(array.shape, _TINY, np.float32) for name, array in exact.items()}
    nudges = _NUDGES

    def in_doubt(calls: Array) -> Array:
        close = (np.isclose(actual[n][calls], exact[n][calls], _SHARE, limits[n][calls], True) for n in exact)
        return np.asarray(calls[~np.all([each.reshape(len(calls), -1).all(1) for each in close], 0)])

    everything, at_once = np.arange(count_calls(inputs)), max(1, _MULTIPLY_ADDS_AT_ONCE // max(1, graph.multiply_adds))
    for first in everything[::at_once]:
        calls = everything[first : first + at_once]
        # Each nudge is tried both ways, since a Relu passes only one of them on.
        for seed, share in itertools.product(range(nudges), (_NUDGE, -_NUDGE)):
            if not (doubtful := in_doubt(calls)).size:
                break
            calls = doubtful if share > 0 else calls
            for name, nudged in _nudged(graph, {name: x[calls] for name, x in inputs.items()}, seed, share).items():
                with np.errstate(invalid="ignore"):
                    moved = np.nan_to_num(np.abs(nudged - exact[name][calls]), posinf=0)
                limits[name][calls] = np.maximum(limits[name][calls], moved)
        nudges = _NUDGES_AFTER_A_FAULT if in_doubt(calls).size else nudges
    return {name: Tolerance(limit.reshape(shapes[name]), _SHARE) for name, limit in limits.items()}


def _nudged(graph: Graph, inputs: Arrays, seed: int, share: float) -> dict[str, Array]:
    random = np.random.default_rng(seed)

    def shares(like: Array) -> Array:
        noise = np.empty_like(like, np.float32)  # in the same order in memory, for speed
        random.random(dtype=np.float32, out=noise.ravel("K"))
        return np.asarray((noise - 0.5) * (2 * share))

    def nudge(values: Array, times: float = 1) -> Array:
        return np.asarray(values * (1 + times * shares(values)))

    def arithmetic(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        if (terms := layer.op.multiply_adds(graph, layer) / graph.tensors[layer.output].size) > _TERMS:
            operands = [nudge(operands[0], math.sqrt(terms / _TERMS)), *operands[1:]]
        # A long sum that its bias cancels is rounded at the size of that bias.
        result = layer.op.float_reference(graph, replace(layer, bias=nudge(layer.bias)), operands)
        if (size := layer.op.extra_rounding(graph, layer, operands)) is not None:
            result = result + size * shares(size)
        return clamped(layer, result if layer.op.only_moves else nudge(result))

    return evaluate(graph, {name: nudge(array) for name, array in inputs.items()}, arithmetic)
