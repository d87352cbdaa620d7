"""Rounds the outputs of a float32 network that are integers."""

from collections.abc import Mapping

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.ops.cast import Round


def with_rounded_outputs(graph: Graph, encodings: Mapping[str, Encoding]) -> Graph:
    """Make the rounding a layer, so that the check can tell which values may rightly fall to either side."""
    builder = Builder(dict(graph.tensors), list(graph.layers))
    rounded = {
        name: builder.add(f"{name}.round", Round(step=encodings[name].scale), [tensor])
        for name, tensor in graph.outputs.items()
        if name in encodings and encodings[name].is_short
    }
    return builder.finish(graph.inputs, {**graph.outputs, **rounded})
