"""Runs the float32 reference on made-up inputs, to learn how much each of its output's values can vary.

A run may have one input, or a few, or only inputs for which some class never comes up. The made-up inputs never reach
the quantised network, so they need not lie in its calibrated range.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.evaluation import Arrays, evaluate
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.ops.shared.elementwise import Elementwise

_FEWEST_PROBES, _MOST_PROBES = 2, 32
# The work that the probes may take together.
_MULTIPLY_ADDS, _VALUES = 10**9, 2 * 10**7
# The inputs from which their means and deviations are taken. With too few, all features count as alike.
_FEWEST_SAMPLES, _MOST_SAMPLES = 8, 256


@dataclass(frozen=True)
class Probed:
    """One output's values on the made-up inputs."""

    values: Array
    unsaturated: Array  # as they would be without the final Relu, Sigmoid, Softmax or the like


def probe(graph: Graph, inputs: Arrays, *, vary_strength: bool) -> dict[str, Probed]:
    """Evaluate noise with the inputs' own means and deviations. `vary_strength` scales each probe by 0 to 2 as well."""
    values = sum(tensor.size for tensor in graph.tensors.values())
    count = min(
        max(min(_MULTIPLY_ADDS // max(graph.multiply_adds, 1), _VALUES // values), _FEWEST_PROBES), _MOST_PROBES
    )
    strengths = np.linspace(0.25, 2, count, dtype=np.float32) if vary_strength else np.ones(count, np.float32)
    random = np.random.default_rng(0)
    probes = {name: _like(array[:_MOST_SAMPLES], strengths, random) for name, array in inputs.items()}
    found = evaluate(_with_unsaturated_outputs(graph), probes)
    return {name: Probed(found[name], found[f"{name} unsaturated"]) for name in graph.outputs}


def _like(samples: Array, strengths: Array, random: np.random.Generator) -> Array:
    """Features and channels keep their own scales, but all the pixels of an image are alike."""
    shape = samples.shape[1:]
    pixels = () if len(shape) != 4 else (2, 3) if shape[3] in (1, 3) and shape[1] not in (1, 3) else (3, 4)
    mean, deviation = (measure(samples, (0, *pixels), np.float64, keepdims=True) for measure in (np.mean, np.std))
    if math.prod(samples.shape[axis] for axis in (0, *pixels)) < _FEWEST_SAMPLES:
        deviation = np.sqrt(np.mean(np.square(samples, dtype=np.float64)))
    noise = random.standard_normal((len(strengths), *shape), np.float32)
    return np.asarray((mean + deviation * noise) * strengths.reshape(-1, *[1] * len(shape)), np.float32)


def _with_unsaturated_outputs(graph: Graph) -> Graph:
    builder = Builder(dict(graph.tensors), list(graph.layers))

    @cache
    def unsaturated(tensor: str) -> str:
        layer = graph.maker(tensor)
        if layer is None:
            return tensor
        if layer.op.saturates:
            return unsaturated(layer.inputs[0])
        passes_through = layer.op.only_moves or isinstance(layer.op, Elementwise)
        sources = tuple(map(unsaturated, layer.inputs)) if passes_through else layer.inputs
        if sources == layer.inputs and not layer.is_clamped:
            return tensor
        result = builder.tensor(tensor, graph.shape(tensor))
        builder.layers.append(replace(layer, inputs=sources, output=result, low=-math.inf, high=math.inf))
        return result

    extra = {f"{name} unsaturated": unsaturated(tensor) for name, tensor in graph.outputs.items()}
    return builder.finish(graph.inputs, {**graph.outputs, **extra})
