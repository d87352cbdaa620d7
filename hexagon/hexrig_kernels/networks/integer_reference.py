"""A quantised graph's results, in NumPy. Every target must give these very bits."""

from collections.abc import Mapping, Sequence

import numpy as np

from hexrig import Array
from hexrig_kernels.add.kernel import add_reference
from hexrig_kernels.networks import evaluation, fixed_point
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.fixed_point import FixedPoint
from hexrig_kernels.networks.graph import Graph, Layer
from hexrig_kernels.networks.kernels.reductions import (
    GAP_FRACTION_BITS,
    PROBABILITY_BITS,
    RECIPROCAL_BITS,
    RESCALE_BITS,
)
from hexrig_kernels.pooling.arithmetic import Division
from hexrig_kernels.requantize import requantize_reference
from hexrig_kernels.shape import Shape


def evaluate(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Inputs are uint8 and outputs float32. Both have a first axis for separate calls."""
    results = evaluation.outputs(graph, inputs, _arithmetic)
    steps = {name: graph.tensors[tensor].quantization for name, tensor in graph.outputs.items()}
    return {name: found.dequantize(array) if (found := steps[name]) else array for name, array in results.items()}


def _arithmetic(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    match layer.op:
        case ops.Conv(window) if filters := fixed_point.depthwise_filters(graph, layer):
            zero = graph.quantization(layer.inputs[0]).zero
            return evaluation.by_tap(operands[0], window, zero, graph.shape(layer.output), filters.reference)
        case ops.Conv() | ops.Dense():
            return _weighted(graph, layer, operands)
        case ops.MatMul():
            left, right = (_centred(graph, *pair, np.float64) for pair in zip(layer.inputs, operands, strict=True))
            rescale, output = fixed_point.rescale(graph, layer), fixed_point.output_range(graph, layer)
            return requantize_reference((left @ right).astype(np.int64), rescale, output)
        case ops.Affine() | ops.Binary():
            if addition := fixed_point.addition(graph, layer):
                return add_reference(operands[0], operands[1], addition)
            return _elementwise(layer, FixedPoint.of(graph, layer), operands)
        case ops.Map() as function:
            return fixed_point.map_table(graph, layer, function).take(operands[0])
        case ops.Pool(_, window):
            shape = Shape(*(graph.shape(layer.inputs[0])[axis] for axis in ops.CHANNELS_LAST[::-1]))
            sums, counts = evaluation.window_sums(operands[0].astype(np.int32), window, graph.shape(layer.output))
            return Division.of(shape, window, fixed_point.averaging(graph, layer)).reference(sums, counts)
        case ops.Softmax(axis):
            return _softmax(graph, layer, operands[0], axis + 1)
    return layer.weights


def _centred(graph: Graph, tensor: str, values: Array, dtype: type[np.floating]) -> Array:
    return np.subtract(values, graph.quantization(tensor).zero, dtype=dtype)


def _weighted(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    # Only floats get fast matrix products. They are exact while every partial sum fits the mantissa.
    weights = layer.weights.astype(np.float32)
    dtype = np.float32 if 255 * np.abs(weights).reshape(len(weights), -1).sum(1).max() < 2**24 else np.float64
    source = _centred(graph, layer.inputs[0], operands[0], dtype)
    sums = evaluation.products(layer, source, weights.astype(dtype, copy=False), graph.shape(layer.output))
    totals = sums.astype(np.int32) + layer.bias
    if graph.tensors[layer.output].quantization is None:
        scores = totals.astype(np.float32) * fixed_point.score_scales(graph, layer)
        return np.asarray(np.clip(scores, np.float32(layer.low), np.float32(layer.high)))
    term = fixed_point.residual(graph, layer)
    result = requantize_reference(
        totals,
        fixed_point.rescale(graph, layer),
        fixed_point.output_range(graph, layer),
        (term, np.moveaxis(operands[1], 2, -1)) if term else None,
    )
    return np.moveaxis(result, -1, 2) if isinstance(layer.op, ops.Conv) else result


def _elementwise(layer: Layer, fixed: FixedPoint, operands: Sequence[Array]) -> Array:
    shift, low, high, *zeros = fixed.numbers.tolist()
    a, *others = (values.astype(np.int64) - zero for values, zero in zip(operands, zeros, strict=True))
    match layer.op:
        case ops.Binary("mul"):
            total = a * others[0] * fixed.multipliers[0]
        case ops.Binary("div"):
            total = a * fixed.multipliers[operands[1]]
        case ops.Binary():
            total = a * fixed.multipliers[0] + others[0] * fixed.multipliers[1]
        case _:
            total = a * fixed.multipliers
    return np.asarray(np.clip((total + fixed.offsets) >> shift, low, high), np.uint8)


def _softmax(graph: Graph, layer: Layer, scores: Array, axis: int) -> Array:
    tables, gaps = fixed_point.softmax_powers(graph, layer).astype(np.int64), scores.max(axis, keepdims=True) - scores
    if scores.dtype == np.uint8:
        powers = tables[0, gaps]
    else:
        high, low = np.divmod(np.minimum(gaps * 2**GAP_FRACTION_BITS, 2**16 - 1).astype(np.int32), 256)
        powers = tables[0, high] * tables[1, low] >> PROBABILITY_BITS
    reciprocal = (1 << RECIPROCAL_BITS) // powers.sum(axis, keepdims=True)
    shares = _rounding_shift(powers * reciprocal, RECIPROCAL_BITS - PROBABILITY_BITS)
    if graph.tensors[layer.output].quantization is None:
        return np.asarray(np.ldexp(shares.astype(np.float32), -PROBABILITY_BITS))
    multiplier, zero = fixed_point.softmax_rescaling(graph, layer).tolist()
    steps = _rounding_shift(shares * multiplier, PROBABILITY_BITS + RESCALE_BITS)
    return np.asarray(np.minimum(steps + zero, 255), np.uint8)


def _rounding_shift(values: Array, bits: int) -> Array:
    return np.asarray(values + (1 << bits - 1) >> bits)
