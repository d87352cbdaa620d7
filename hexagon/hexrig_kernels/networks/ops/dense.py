"""A product with a constant matrix. ONNX's Gemm and MatMul become this where they can; matmul.py reads both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexrig import Array
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.networks.codegen import float_convolutions
from hexrig_kernels.networks.codegen.kernels import scores
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.evaluation import clamped
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared import weighted
from hexrig_kernels.networks.ops.shared.products import float_product
from hexrig_kernels.window import Window

# The kernel that gives float scores reads the weights once a row, and its sums must fit 32 bits beside the bias.
_MOST_SCORE_ROWS = 8
_MOST_SCORE_DEPTH = 50_000


@dataclass(frozen=True)
class Dense(weighted.Weighted):
    """A fully connected layer along the last axis, with weights (O, I) and bias (O)."""

    channel_axis = -1

    def patches(self, source: Array, fill: int) -> Array:
        return source.reshape(1, -1, source.shape[-1])

    def some_windows(self, source: Array, count: int, random: np.random.Generator) -> Array:
        rows = source.reshape(-1, source.shape[-1])
        return rows[None, random.permutation(len(rows))[:count]]

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        multiply = self.prepared(layer, lambda: float_product(layer.weights))
        return multiply(self.patches(operands[0], 0)[0], layer.bias).reshape(-1, *graph.shape(layer.output))

    def can_give_floats(self, graph: Graph, layer: Layer) -> bool:
        rows = math.prod(graph.shape(layer.output)[:-1])
        return rows <= _MOST_SCORE_ROWS and layer.weights.shape[1] <= _MOST_SCORE_DEPTH

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        sums = self.integer_sums(graph, layer, operands[0])
        if graph.is_float(layer.output):
            return clamped(layer, (sums + layer.bias).astype(np.float32) * _score_scales(graph, layer))
        return weighted.requantized(graph, layer, sums)

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        inputs, output = lowering.in_plain_order(layer)
        float_convolutions.call_direct(lowering, layer, Window(), 1, [*inputs, output])

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph, ((source,), output), (columns, depth) = (
            lowering.graph,
            lowering.in_plain_order(layer),
            layer.weights.shape,
        )
        rows = graph.tensors[layer.output].size // columns
        if graph.is_float(layer.output):
            zero = graph.quantization(layer.inputs[0]).zero
            bias = (layer.bias - zero * layer.weights.sum(1, np.int64)).astype(np.int32)
            constants = scores.pack_weights(layer.weights), bias, _score_scales(graph, layer)
            kernel = scores.Scores(layer.low, layer.high)
            lowering.call(layer.name, kernel, source.reshape(rows, depth), *constants, output.reshape(rows, columns))
        else:
            conv = Convolution.matmul(rows, depth, columns)
            buffers = source.reshape(*conv.input.extents[::-1]), output.reshape(*conv.output.extents[::-1])
            weighted.call_convolution(lowering, layer, conv, buffers, {})


def _score_scales(graph: Graph, layer: Layer) -> Array:
    """For each column of a layer that gives floats, the real value of one unit of its accumulator."""
    return np.asarray(graph.quantization(layer.inputs[0]).scale * np.asarray(layer.weight_scales), np.float32)


def dense(builder: Builder, name: str, source: str, weights: Array, **fields: Any) -> str:
    """Add a product with weights (O, I) along a tensor's last axis."""
    shape, bias = (*builder.shape(source)[:-1], len(weights)), np.zeros(len(weights), np.float32)
    return builder.add(name, Dense(), [source], shape, weights=weights, bias=bias, **fields)
