"""Spares a convolution the last rows and columns that the pool after it never reaches."""

from dataclasses import replace

from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.ops.conv import Conv
from hexrig_kernels.networks.ops.shared.pooling import Pool
from hexrig_kernels.window import Axis, Window


def trim_unread(graph: Graph) -> Graph:
    """Drop such rows and columns, as far as they lie over the convolution's padding."""
    tensors, layers = dict(graph.tensors), []
    for layer in graph.layers:
        reader = graph.only_reader(layer.output)
        if isinstance(layer.op, Conv) and len(layer.inputs) == 1 and reader and isinstance(reader.op, Pool):
            (batch, _, height, width), own, pool = graph.shape(layer.inputs[0]), layer.op.window, reader.op.window
            window = Window(_trim(own.x, width, pool.x), _trim(own.y, height, pool.y))
            shape = (batch, len(layer.weights), *window.outputs(width, height)[::-1])
            tensors[layer.output] = replace(tensors[layer.output], shape=shape)
            layer = replace(layer, op=replace(layer.op, window=window))
        layers.append(layer)
    return replace(graph, tensors=tensors, layers=layers)


def _trim(axis: Axis, extent: int, pool: Axis) -> Axis:
    read = pool.reach(pool.outputs(axis.outputs(extent))) - pool.before
    if pool.after or read < 1:
        return axis
    return replace(axis, after=max(axis.reach(read) - axis.before - extent, 0))
