"""Folds batch norm, biases, activations, padding and residual sums into the layers that do the work."""

from collections import Counter
from dataclasses import replace

import numpy as np

from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.building import Builder
from hexrig_kernels.networks.graph import CHANNELS_LAST, Graph, Layer
from hexrig_kernels.window import Window


def fuse(graph: Graph) -> Graph:
    builder = Builder(dict(graph.tensors))
    uses = Counter([*graph.outputs.values(), *(name for layer in graph.layers for name in layer.inputs)])
    # The layers whose results have one use, and that no QDQ model tells us to keep.
    fusable: dict[str, Layer] = {}
    for layer in graph.layers:
        for source in reversed([fusable[name] for name in layer.inputs if name in fusable]):
            merges = (merge(graph, source, layer) for merge in _MERGES)
            if merged := next(filter(None, merges), None):
                # `finish` drops the source, which nothing reads now.
                layer = replace(merged, output=layer.output)
                break
            if _flattens_maps(graph, source, layer):
                layer = _read_channels_last(builder, source, layer)
        builder.layers.append(layer)
        if uses[layer.output] == 1 and graph.tensors[layer.output].quantization is None:
            fusable[layer.output] = layer
    return builder.finish(graph.inputs, graph.outputs)


def _clamp(graph: Graph, source: Layer, layer: Layer) -> Layer | None:
    takes_clamp = isinstance(source.op, ops.Conv | ops.Dense | ops.MatMul | ops.Affine | ops.Binary | ops.Map)
    if layer.op != ops.Map("clip") or not takes_clamp:
        return None
    low, high = np.clip([source.low, source.high], layer.low, layer.high).tolist()
    return replace(source, low=low, high=high)


def _scale_and_shift(graph: Graph, source: Layer, layer: Layer) -> Layer | None:
    shape = graph.shape(layer.output)
    if not isinstance(layer.op, ops.Affine) or source.is_clamped or shape != graph.shape(source.output):
        return None
    if isinstance(source.op, ops.Affine):
        return replace(source, weights=source.weights * layer.weights, bias=source.bias * layer.weights + layer.bias)
    if not isinstance(source.op, ops.Conv | ops.Dense) or len(source.inputs) > 1:
        return None
    if layer.weights.size != layer.weights.shape[1 if isinstance(source.op, ops.Conv) else -1]:
        return None
    scale, shift = layer.weights.ravel(), layer.bias.ravel()
    return replace(
        source,
        weights=source.weights * scale.reshape(-1, *[1] * (source.weights.ndim - 1)),
        bias=source.bias * scale + shift,
        weight_scales=None if source.weight_scales is None else source.weight_scales * np.abs(scale),
    )


def _residual(graph: Graph, source: Layer, layer: Layer) -> Layer | None:
    is_plain_conv = isinstance(source.op, ops.Conv) and source.op.groups == 1 and len(source.inputs) == 1
    if layer.op != ops.Binary("add") or not is_plain_conv or source.is_clamped:
        return None
    (other,) = (name for name in layer.inputs if name != source.output)
    if graph.shape(other) != graph.shape(source.output):
        return None
    return replace(source, inputs=(*source.inputs, other))


def _gate(graph: Graph, source: Layer, layer: Layer) -> Layer | None:
    if layer.op != ops.Binary("mul") or not isinstance(source.op, ops.Map) or source.op.gated or source.is_clamped:
        return None
    return replace(source, op=replace(source.op, gated=True)) if source.inputs[0] in layer.inputs else None


def _padding(graph: Graph, source: Layer, layer: Layer) -> Layer | None:
    pad, conv = source.op, layer.op
    if not isinstance(conv, ops.Conv) or not isinstance(pad, ops.Select):
        return None
    before = [-start for start in pad.starts]
    after = np.subtract(graph.shape(source.output), graph.shape(source.inputs[0])) - before
    with_zeros = pad == ops.Select(pad.starts, (1, 1, 1, 1))
    if not with_zeros or any([*before[:2], *after[:2]]) or min(*before, *after) < 0:
        return None
    y, x = (
        replace(axis, before=axis.before + before[index], after=axis.after + int(after[index]))
        for index, axis in ((2, conv.window.y), (3, conv.window.x))
    )
    return replace(layer, op=replace(conv, window=Window(x, y)), inputs=source.inputs)


_MERGES = (_clamp, _scale_and_shift, _residual, _gate, _padding)


def _flattens_maps(graph: Graph, source: Layer, layer: Layer) -> bool:
    if not isinstance(layer.op, ops.Dense) or not isinstance(source.op, ops.Reshape):
        return False
    maps = graph.shape(source.inputs[0])
    return len(maps) == 4 and graph.shape(source.output) == (maps[0], layer.weights.shape[1]) and maps[2:] != (1, 1)


def _read_channels_last(builder: Builder, flatten: Layer, dense: Layer) -> Layer:
    """Maps are stored with their channels last. Reordering the weights to match saves transposing the maps."""
    maps = flatten.inputs[0]
    weights = dense.weights.reshape(-1, *builder.shape(maps)[1:]).transpose(CHANNELS_LAST)
    flat = builder.reshape(
        flatten.name, builder.transpose(flatten.name, maps, CHANNELS_LAST), builder.shape(flatten.output)
    )
    return replace(dense, inputs=(flat,), weights=weights.reshape(dense.weights.shape))
