"""What a profile says of each layer beside its cost."""

import math

from hexrig import LayerInfo
from hexrig_kernels.machine import HVX_BYTES, VRMPY_PEAK, ceil_div
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.codegen.plan import Buffer, Call
from hexrig_kernels.networks.graph.graph import Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.graph.table import operation


def describe_layers(lowering: Lowering) -> dict[str, LayerInfo]:
    """Describe whatever the plan's calls are named after. Only an int8 network has limits."""
    graph = lowering.graph
    layers = {layer.name: layer for layer in graph.layers}
    described = {}
    for call in lowering.plan.calls:
        if layer := layers.get(call.layer):
            operator, shape, limit = operation(layer), graph.shape(layer.output), _limit(lowering, layer)
        else:
            operator, shape, limit = _helper(call)
        described[call.layer] = LayerInfo(operator, shape, limit if graph.quantized else None)
    return described


def _limit(lowering: Lowering, layer: Layer) -> int:
    """A packet has room for two `vrmpy`, one vector load and one vector store."""
    graph = lowering.graph
    *read, written = (
        graph.tensors[name].size * lowering.dtype(name).itemsize for name in (*layer.inputs, layer.output)
    )
    # A layer that only moves values need not read them all. Each weight is a byte.
    loaded = 0 if isinstance(layer.op, Move) else max(sum(read), layer.weights.size)
    return max(ceil_div(layer.op.multiply_adds(graph, layer), VRMPY_PEAK), ceil_div(max(loaded, written), HVX_BYTES))


def _helper(call: Call) -> tuple[str, tuple[int, ...], int]:
    """A call such as NAME.transpose, which is no layer of the graph."""
    result = call.arguments[-1]
    assert isinstance(result, Buffer)
    written = math.prod(result.shape) * result.dtype.itemsize
    return f"({call.layer.rpartition('.')[2]})", result.shape, ceil_div(written, HVX_BYTES)
