"""A rough model of a network's packets on HVX, to weigh what finer forms add to them."""

from hexrig_kernels.machine import HVX_BYTES
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.passes.quantizing import Forms
from hexrig_kernels.networks.passes.ranges import PLAIN, Form

_MULTIPLY_ADDS_A_PACKET = 230
# The packets for a vector of results: of a plain layer, and what each of these adds.
_PLAIN, _PRECISE, _PRECISE_WIDE, _CONVERSION, _TWO_BYTES, _WIDE_STORE = 7, 7, 13, 11, 5, 2
# The packets that a call of one more kernel takes by itself.
_CALL = 300


def estimated_packets(graph: Graph, forms: Forms) -> float:
    """Estimate the packets of a float graph, once it is quantised with these forms."""
    have, total = dict.fromkeys(graph.inputs.values(), PLAIN), 0.0
    for layer in graph.layers:
        inherited = have[layer.inputs[0]] if layer.op.only_moves else PLAIN
        have[layer.output] = forms.get(layer.output, inherited)
        total += _layer_packets(graph, layer, have[layer.output], [have[name] for name in layer.inputs])
    return total


def _layer_packets(graph: Graph, layer: Layer, result: Form, sources: list[Form]) -> float:
    vectors, *read = (graph.tensors[name].size / HVX_BYTES for name in (layer.output, *layer.inputs))
    own = (
        0
        if layer.op.is_view
        else _CALL + vectors * _PLAIN + layer.op.multiply_adds(graph, layer) / _MULTIPLY_ADDS_A_PACKET
    )
    if all(form == PLAIN for form in (result, *sources)):
        return own
    if layer.op.channel_axis is not None:
        total = _CALL + vectors * (_CONVERSION + _WIDE_STORE)
        if sources[0].wide:
            return 2 * (own + _CALL) + read[0] * _TWO_BYTES + total
        adds_apart = sources[1:] and any(form != PLAIN for form in (result, *sources[1:]))
        return own + (total if adds_apart else vectors * _WIDE_STORE * result.wide)
    if layer.op.precise(layer):
        return own + vectors * (_PRECISE_WIDE if result.wide else _PRECISE)
    if layer.op.takes_wide(graph, layer):
        return own + vectors * _WIDE_STORE
    return own + sum(count * _CONVERSION for count, form in zip(read, sources, strict=True) if form.wide)
