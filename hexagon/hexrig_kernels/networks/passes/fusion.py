"""Folds batch norm, biases, activations, padding and residual sums into the layers that do the work.

Each operator's `fuse` says what it can be merged with.
"""

from collections import Counter
from dataclasses import replace

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer


def fuse(graph: Graph) -> Graph:
    """Merge each layer of a float graph with one that feeds it, wherever its operator knows how."""
    builder = Builder(dict(graph.tensors))
    uses = Counter([*graph.outputs.values(), *(name for layer in graph.layers for name in layer.inputs)])
    # The layers whose results have one use, and that no QDQ model tells us to keep.
    fusable: dict[str, Layer] = {}
    for layer in graph.layers:
        for source in reversed([fusable[name] for name in layer.inputs if name in fusable]):
            if merged := layer.op.fuse(graph, source, layer):
                # `finish` drops the source, which nothing reads now.
                layer = replace(merged, output=layer.output)
                break
        builder.layers.append(layer)
        if uses[layer.output] == 1 and graph.tensors[layer.output].quantization is None:
            fusable[layer.output] = layer
    return builder.finish(graph.inputs, graph.outputs)
