"""Runs a graph in NumPy, by its operators' references. Every array has one more axis, in front, for separate calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from hexrig import Array, UsageError
from hexrig_kernels.networks.graph.graph import Graph, Layer

Arrays = Mapping[str, Array]
Arithmetic = Callable[[Graph, Layer, Sequence[Array]], Array]

# Calls are evaluated together until the largest tensor has this many values, which keeps the work in the cache.
_VALUES_AT_ONCE = 1 << 18


def reference(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    """Compute one layer, in integers if the graph is quantised."""
    if graph.quantized:
        return layer.op.integer_reference(graph, layer, operands)
    return clamped(layer, layer.op.float_reference(graph, layer, operands))


def clamped(layer: Layer, values: Array) -> Array:
    """Apply the layer's clamp to real values."""
    return np.clip(values, np.float32(layer.low), np.float32(layer.high)) if layer.is_clamped else values


def count_calls(inputs: Arrays) -> int:
    """The number of calls for which every input has values."""
    return min(map(len, inputs.values()), default=1)


def tensors(graph: Graph, inputs: Arrays, arithmetic: Arithmetic = reference) -> Iterator[tuple[str, Array]]:
    """Yield every tensor's name and values, for a few calls at a time. `inputs` goes by buffer name."""
    calls = count_calls(inputs)
    at_once = max(1, _VALUES_AT_ONCE // max(tensor.size for tensor in graph.tensors.values()))
    last_reader = {name: layer for layer in graph.layers for name in layer.inputs}
    for first in range(0, calls, at_once):
        count = min(at_once, calls - first)
        values = {
            tensor: inputs[name][first : first + count].reshape(count, *graph.shape(tensor))
            for name, tensor in graph.inputs.items()
        }
        yield from values.items()
        for layer in graph.layers:
            with np.errstate(all="ignore"):
                result = arithmetic(graph, layer, [values[name] for name in layer.inputs])
            values[layer.output] = _fitted(layer, result, (count, *graph.shape(layer.output)))
            yield layer.output, values[layer.output]
            for name in set(layer.inputs):
                if last_reader[name] is layer:
                    del values[name]


def _fitted(layer: Layer, result: Array | None, shape: tuple[int, ...]) -> Array:
    who = f"The reference of the operator {type(layer.op).__name__}"
    if result is None:
        raise UsageError(f"{who} returned nothing for '{layer.name}'.")
    try:
        return np.broadcast_to(result, shape)
    except ValueError:
        raise UsageError(f"{who} gave the shape {result.shape} for '{layer.name}', not {shape}.") from None


def evaluate(
    graph: Graph,
    inputs: Arrays,
    arithmetic: Arithmetic = reference,
    watch: Callable[[str, Array], None] | None = None,
) -> dict[str, Array]:
    """Return the outputs, as floats. A quantised graph takes integers. `watch` is shown every tensor on the way."""
    found: dict[str, list[Array]] = {tensor: [] for tensor in graph.outputs.values()}
    for tensor, values in tensors(graph, inputs, arithmetic):
        if watch:
            watch(tensor, values)
        if tensor in found:
            found[tensor].append(values if graph.is_float(tensor) else graph.quantization(tensor).dequantize(values))
    return {name: np.concatenate(found[tensor]) for name, tensor in graph.outputs.items()}
