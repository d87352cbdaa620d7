"""Which tensors get 16 bits whatever the calibration shows: those that lead to the outputs, and those a user names."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import numpy as np

import hexrig
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.passes.quantizing import Forms, gives_floats
from hexrig_kernels.networks.passes.ranges import Form, Ranges

# A wide tensor's channels get scales of their own once the largest is this many times the smallest.
_UNEVEN = 16


def output_forms(ranges: Ranges) -> dict[str, Form]:
    """The last sums of products stay wide, through whatever moves and elementwise layers follow them.

    A Concat among those keeps each part's scale.
    """
    graph, last, summed, forms = ranges.graph, set[str](), set[str](), {}
    for layer in reversed(graph.layers):
        is_open = graph.tensors[layer.output].quantization is None
        readers = [each for each in graph.readers(layer.output) if not each.op.picks_extremes]
        if is_open and all(_passes_on(graph, each) and each.output in last for each in readers):
            last.add(layer.output)
    for layer in graph.layers:
        if layer.op.channel_axis is not None or not summed.isdisjoint(layer.inputs):
            summed.add(layer.output)
        if layer.output not in last or gives_floats(graph, layer):
            continue
        if _joins(layer):
            forms[layer.output] = Form(wide=True, by_channel=True)
        elif _gains_by_widening(graph, layer, follows_sums=layer.output in summed):
            forms[layer.output] = wide_form(ranges, layer.output)
    return forms


def _gains_by_widening(graph: Graph, layer: Layer, *, follows_sums: bool) -> bool:
    if layer.op.channel_axis is not None:
        # A wide result would need a layer of its own for a residual.
        return len(layer.inputs) == 1
    return layer.op.precise(layer) is not None and (follows_sums or any(map(_joins, graph.readers(layer.output))))


def wide_form(ranges: Ranges, tensor: str) -> Form:
    """16 bits, with gains if the channels are uneven."""
    uneven, maker = Form(wide=True, by_channel=True), ranges.graph.maker(tensor)
    if maker and maker.op.only_moves:
        return uneven if _joins(maker) and not ranges.graph.prescribes_quantization else Form(wide=True)
    if ranges.graph.prescribes_quantization or not ranges.has_channels(tensor):
        return Form(wide=True)
    scales = ranges.of(tensor, uneven).scales
    return uneven if np.max(scales) > _UNEVEN * np.min(scales) else Form(wide=True)


def with_form(graph: Graph, forms: Forms, tensor: str, form: Form) -> Forms:
    """Give a tensor this form. A Concat would narrow a wide part again, so that is widened too."""
    joined = _joined_into(graph, tensor) if form.wide else ()
    return {**forms, **dict.fromkeys(joined, Form(wide=True, by_channel=True)), tensor: form}


def _joined_into(graph: Graph, tensor: str) -> Iterator[str]:
    for layer in graph.readers(tensor):
        if layer.op.only_moves and _passes_on(graph, layer) and graph.tensors[layer.output].quantization is None:
            yield from [layer.output] * _joins(layer)
            yield from _joined_into(graph, layer.output)


def named_tensors(graph: Graph, option: str, patterns: str | None) -> set[str]:
    """The results of the layers that match a list of names, which may have wildcards."""
    found: set[str] = set()
    for pattern in patterns.split(",") if patterns else ():
        layers = [x for x in graph.layers if x.name == pattern] or [
            x for x in graph.layers if fnmatchcase(x.name, pattern)
        ]
        if not layers:
            advice = hexrig.suggest(pattern, [layer.name for layer in graph.layers])
            raise hexrig.UsageError(f"{option} names the layer '{pattern}', which the network does not have. {advice}")
        found.update(tensor for layer in layers for tensor in _made_from(graph, layer.output))
    return found


def _made_from(graph: Graph, tensor: str) -> Iterator[str]:
    """A layer that only moves values has the precision of the one that computed them."""
    if (layer := graph.maker(tensor)) is None or graph.tensors[tensor].is_exact:
        return
    if not layer.op.only_moves or layer.op.sets_range() or graph.tensors[tensor].quantization:
        yield tensor
    if layer.op.only_moves:
        for source in layer.inputs:
            yield from _made_from(graph, source)


def _passes_on(graph: Graph, layer: Layer) -> bool:
    return layer.op.takes_wide(graph, layer) if layer.op.only_moves else layer.op.precise(layer) is not None


def _joins(layer: Layer) -> bool:
    return layer.op.only_moves and len(layer.inputs) > 1
