"""Rounds a layer's weights so that their errors cancel on typical inputs. This costs nothing at run time.

A layer's inputs vary together, so the error of one weight can be made up for by those that are not yet rounded. This
is the method of Frantar and others' "GPTQ".
"""

from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared.shifting import gains_by_shifting
from hexrig_kernels.networks.ops.shared.weighted import Weighted, input_gains

# The work grows with the cube of a row's length, and long rows average their errors out anyway.
_LONGEST_ROW = 800
# Of each layer, this many windows are measured.
_SAMPLES = 4096
# Each input is taken to vary on its own by this share of its variance, and by more where there are few samples.
_DAMPING = 0.01
# A short row happens to fit some scales far better than others. It tries so many, up to this far above its finest.
_WEIGHTS_TRIED, _MOST_SCALES, _COARSEST = 1024, 32, 1.25


def with_rounded_weights(graph: Graph, quantized: Graph, inputs: Arrays) -> Graph:
    """Give a float graph weights that are int8 values already, with the gains and scales of `quantized`."""
    windows = _sample_windows(graph, inputs)
    layers = [_rounded(quantized, x, np.concatenate(windows.pop(x), 1)) if x in windows else x for x in graph.layers]
    return replace(graph, layers=layers)


def folded_rows(quantized: Graph, layer: Layer) -> tuple[Array, Array]:
    """A float layer's rows with the gains that `quantized` gives its input, and those gains in the same shape."""
    gains = quantized.quantization(layer.inputs[0]).gains
    folded = None if gains is None else input_gains(layer, gains)
    gains = np.broadcast_to(1.0 if folded is None else folded, layer.weights.shape).reshape(len(layer.weights), -1)
    return layer.weights.reshape(gains.shape) * gains, gains


def finest_scales(rows: Array) -> Array:
    """The scale at which each row's largest weight just fits int8."""
    return np.asarray(np.maximum(np.abs(rows).max(-1), 1e-30) / 127)


def _sample_windows(graph: Graph, inputs: Arrays) -> dict[Layer, list[Array]]:
    found: dict[Layer, list[Array]] = {}
    calls, random = evaluation.count_calls(inputs), np.random.default_rng(0)
    readers = {name: graph.readers(name) for name in graph.tensors}
    for name, values in evaluation.tensors(graph, inputs):
        for layer in readers[name]:
            if isinstance(layer.op, Weighted) and layer.inputs[0] == name and layer.weights[0].size <= _LONGEST_ROW:
                count = -(-_SAMPLES * len(values) // calls)
                found.setdefault(layer, []).append(layer.op.some_windows(values, count, random))
    return found


def _rounded(quantized: Graph, layer: Layer, windows: Array) -> Layer:
    """`windows` is (group, sample, weight of a row)."""
    groups, samples, depth = windows.shape
    rows, gains = folded_rows(quantized, layer)
    scales = _scales_to_try(quantized, layer, rows).reshape(groups, len(rows) // groups, -1, 1)
    rows, gains = rows.reshape(groups, -1, 1, depth), gains.reshape(groups, -1, depth)
    # The bias makes up for the mean, so only the variation counts.
    means = windows.mean(1, keepdims=True)
    centred = (windows - means) / gains[:, :1].astype(np.float32)
    covariance = (centred.transpose(0, 2, 1) @ centred).astype(np.float64)
    variances = np.einsum("gii->gi", covariance)
    variances += (_DAMPING + depth / samples) * variances + _DAMPING * variances.mean(1, keepdims=True) + 1e-30

    wanted = rows / scales
    errors, harm = _cancelling_errors(wanted.reshape(groups, -1, depth), covariance)
    best = (harm.reshape(scales.shape) * scales**2).argmin(2, keepdims=True)
    lost = np.take_along_axis(errors.reshape(wanted.shape) * scales, best, 2)[:, :, 0] / gains
    return replace(
        layer,
        weights=(layer.weights - lost.reshape(layer.weights.shape)).astype(np.float32),
        bias=(layer.bias + (lost * means).sum(2).ravel()).astype(np.float32),
        weight_scales=np.take_along_axis(scales, best, 2).ravel(),
    )


def _scales_to_try(quantized: Graph, layer: Layer, rows: Array) -> Array:
    """A layer that requantises by shifts alone must keep the scales that allow that."""
    own, result = quantized.maker(layer.output), quantized.tensors[layer.output].quantization
    if own and result and isinstance(own.op, Weighted) and gains_by_shifting(quantized, own, result):
        gains = 1 if result.gains is None else result.gains.ravel()
        return np.asarray(np.asarray(own.weight_scales) * gains)
    count = min(max(_WEIGHTS_TRIED // rows.shape[1], 1), _MOST_SCALES)
    return np.outer(finest_scales(rows), np.linspace(1, _COARSEST, count))


def _cancelling_errors(wanted: Array, covariance: Array) -> tuple[Array, Array]:
    """For (group, row, weight): what rounding takes off each weight, and the variance that this gives each row."""
    # The weights that matter most go first, while there are most others to make up for them.
    order = np.argsort(-np.einsum("gii->i", covariance))
    # With covariance = upper @ upper.T, a weight's target moves by the errors before it, times a column of this.
    upper = np.linalg.cholesky(covariance[:, order[::-1, None], order[::-1]])[:, ::-1, ::-1]
    sizes = np.einsum("gii->gi", upper)
    carried = np.ascontiguousarray((upper / sizes[:, None]).transpose(0, 2, 1))
    wanted = np.ascontiguousarray(wanted.transpose(0, 2, 1)[:, order])
    errors, harm = np.zeros_like(wanted), np.zeros_like(wanted[:, 0])
    for index in range(len(order)):
        target = wanted[:, index] + (carried[:, index : index + 1, :index] @ errors[:, :index])[:, 0]
        rounded = np.rint(target).clip(-127, 127)
        errors[:, index] = wanted[:, index] - rounded
        harm += ((target - rounded) * sizes[:, index, None]) ** 2
    return errors[:, np.argsort(order)].transpose(0, 2, 1), harm
