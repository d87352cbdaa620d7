"""Takes the mean error of each channel off its bias. This costs nothing at run time.

Rounding shifts a channel on average, as where all of SiLU's small negative values become zero. The float and the
integer graph run side by side, so each layer is corrected for what the corrected layers before it leave.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared.weighted import Weighted, multipliers

# With fewer values for each channel, as after a global pool, a correction does more harm than good.
_FEWEST_SAMPLES = 128


class _Run:
    """A graph that is evaluated one layer at a time for all inputs, in groups of calls."""

    def __init__(self, graph: Graph, groups: Sequence[Arrays]) -> None:
        self.graph, self._calls = graph, list(map(evaluation.count_calls, groups))
        self._spent = {layer.output: spent for layer, spent in evaluation.with_spent_tensors(graph)}
        self.values = {
            tensor: [group[name].reshape(-1, *graph.shape(tensor)) for group in groups]
            for name, tensor in graph.inputs.items()
        }

    def results(self, layer: Layer, values: Mapping[str, Sequence[Array]]) -> list[Array]:
        """What a layer gives for these values of its inputs."""
        return [
            evaluation.computed(self.graph, layer, [values[name][index] for name in layer.inputs], calls)
            for index, calls in enumerate(self._calls)
        ]

    def step(self, layer: Layer) -> None:
        """Evaluate the next layer."""
        self.values[layer.output] = self.results(layer, self.values)
        for name in self._spent[layer.output]:
            del self.values[name]


def with_corrected_biases(exact: Graph, graph: Graph, quantized: Graph, inputs: Arrays) -> Graph:
    """Correct `graph`, which is `exact` with rounded weights, for what it loses as `quantized`."""
    groups, layers, remaining = evaluation.groups_of_calls(graph, inputs), [], iter(quantized.layers)
    floats, integers = _Run(exact, groups), _Run(quantized, [evaluation.quantized_inputs(quantized, x) for x in groups])
    for original, layer in zip(exact.layers, graph.layers, strict=True):
        # The integer layers that stand for this one end with its result.
        steps = [next(remaining)]
        while steps[-1].output != layer.output:
            steps.append(next(remaining))
        samples = evaluation.count_calls(inputs) * graph.tensors[layer.output].size
        if isinstance(layer.op, Weighted) and samples >= _FEWEST_SAMPLES * len(layer.weights):
            shift = _mean_shift(floats, integers, original, layer)
            layer = replace(layer, bias=layer.bias + shift)
            last = [step for step in steps if isinstance(step.op, Weighted)][-1]
            steps[steps.index(last)] = _shifted(quantized, last, shift)
        floats.step(original)
        for step in steps:
            integers.step(step)
        layers.append(layer)
    return replace(graph, layers=layers)


def _mean_shift(floats: _Run, integers: _Run, original: Layer, layer: Layer) -> Array:
    """What each channel lacks on average before the clamp, less the part of that which chance explains."""
    real = {
        name: list(map(integers.graph.quantization(name).dequantize, integers.values[name])) for name in layer.inputs
    }
    wanted, found = (
        floats.results(replace(each, low=-np.inf, high=np.inf), values)
        for each, values in ((original, floats.values), (layer, real))
    )
    axis = (layer.op.channel_axis or 0) % (wanted[0].ndim - 1) + 1
    others = tuple(each for each in range(1, wanted[0].ndim) if each != axis)
    by_call = np.concatenate([(x - y).mean(others) for x, y in zip(wanted, found, strict=True)])
    with np.errstate(all="ignore"):
        # One call leaves the doubt unknown, and then nothing is shifted.
        mean, doubt = by_call.mean(0), by_call.var(0) / (len(by_call) - 1)
        return np.asarray(mean * np.fmax(1 - doubt / mean**2, 0), np.float32)


def _shifted(quantized: Graph, layer: Layer, shift: Array) -> Layer:
    if quantized.is_float(layer.output):
        return layer  # no layer with a bias follows it
    units = multipliers(quantized, layer) * quantized.quantization(layer.output).scales.ravel()
    return replace(layer, bias=layer.bias + np.rint(shift / units).astype(np.int32))
