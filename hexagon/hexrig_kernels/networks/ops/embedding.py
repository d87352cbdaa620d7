"""The rows of a constant table that a tensor of integers picks. gather.py reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.graph.quantization import Quantization


@dataclass(frozen=True)
class Embedding(Move):
    """Each index becomes that row of the weights. A negative one counts from the end, and one outside is clamped."""

    only_moves = False  # the values come from the weights, and not from the input

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        indices = np.rint(operands[0]).astype(np.int64) - _zero(graph, layer)
        return layer.weights.take(np.where(indices < 0, indices + len(layer.weights), indices), 0, mode="clip")

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        # The calibration may have seen few of the rows.
        output = graph.tensors[layer.output].quantization or Quantization.covering(
            float(layer.weights.min()), float(layer.weights.max()), output.bits
        )
        return replace(layer, weights=output.quantize(layer.weights)), output

    def takes_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def gives_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        (indices,), output = lowering.in_plain_order(layer)
        count, kernel = lowering.graph.tensors[layer.inputs[0]].size, LookUpRows(_zero(lowering.graph, layer))
        lowering.call(
            layer.name, kernel, layer.weights, indices.reshape(count), output.reshape(count, output.shape[-1])
        )


def _zero(graph: Graph, layer: Layer) -> int:
    return 0 if graph.is_float(layer.inputs[0]) else graph.quantization(layer.inputs[0]).zero


class LookUpRows(Kernel, frozen=True):
    """Takes the table, and then the indices with this zero point."""

    zero: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        column, place = at = output.variables()
        table, indices = inputs
        index, rows = hl.i32(indices.func[place]) - self.zero, table.extents[1]
        output.func[at] = table.func[column, hl.clamp(hl.select(index < 0, index + rows, index), 0, rows - 1)]
        sweep(output, at, machine, only_copies=True)
