"""Turns a float graph into an int8 graph. Each operator's `quantize` deals with its own constants and limits."""

from collections.abc import Callable
from dataclasses import replace

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Tensor
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.clip import Clip
from hexrig_kernels.networks.passes.calibration import Statistics

# What a layer that gives floats is offered, since it has no scale to meet.
_FINEST = Quantization(2.0**-64, 0)


def quantize(graph: Graph, statistics: Callable[[str], Statistics]) -> Graph:
    """Turn a float graph into an int8 one.

    `statistics` says what a tensor held in calibration. It is only asked about what the model leaves open.
    """
    wanted, floats = _wanted_quantizations(graph, statistics), _float_results(graph)
    builder = Builder(dict(graph.tensors))
    result = Graph(graph.inputs, graph.outputs, builder.tensors, builder.layers, quantized=True)
    # The means would make a QDQ model's results depend on the calibration inputs.
    corrects_bias = not graph.prescribes_quantization

    def assign(tensor: str, quantization: Quantization) -> None:
        builder.tensors[tensor] = Tensor(builder.shape(tensor), quantization)

    def rescaled(tensor: str, quantization: Quantization) -> str:
        if result.quantization(tensor) != quantization:
            tensor = builder.add(f"{tensor}.rescale", Clip(), [tensor])
            assign(tensor, quantization)
        return tensor

    for tensor in graph.inputs.values():
        assign(tensor, wanted.get(tensor) or statistics(tensor).whole_range())
    for layer in graph.layers:
        if floats.isdisjoint(layer.inputs):
            output = _FINEST if layer.output in floats else wanted.get(layer.output)
            if layer.op.only_moves:
                output = output or result.quantization(layer.inputs[0])
                layer = replace(layer, inputs=tuple(rescaled(tensor, output) for tensor in layer.inputs))
            output = output or _calibrated(graph, layer.output, statistics)
            has_weights = layer.op.channel_axis is not None
            means = statistics(layer.output).input_means if has_weights and corrects_bias else None
            layer, output = layer.op.quantize(result, layer, output, means)
            if layer.output not in floats:
                assign(layer.output, output)
        builder.layers.append(layer)
    return result


def _float_results(graph: Graph) -> set[str]:
    """A final Dense layer and a final Softmax give floats: in bytes, the best two scores would often tie."""
    found: set[str] = set()
    for layer in graph.layers:
        if found.intersection(layer.inputs) or (
            layer.op.can_give_floats(graph, layer) and _is_final(graph, layer.output)
        ):
            found.add(layer.output)
    return found


def _is_final(graph: Graph, tensor: str) -> bool:
    """Whether nothing but views and Softmax lie between the tensor and the outputs, and nothing is prescribed."""
    return graph.tensors[tensor].quantization is None and all(
        (reader.op.is_view or reader.op.gives_probabilities) and _is_final(graph, reader.output)
        for reader in graph.readers(tensor)
    )


def _calibrated(graph: Graph, tensor: str, statistics: Callable[[str], Statistics]) -> Quantization:
    seen = statistics(tensor)
    return seen.whole_range() if _extremes_matter(graph, tensor) else seen.least_error()


def _extremes_matter(graph: Graph, tensor: str) -> bool:
    """The largest score is the answer, so scores are never cut off."""
    return tensor in graph.outputs.values() or any(
        reader.op.gives_probabilities or (reader.op.is_view and _extremes_matter(graph, reader.output))
        for reader in graph.readers(tensor)
    )


def _wanted_quantizations(graph: Graph, statistics: Callable[[str], Statistics]) -> dict[str, Quantization]:
    """Those that the model prescribes, and those that spare a later layer from rescaling its input."""
    wanted = {name: tensor.quantization for name, tensor in graph.tensors.items() if tensor.quantization}
    for layer in reversed(graph.layers):
        if layer.op.sets_range() and layer.output not in wanted:
            wanted[layer.output] = _calibrated(graph, layer.output, statistics)
        if layer.output in wanted and (layer.op.sets_range() or layer.op.only_moves):
            for tensor in filter(graph.only_reader, layer.inputs):
                wanted.setdefault(tensor, wanted[layer.output])
    return wanted
