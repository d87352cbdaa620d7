"""Maps are stored with their channels last, so a Dense layer that reads them flattened gets its weights that way."""

from dataclasses import replace

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import CHANNELS_LAST, Graph, Layer
from hexrig_kernels.networks.ops.dense import Dense
from hexrig_kernels.networks.ops.reshape import Reshape, reshape
from hexrig_kernels.networks.ops.transpose import transpose


def flatten_channels_last(graph: Graph) -> Graph:
    """Reorder the weights of Dense layers that read flattened maps, which saves transposing the maps."""
    builder = Builder(dict(graph.tensors))
    for layer in graph.layers:
        if isinstance(layer.op, Dense) and (flatten := _flattening(graph, layer)):
            maps = flatten.inputs[0]
            weights = layer.weights.reshape(-1, *graph.shape(maps)[1:]).transpose(CHANNELS_LAST)
            pixels = transpose(builder, flatten.name, maps, CHANNELS_LAST)
            flat = reshape(builder, flatten.name, pixels, graph.shape(flatten.output))
            layer = replace(layer, inputs=(flat,), weights=weights.reshape(layer.weights.shape))
        builder.layers.append(layer)
    return builder.finish(graph.inputs, graph.outputs)


def _flattening(graph: Graph, dense: Layer) -> Layer | None:
    source = graph.maker(dense.inputs[0])
    if source is None or not isinstance(source.op, Reshape) or not graph.only_reader(source.output):
        return None
    maps = graph.shape(source.inputs[0])
    flattens = len(maps) == 4 and graph.shape(source.output) == (maps[0], dense.weights.shape[1]) and maps[2:] != (1, 1)
    return source if flattens else None
