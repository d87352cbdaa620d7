"""A constant that a layer reads as a tensor. Importers compute the constants themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.graph.quantization import Quantization


@dataclass(frozen=True)
class Constant(Move):
    """The layer's weights, as a tensor."""

    only_moves = False  # there is no input whose quantisation it could share

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return layer.weights

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        return replace(layer, weights=output.quantize(layer.weights)), output

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        lowering.keep(layer.output, lowering.plain(layer.output), lowering.plan.constant(layer.weights))


def constant(builder: Builder, name: str, value: Array) -> str:
    """Add a tensor that always holds this value."""
    return builder.add(name, Constant(), [], value.shape, weights=value.astype(np.float32))
