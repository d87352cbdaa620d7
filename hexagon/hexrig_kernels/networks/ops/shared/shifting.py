"""Picks a layer's weight scales so that shifts alone turn its sums into bytes.

The product that this spares takes a packet for every two vectors of sums, which is much in a shallow layer.
The weights then keep between seven and eight bits.
"""

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.requantize import LONGEST_LATE_SHIFT, LONGEST_LONE_SHIFT

# With more weights in a row, or fewer results, the layer would gain under 2%.
_LONGEST_ROW, _FEWEST_RESULTS = 200, 1024
# So few weights are fine enough with a late shift: their rounding adds less to a result than its own does.
_LONGEST_LATE_ROW = 32


def gains_by_shifting(graph: Graph, layer: Layer, output: Quantization) -> bool:
    """Whether the packets that the layer would save are worth half a bit of its weights."""
    if output.is_wide or len(layer.inputs) > 1 or layer.op.can_give_floats(graph, layer):
        return False
    return layer.weights[0].size <= _LONGEST_ROW and graph.tensors[layer.output].size >= _FEWEST_RESULTS


def shifting_scales(finest: Array, ratio: float, depth: int) -> Array:
    """The finest scales from `finest` up that make powers of two with `ratio`, the input's scale over the output's."""
    exponents = np.ceil(np.log2(finest * ratio))
    is_late = depth <= _LONGEST_LATE_ROW and exponents.max() < 0
    exponents = np.maximum(exponents, -(LONGEST_LATE_SHIFT if is_late else LONGEST_LONE_SHIFT))
    return finest if exponents.max() > 0 else np.asarray(np.exp2(exponents) / ratio)
