"""Rounds each layer's weights so that their errors cancel on typical inputs. This costs nothing at run time.

A layer's inputs vary together, so the error of one weight can be made up for by those that are not yet rounded. This
is the method of Frantar and others' "GPTQ".
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared.weighted import Weighted, input_gains

# The work grows with the cube of a row's length, and long rows average their errors out anyway.
_LONGEST_ROW = 800
# Of each layer, this many windows are measured.
_SAMPLES = 4096
# Each input is taken to vary on its own by this share of its variance, and by more where there are few samples.
_DAMPING = 0.01


def rounded_layers(graph: Graph, quantized: Graph, inputs: Arrays) -> Iterator[Layer]:
    """Yield float layers whose weights are int8 values already, with the gains and scales of `quantized`."""
    own_scales = {layer.output: layer.weight_scales for layer in quantized.layers if isinstance(layer.op, Weighted)}
    for layer, windows in _sample_windows(graph, inputs).items():
        gains = quantized.quantization(layer.inputs[0]).gains
        folded = None if gains is None else input_gains(layer, gains)
        scales, result = own_scales.get(layer.output), quantized.tensors[layer.output].quantization
        if scales is not None and result and result.gains is not None:
            scales = scales * result.gains.ravel()
        yield _rounded(layer, np.concatenate(windows, 1), np.ones(()) if folded is None else folded, scales)


def _sample_windows(graph: Graph, inputs: Arrays) -> dict[Layer, list[Array]]:
    found: dict[Layer, list[Array]] = {}
    calls, random = evaluation.count_calls(inputs), np.random.default_rng(0)
    for name, values in evaluation.tensors(graph, inputs):
        for layer in graph.readers(name):
            if isinstance(layer.op, Weighted) and layer.inputs[0] == name and layer.weights[0].size <= _LONGEST_ROW:
                count = -(-_SAMPLES * len(values) // calls)
                found.setdefault(layer, []).append(layer.op.some_windows(values, count, random))
    return found


def _rounded(layer: Layer, windows: Array, gains: Array, wanted_scales: Array | None) -> Layer:
    """`windows` is (group, sample, weight of a row). Without `wanted_scales`, each row gets the finest."""
    groups, samples, depth = windows.shape
    gains = np.broadcast_to(gains, layer.weights.shape).reshape(groups, -1, depth)
    exact = layer.weights.reshape(gains.shape) * gains
    scales = np.maximum(np.abs(exact).max(2), 1e-30) / 127
    scales = scales if wanted_scales is None else wanted_scales.reshape(scales.shape)
    # The bias makes up for the mean, so only the variation counts.
    means = windows.mean(1, keepdims=True)
    centred = ((windows - means) / gains[:, :1]).astype(np.float32)
    covariance = (centred.transpose(0, 2, 1) @ centred).astype(np.float64)
    variances = np.einsum("gii->gi", covariance)
    variances += (_DAMPING + depth / samples) * variances + _DAMPING * variances.mean(1, keepdims=True) + 1e-30
    # With covariance = upper @ upper.T, a weight's target moves by the errors before it, times a column of this.
    upper = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
    carried = np.ascontiguousarray((upper / np.einsum("gii->gi", upper)[:, None]).transpose(0, 2, 1))

    wanted = np.ascontiguousarray((exact / scales[..., None]).transpose(0, 2, 1))
    errors = np.zeros_like(wanted)
    for index in range(depth):
        target = wanted[:, index] + (carried[:, index : index + 1, :index] @ errors[:, :index])[:, 0]
        errors[:, index] = wanted[:, index] - np.rint(target).clip(-127, 127)
    lost = errors.transpose(0, 2, 1) * scales[..., None] / gains
    return replace(
        layer,
        weights=(layer.weights - lost.reshape(layer.weights.shape)).astype(np.float32),
        bias=(layer.bias + (lost * means).sum(2).ravel()).astype(np.float32),
        weight_scales=scales.ravel(),
    )
