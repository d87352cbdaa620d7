"""Relu and Clip."""

import math
from dataclasses import dataclass, replace

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.wide import Sum


@dataclass(frozen=True)
class Clip(Map):
    """Keeps values between the layer's `low` and `high`. In int8 it also changes a tensor's quantisation."""

    def apply(self, x: Array) -> Array:
        return x

    def expression(self, x: hl.Expr) -> hl.Expr:
        return x

    def precise(self, layer: Layer) -> Operator:
        return Sum()

    def sets_range(self) -> bool:
        return True

    def fuse(self, graph: Graph, source: Layer, layer: Layer) -> Layer | None:
        if not source.op.takes_clamp:
            return None
        low, high = np.clip([source.low, source.high], layer.low, layer.high).tolist()
        return replace(source, low=low, high=high)


def clip(builder: Builder, name: str, source: str, low: float, high: float = math.inf) -> str:
    """Add a layer that keeps a tensor between two limits."""
    return builder.add(name, Clip(), [source], low=min(low, high), high=high)


def _read(node: Node) -> str:
    low, high = node.constant(1, -math.inf).item(), node.constant(2, math.inf).item()
    return clip(node.builder, node.name, node.tensor(), low, high)


ONNX = {"Clip": reader(_read), "Relu": reader(lambda node: clip(node.builder, node.name, node.tensor(), 0.0))}
