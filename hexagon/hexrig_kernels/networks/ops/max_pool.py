"""MaxPool, and the maxima that are one: GlobalMaxPool and ReduceMax."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.shared.across import with_long_rows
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

    def along(self, axis: int, taps: tuple[tuple[int, ...], ...]) -> "Largest":
        return Largest(axis, taps)


@dataclass(frozen=True)
class Largest(Move):
    """Along one axis, output i is the largest of the inputs `taps[i]`."""

    axis: int
    taps: tuple[tuple[int, ...], ...]

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return np.asarray(operands[0].take(self.taps, self.axis + 1).max(self.axis + 2))

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        source, output = with_long_rows(lowering, layer, self.axis)
        lowering.call(layer.name, LargestRows(), source, np.array(self.taps, np.int32), output)


class LargestRows(Kernel, frozen=True):
    """Takes (inner, axis, outer), and then the taps of each row of the result."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        (inner, index, outer), (source, taps) = output.variables(), inputs
        rows = (
            hl.unsafe_promise_clamped(taps.func[tap, index], 0, source.extents[1] - 1) for tap in range(taps.extents[0])
        )
        output.func[inner, index, outer] = reduce(hl.max, (source.func[inner, row, outer] for row in rows))
        sweep(output, [inner, index, outer], machine, work=taps.extents[0])


# storage_order only concerns the indices, which are refused.
ONNX = {
    "MaxPool": reader(partial(read_pool, MaxPool), *WINDOW_ATTRIBUTES, "ceil_mode", "storage_order", auto_pad=AUTO_PAD),
    "GlobalMaxPool": reader(partial(read_global_pool, MaxPool)),
    "ReduceMax": reader(partial(read_reduction, MaxPool), *REDUCTION_ATTRIBUTES),
}
