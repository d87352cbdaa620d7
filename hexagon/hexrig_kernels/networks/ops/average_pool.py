"""AveragePool, and the means that are one: GlobalAveragePool and ReduceMean. ReduceSum is a multiple of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import CHANNELS_LAST, Graph, Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.resize import Interpolate
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.shared.pooling import (
    REDUCTION_ATTRIBUTES,
    Pool,
    read_global_pool,
    read_pool,
    read_reduction,
)
from hexrig_kernels.networks.ops.shared.windows import AUTO_PAD, WINDOW_ATTRIBUTES, as_maps, combine_taps, windows
from hexrig_kernels.pooling import kernel
from hexrig_kernels.pooling.arithmetic import Averaging, Division
from hexrig_kernels.shape import Shape

# An average's scale is at most this much finer than its input's, which keeps its multiplier within 32 bits.
_FINEST = 128


@dataclass(frozen=True)
class AveragePool(Pool):
    """The mean of each window."""

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        sums, counts = self._sums(graph, layer, operands[0].astype(np.float64))
        return np.asarray(sums / counts, operands[0].dtype)

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        return layer, output.at_least(graph.quantization(layer.inputs[0]).scale / _FINEST)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        shape = Shape(*(graph.shape(layer.inputs[0])[axis] for axis in CHANNELS_LAST[::-1]))
        division = Division.of(shape, self.window, _averaging(graph, layer))
        return division.reference(*self._sums(graph, layer, operands[0].astype(np.int32)))

    def along(self, axis: int, taps: tuple[tuple[int, ...], ...]) -> Interpolate:
        return Interpolate(axis, taps)

    def expression(self, value: hl.Expr, inside: hl.Expr) -> hl.Expr:
        return hl.sum(hl.select(inside, value, 0.0)) / hl.f32(hl.sum(hl.i32(inside)))

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        self.call_generator(lowering, layer, kernel.AveragePool, vars(_averaging(lowering.graph, layer)))

    def _sums(self, graph: Graph, layer: Layer, maps: Array) -> tuple[Array, Array]:
        """The sum under each window, and how many of its taps lie inside the map."""
        inside = np.ones((1, 1, 1, *maps.shape[-2:]), maps.dtype)
        sums, counts = (combine_taps(windows(each, self.window, 0), np.add) for each in (maps, inside))
        return as_maps(sums, graph.shape(layer.output)), counts[0, :, :, 0]


def _averaging(graph: Graph, layer: Layer) -> Averaging:
    source, output = graph.quantization(layer.inputs[0]), graph.quantization(layer.output)
    return Averaging(source.scale / output.scale, source.zero, output.zero)


def _read_sum(node: Node) -> str:
    terms = math.prod(node.input_shape()) // math.prod(node.shape)
    return affine(node.builder, node.name, read_reduction(AveragePool, node), terms, 0)


ONNX = {
    "AveragePool": reader(
        partial(read_pool, AveragePool), *WINDOW_ATTRIBUTES, "ceil_mode", "count_include_pad", auto_pad=AUTO_PAD
    ),
    "GlobalAveragePool": reader(partial(read_global_pool, AveragePool)),
    "ReduceMean": reader(partial(read_reduction, AveragePool), *REDUCTION_ATTRIBUTES),
    "ReduceSum": reader(_read_sum, *REDUCTION_ATTRIBUTES),
}
