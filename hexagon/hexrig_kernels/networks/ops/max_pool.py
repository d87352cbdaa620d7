"""MaxPool, and the maxima that are one: GlobalMaxPool and ReduceMax."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared.onnx_node import reader
from hexrig_kernels.networks.ops.shared.pooling import (
    REDUCTION_ATTRIBUTES,
    Pool,
    read_global_pool,
    read_pool,
    read_reduction,
)
from hexrig_kernels.networks.ops.shared.windows import AUTO_PAD, WINDOW_ATTRIBUTES, as_maps, combine_taps, windows
from hexrig_kernels.pooling import kernel


@dataclass(frozen=True)
class MaxPool(Pool):
    """The largest value in each window."""

    only_moves = True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return as_maps(combine_taps(windows(operands[0], self.window, -np.inf), np.maximum), graph.shape(layer.output))

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return as_maps(combine_taps(windows(operands[0], self.window, 0), np.maximum), graph.shape(layer.output))

    def expression(self, value: hl.Expr, inside: hl.Expr) -> hl.Expr:
        return hl.maximum(hl.select(inside, value, hl.Float(32).min()))

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        self.call_generator(lowering, layer, kernel.MaxPool, {})


# storage_order only concerns the indices, which are refused.
ONNX = {
    "MaxPool": reader(partial(read_pool, MaxPool), *WINDOW_ATTRIBUTES, "ceil_mode", "storage_order", auto_pad=AUTO_PAD),
    "GlobalMaxPool": reader(partial(read_global_pool, MaxPool)),
    "ReduceMax": reader(partial(read_reduction, MaxPool), *REDUCTION_ATTRIBUTES),
}
