"""Runs a graph in NumPy, by its operators' references. Every array has one more axis, in front, for separate calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import threadpoolctl

from hexrig import Array, UsageError
from hexrig_kernels.networks.graph.graph import Graph, Layer

T = TypeVar("T")
Arrays = Mapping[str, Array]
Arithmetic = Callable[[Graph, Layer, Sequence[Array]], Array]

# Calls are evaluated together until the largest tensor has this many values, which keeps the work in the cache.
_VALUES_AT_ONCE = 1 << 18
# The weights are read once for all those calls, so a network with many takes more.
_WEIGHTS_TO_A_VALUE, _MOST_VALUES = 8, 1 << 22
# More threads would mostly wait for Python's lock, and each holds tensors of its own.
_MOST_THREADS = 8


def reference(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    """Compute one layer, in integers if the graph is quantised."""
    if graph.quantized:
        return layer.op.integer_reference(graph, layer, operands)
    result = layer.op.float_reference(graph, layer, operands)
    # Sums of products are new arrays, where another result may be a view of its operand.
    return clamped(layer, result, in_place=layer.op.channel_axis is not None)


def clamped(layer: Layer, values: Array, *, in_place: bool = False) -> Array:
    """Apply the layer's clamp to real values."""
    if not layer.is_clamped:
        return values
    return np.asarray(np.clip(values, np.float32(layer.low), np.float32(layer.high), values if in_place else None))


def count_calls(inputs: Arrays) -> int:
    """The number of calls for which every input has values."""
    return min(map(len, inputs.values()), default=1)


def calls_at_once(graph: Graph) -> int:
    """How many calls are evaluated together."""
    weights = min(sum(layer.weights.size for layer in graph.layers) // _WEIGHTS_TO_A_VALUE, _MOST_VALUES)
    return max(1, max(_VALUES_AT_ONCE, weights) // max(tensor.size for tensor in graph.tensors.values()))


def quantized_inputs(graph: Graph, inputs: Arrays) -> dict[str, Array]:
    """Turn real inputs into the integers that a quantised graph takes."""
    return {name: graph.quantization(tensor).quantize(inputs[name]) for name, tensor in graph.inputs.items()}


def groups_of_calls(graph: Graph, inputs: Arrays) -> list[Arrays]:
    """Cut the inputs into those of a few calls each."""
    step, calls = calls_at_once(graph), count_calls(inputs)
    starts = range(0, calls, step)
    return [{name: x[first : min(first + step, calls)] for name, x in inputs.items()} for first in starts]


def with_spent_tensors(graph: Graph) -> Iterator[tuple[Layer, set[str]]]:
    """Yield each layer, with the tensors that no later one reads."""
    last_reader = {name: layer for layer in graph.layers for name in layer.inputs}
    return ((layer, {name for name in layer.inputs if last_reader[name] is layer}) for layer in graph.layers)


def tensors(graph: Graph, inputs: Arrays, arithmetic: Arithmetic = reference) -> Iterator[tuple[str, Array]]:
    """Yield every tensor's name and values, for a few calls at a time. `inputs` goes by buffer name."""
    for group in groups_of_calls(graph, inputs):
        count = count_calls(group)
        values = {tensor: group[name].reshape(count, *graph.shape(tensor)) for name, tensor in graph.inputs.items()}
        yield from values.items()
        for layer, spent in with_spent_tensors(graph):
            values[layer.output] = computed(graph, layer, [values[name] for name in layer.inputs], count, arithmetic)
            yield layer.output, values[layer.output]
            for name in spent:
                del values[name]


def computed(
    graph: Graph, layer: Layer, operands: Sequence[Array], calls: int, arithmetic: Arithmetic = reference
) -> Array:
    """Compute one layer for so many calls, or say what is wrong with its reference."""
    with np.errstate(all="ignore"):
        result: Array | None = arithmetic(graph, layer, operands)
    shape = calls, *graph.shape(layer.output)
    who = f"The reference of the operator {type(layer.op).__name__}"
    if result is None:
        raise UsageError(f"{who} returned nothing for '{layer.name}'.")
    try:
        return np.broadcast_to(result, shape)
    except ValueError:
        raise UsageError(f"{who} gave the shape {result.shape} for '{layer.name}', not {shape}.") from None


def _in_groups(graph: Graph, inputs: Arrays, work: Callable[[Arrays], T], *, in_order: bool = False) -> list[T]:
    """Call `work` with the inputs of a few calls at a time, and return its results in order.

    The threads that the matrix products would have share the groups instead, so that everything else is shared too.
    """
    groups = groups_of_calls(graph, inputs)
    if in_order or len(groups) == 1:
        return list(map(work, groups))
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    threads = min(max((each["num_threads"] for each in blas.info()), default=1), _MOST_THREADS)
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, groups))


def evaluate_and_watch(
    graph: Graph, inputs: Arrays, watch: Callable[[str, Array], T], arithmetic: Arithmetic = reference
) -> tuple[dict[str, Array], dict[str, list[T]]]:
    """Return the outputs, and what `watch` made of each tensor in each group of calls."""

    def work(group: Arrays) -> tuple[dict[str, Array], dict[str, T]]:
        outputs, seen = {}, {}
        for tensor, values in tensors(graph, group, arithmetic):
            seen[tensor] = watch(tensor, values)
            if tensor in graph.outputs.values():
                outputs[tensor] = values if graph.is_float(tensor) else graph.quantization(tensor).dequantize(values)
        return outputs, seen

    # Another arithmetic may draw random numbers, whose order must repeat.
    found = _in_groups(graph, inputs, work, in_order=arithmetic is not reference)
    outputs = {name: np.concatenate([each[tensor] for each, _ in found]) for name, tensor in graph.outputs.items()}
    return outputs, {tensor: [seen[tensor] for _, seen in found] for tensor in found[0][1]}


def evaluate(graph: Graph, inputs: Arrays, arithmetic: Arithmetic = reference) -> dict[str, Array]:
    """Return the outputs, as floats. A quantised graph takes integers."""
    return evaluate_and_watch(graph, inputs, lambda *_: None, arithmetic)[0]
