"""Gives a convolution's weights 16 bits, by adding the results of a second layer that has what int8 leaves of them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.clip import Clip
from hexrig_kernels.networks.passes.quantizing import Forms
from hexrig_kernels.networks.passes.ranges import Form
from hexrig_kernels.networks.passes.weight_rounding import finest_scales, folded_rows


def with_nearest_weights(quantized: Graph, layer: Layer) -> Layer:
    """The float layer with each weight at the nearest value that int8 can hold."""
    rows, gains = folded_rows(quantized, layer)
    scales = finest_scales(rows)[:, None]
    weights = np.rint(rows / scales) * scales / gains
    return replace(layer, weights=weights.reshape(layer.weights.shape).astype(np.float32))


def split_weights(graph: Graph, forms: Forms, quantized: Graph, results: Collection[str]) -> tuple[Graph, Forms]:
    """Split the layers that give these results. `quantized` is the graph with these forms, and says how they round."""
    builder, forms = Builder(dict(graph.tensors)), dict(forms)
    for layer in graph.layers:
        if layer.output not in results:
            builder.layers.append(layer)
            continue
        source, nearest = layer.inputs[0], with_nearest_weights(quantized, layer)
        if quantized.quantization(source).is_wide:
            # What is left of the weights is so small that bytes of the input will do.
            source = builder.add(f"{layer.name}.bytes", Clip(), [source])
            forms[source] = Form(by_channel=True)
        rest = builder.add(
            f"{layer.name}.rest",
            layer.op,
            [source],
            graph.shape(layer.output),
            weights=layer.weights - nearest.weights,
            bias=np.zeros_like(layer.bias),
        )
        forms[rest] = Form(wide=True)
        builder.layers.append(replace(nearest, inputs=(*layer.inputs, rest)))
    return replace(graph, tensors=builder.tensors, layers=builder.layers), forms
