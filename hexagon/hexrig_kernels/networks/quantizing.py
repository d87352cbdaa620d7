"""From a float graph and its calibration to an int8 graph."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.building import Builder
from hexrig_kernels.networks.calibration import Statistics
from hexrig_kernels.networks.fixed_point import map_table
from hexrig_kernels.networks.graph import Graph, Layer, Quantization, Tensor
from hexrig_kernels.requantize import MAX_RESIDUAL_RATIO

# The limits that keep an accumulator within 32 bits: the most output steps that it can amount to, the largest bias,
# and the smallest multiplier, below which a channel's weights no longer matter.
_MOST_STEPS = 2.0**25
_LARGEST_BIAS = 2.0**28
_SMALLEST_MULTIPLIER = 2.0**-22
# An average's steps are at most this much finer than its input's, which keeps its multiplier within 32 bits.
_FINEST_AVERAGE = 128
# The kernel that gives float scores reads the weights once a row, and its sums must fit 32 bits beside the bias.
_MOST_SCORE_ROWS = 8
_MOST_SCORE_DEPTH = 50_000


def quantize(graph: Graph, statistics: Mapping[str, Statistics]) -> Graph:
    wanted, floats = _wanted_steps(graph, statistics), _float_results(graph)
    builder = Builder(dict(graph.tensors))
    result = Graph(graph.inputs, graph.outputs, builder.tensors, builder.layers, quantized=True)

    def assign(tensor: str, steps: Quantization) -> None:
        builder.tensors[tensor] = Tensor(builder.shape(tensor), steps)

    def rescaled(tensor: str, steps: Quantization) -> str:
        if result.quantization(tensor) != steps:
            tensor = builder.add(f"{tensor}.rescale", ops.Map("clip"), [tensor])
            assign(tensor, steps)
        return tensor

    for tensor in graph.inputs.values():
        assign(tensor, wanted.get(tensor) or statistics[tensor].whole_range())
    for layer in graph.layers:
        if layer.output in floats and not isinstance(layer.op, ops.Dense):
            builder.layers.append(layer)
            continue
        steps = wanted.get(layer.output)
        if layer.only_moves:
            steps = steps or result.quantization(layer.inputs[0])
            layer = replace(layer, inputs=tuple(rescaled(tensor, steps) for tensor in layer.inputs))
        steps = steps or _own_steps(graph, layer, statistics)
        if isinstance(layer.op, ops.Conv | ops.Dense):
            steps = _within_limits(result, layer, steps)
            layer = _quantize_weights(layer, result.quantization(layer.inputs[0]), steps, statistics[layer.inputs[0]])
        elif isinstance(layer.op, ops.Pool) and not layer.only_moves:
            steps = _at_least(steps, result.quantization(layer.inputs[0]).scale / _FINEST_AVERAGE)
        elif isinstance(layer.op, ops.Constant):
            layer = replace(layer, weights=steps.quantize(layer.weights))
        if layer.output not in floats:
            assign(layer.output, steps)
        if isinstance(layer.op, ops.Map) and (map_table(result, layer, layer.op) == np.arange(256)).all():
            layer = Layer(layer.name, ops.Reshape(), layer.inputs, layer.output)
        builder.layers.append(layer)
    return result


def _float_results(graph: Graph) -> set[str]:
    """A final Dense layer and a final Softmax give floats: in bytes, the best two scores would often tie."""
    found: set[str] = set()
    for layer in graph.layers:
        if isinstance(layer.op, ops.Dense):
            rows, depth = math.prod(graph.shape(layer.output)[:-1]), layer.weights.shape[1]
            can_give_floats = rows <= _MOST_SCORE_ROWS and depth <= _MOST_SCORE_DEPTH
        else:
            can_give_floats = isinstance(layer.op, ops.Softmax)
        if found.intersection(layer.inputs) or (can_give_floats and _only_leaves(graph, layer.output)):
            found.add(layer.output)
    return found


def _only_leaves(graph: Graph, tensor: str) -> bool:
    """Whether nothing but views and Softmax lie between the tensor and the outputs, and no prescribed steps."""
    return graph.tensors[tensor].quantization is None and all(
        isinstance(reader.op, ops.Reshape | ops.Transpose | ops.Softmax) and _only_leaves(graph, reader.output)
        for reader in graph.readers(tensor)
    )


def _own_steps(graph: Graph, layer: Layer, statistics: Mapping[str, Statistics]) -> Quantization:
    seen = statistics[layer.output]
    return seen.whole_range() if _extremes_matter(graph, layer.output) else seen.least_error()


def _extremes_matter(graph: Graph, tensor: str) -> bool:
    """The largest score is the answer, so scores are never cut off."""
    return tensor in graph.outputs.values() or any(
        isinstance(reader.op, ops.Softmax)
        or (isinstance(reader.op, ops.Reshape | ops.Transpose) and _extremes_matter(graph, reader.output))
        for reader in graph.readers(tensor)
    )


def _wanted_steps(graph: Graph, statistics: Mapping[str, Statistics]) -> dict[str, Quantization]:
    """Steps that the model prescribes, and steps that spare a later layer from rescaling its input."""
    wanted = {name: tensor.quantization for name, tensor in graph.tensors.items() if tensor.quantization}
    for layer in reversed(graph.layers):
        only_clips = layer.op == ops.Map("clip")
        if only_clips or isinstance(layer.op, ops.Concat) or (isinstance(layer.op, ops.Select) and layer.op.fill):
            wanted.setdefault(layer.output, _own_steps(graph, layer, statistics))
        if layer.output in wanted and (only_clips or layer.only_moves):
            for tensor in filter(graph.only_reader, layer.inputs):
                wanted.setdefault(tensor, wanted[layer.output])
    return wanted


def _within_limits(graph: Graph, layer: Layer, steps: Quantization) -> Quantization:
    """Steps are made coarser in the rare case that the kernels' arithmetic could not reach them."""
    source, *residuals = map(graph.quantization, layer.inputs)
    sums = np.abs(layer.weights).reshape(len(layer.weights), -1).sum(1)
    floors = [float((255 * source.scale * sums + np.abs(layer.bias)).max()) / _MOST_STEPS]
    floors += [residual.scale / MAX_RESIDUAL_RATIO * 1.001 for residual in residuals]
    return _at_least(steps, max(floors))


def _at_least(steps: Quantization, scale: float) -> Quantization:
    return steps if steps.scale >= scale else replace(steps, scale=float(np.float32(scale)))


def _quantize_weights(layer: Layer, source: Quantization, output: Quantization, seen: Statistics) -> Layer:
    rows = layer.weights.reshape(len(layer.weights), -1)
    low, high = rows.min(1).astype(np.float64), rows.max(1).astype(np.float64)
    scales = np.maximum(-low, high) / 127
    if (given := layer.weight_scales) is not None:
        scales = np.where((low >= -128.01 * given) & (high <= 127.01 * given), given, scales)
    floor = np.maximum(np.abs(layer.bias) / _LARGEST_BIAS, output.scale * _SMALLEST_MULTIPLIER) / source.scale
    scales = np.maximum(scales, floor)
    steps = rows / scales.astype(np.float32)[:, None]
    rounded = np.rint(steps)
    bias = (layer.bias / scales - _mean_effect(layer, rounded - steps, seen.means)) / source.scale
    weights = rounded.astype(np.int8).reshape(layer.weights.shape)
    return replace(layer, weights=weights, bias=np.rint(bias).astype(np.int32), weight_scales=scales)


def _mean_effect(layer: Layer, errors: Array, means: Array) -> Array:
    """What the weights' rounding errors add to each channel on average. The bias takes it off again."""
    groups, depth = layer.op.groups if isinstance(layer.op, ops.Conv) else 1, layer.weights.shape[1]
    spread = np.repeat(means.astype(np.float32), errors.shape[1] // depth).reshape(groups, -1, 1)
    return (errors.reshape(groups, -1, errors.shape[1]) @ spread).ravel()
