"""A scale and a shift by constants: BatchNormalization, and any Add, Sub, Mul or Div with a constant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.reshape import with_rank
from hexrig_kernels.networks.ops.shared.elementwise import Arithmetic
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.wide import Sum


@dataclass(frozen=True)
class Affine(Arithmetic):
    """Computes input * weights + bias. All three have one rank, and they broadcast."""

    def constants(self, layer: Layer) -> list[Array]:
        return [layer.weights, layer.bias]

    def apply(self, x: Array, weights: Array, bias: Array) -> Array:
        return np.asarray(x * weights + bias)

    def expression(self, x: hl.Expr, weights: hl.Expr, bias: hl.Expr) -> hl.Expr:
        return x * weights + bias

    def factors(self, layer: Layer, sources: Sequence[Quantization]) -> tuple[Array, int]:
        return sources[0].scale * layer.weights.astype(np.float64), 255

    def integer_total(self, stored: Sequence[Array], centred: Sequence[Array], multipliers: Array) -> Array:
        return np.asarray(centred[0] * multipliers)

    def total_expression(self, stored: Sequence[hl.Expr], centred: Sequence[hl.Expr], multipliers: Any) -> hl.Expr:
        return hl.i32(centred[0]) * multipliers

    def precise(self, layer: Layer) -> Operator:
        return Sum()

    def fuse(self, graph: Graph, source: Layer, layer: Layer) -> Layer | None:
        if source.is_clamped or graph.shape(layer.output) != graph.shape(source.output):
            return None
        if isinstance(source.op, Affine):
            bias = source.bias * layer.weights + layer.bias
            return replace(source, weights=source.weights * layer.weights, bias=bias)
        is_factor = layer.weights.size == 1 and layer.weights.item() > 0 and not layer.bias.any()
        if is_factor and (scaled := source.op.scaled(layer.weights.item())):
            return replace(source, op=scaled)
        axis = source.op.channel_axis
        if axis is None or len(source.inputs) > 1 or layer.weights.size != layer.weights.shape[axis]:
            return None
        scale, shift = layer.weights.ravel(), layer.bias.ravel()
        return replace(
            source,
            weights=source.weights * scale.reshape(-1, *[1] * (source.weights.ndim - 1)),
            bias=source.bias * scale + shift,
            weight_scales=None if source.weight_scales is None else source.weight_scales * np.abs(scale),
        )


def affine(builder: Builder, name: str, source: str, weights: Array | float, bias: Array | float) -> str:
    """Add a layer that multiplies a tensor by one constant and adds another."""
    shape = np.broadcast_shapes(builder.shape(source), np.shape(weights), np.shape(bias))
    scale, shift = (np.array(part, np.float32, ndmin=len(shape)) for part in np.broadcast_arrays(weights, bias))
    source = with_rank(builder, name, source, len(shape))
    return builder.add(name, Affine(), [source], shape, weights=scale, bias=shift)


def batch_norm(builder: Builder, name: str, source: str, parameters: Sequence[Array], epsilon: float) -> str:
    """Add a batch normalisation along axis 1. The parameters are gamma, beta, the mean and the variance."""
    gamma, beta, mean, variance = parameters
    scale = gamma / np.sqrt(variance.astype(np.float64) + epsilon)
    shape = scale.shape + (1,) * (len(builder.shape(source)) - 1 - scale.ndim)
    return affine(builder, name, source, scale.reshape(shape), (beta - mean * scale).reshape(shape))


def _read_batch_norm(node: Node) -> str:
    parameters = [node.constant(index) for index in range(1, 5)]
    return batch_norm(node.builder, node.name, node.tensor(), parameters, node.attributes.get("epsilon", 1e-5))


ONNX = {
    "BatchNormalization": reader(_read_batch_norm, "epsilon", "momentum", training_mode=[0]),
    "Neg": reader(lambda node: affine(node.builder, node.name, node.tensor(), -1, 0)),
}
