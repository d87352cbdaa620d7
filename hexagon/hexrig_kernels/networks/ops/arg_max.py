"""ArgMax and ArgMin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import TYPES, Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.shared.across import with_long_rows
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader

_LONGEST_AXIS = 2**16


@dataclass(frozen=True)
class ArgMax(Operator):
    """The place of the largest value along an axis, or of the smallest. Of equal values, the first or the last wins."""

    axis: int
    smallest: bool = False
    last: bool = False

    picks_extremes = True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return self._places(operands[0]).astype(np.float32)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return self._places(operands[0]).astype(graph.quantization(layer.output).dtype)

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        kernel = Search(self.smallest, self.last, lowering.dtype(layer.output).name)
        lowering.call(layer.name, kernel, *with_long_rows(lowering, layer, self.axis))

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        self.lower_float(lowering, layer)

    def takes_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def gives_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def describe(self, layer: Layer) -> str:
        return "ArgMin" if self.smallest else "ArgMax"

    def _places(self, values: Array) -> Array:
        axis, find = self.axis + 1, np.argmin if self.smallest else np.argmax
        places = find(np.flip(values, axis) if self.last else values, axis, keepdims=True)
        return np.asarray(values.shape[axis] - 1 - places if self.last else places)


class Search(Kernel, frozen=True):
    """The kernel of an `ArgMax`, along the middle of three dimensions."""

    smallest: bool
    last: bool
    dtype: str

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        inner, _, outer = at = output.variables()
        source, along, best = inputs[0].func, hl.RDom([(0, inputs[0].extents[1])]), hl.Func("best")
        # HVX selects by a comparison only among values of the same width.
        kind = source.type() if output.is_float else hl.UInt(max(source.type().bits(), TYPES[self.dtype].bits()))
        best[inner, outer] = (hl.cast(kind, source[inner, 0, outer]), hl.cast(kind, 0))
        held, value = best[inner, outer][0], hl.cast(kind, source[inner, along.x, outer])
        low, high = (value, held) if self.smallest else (held, value)
        wins = low <= high if self.last else low < high
        best[inner, outer] = (
            hl.select(wins, value, held),
            hl.select(wins, hl.cast(kind, along.x), best[inner, outer][1]),
        )
        output.func[at] = hl.cast(TYPES[self.dtype], best[inner, outer][1])
        sweep(output, at, machine, work=inputs[0].extents[1])


def _read(smallest: bool, node: Node) -> str:
    builder, shape = node.builder, node.input_shape()
    axis = node.attributes.get("axis", 0) % len(shape)
    if shape[axis] > _LONGEST_AXIS:
        raise UnsupportedError(f"its axis has {shape[axis]:,} places, and the most is {_LONGEST_AXIS:,}")
    op = ArgMax(axis, smallest, bool(node.attributes.get("select_last_index")))
    result = builder.add(node.name, op, [node.tensor()], (*shape[:axis], 1, *shape[axis + 1 :]))
    places = Quantization(1.0, 0, 8 if shape[axis] <= 256 else 16)
    builder.tensors[result] = replace(builder.tensors[result], quantization=places, is_exact=True)
    node.values.integers[node.output] = Encoding("int64")
    return reshape(builder, node.name, result, node.shape)


ONNX = {
    name: reader(partial(_read, name == "ArgMin"), "axis", "keepdims", "select_last_index").on_integers()
    for name in ("ArgMax", "ArgMin")
}
