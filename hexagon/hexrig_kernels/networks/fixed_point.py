"""The integers that stand for a quantised layer's real numbers. The reference and the kernels both start from these."""

import math
from dataclasses import dataclass

import numpy as np

from hexrig import Array
from hexrig_kernels.add.kernel import MAX_RATIO, Addition
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.networks import float_reference
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer
from hexrig_kernels.networks.kernels.reductions import GAP_FRACTION_BITS, PROBABILITY_BITS, RESCALE_BITS
from hexrig_kernels.pooling.arithmetic import Averaging
from hexrig_kernels.requantize import OutputRange, Rescale, Residual

_BYTES = np.arange(256)
# One step of an operand then moves the result across its whole range, so a larger multiplier would change nothing.
_LARGEST_MULTIPLIER = 2.0**12


def output_range(graph: Graph, layer: Layer) -> OutputRange:
    return OutputRange(graph.quantization(layer.output).zero, *graph.clamp(layer))


def multipliers(graph: Graph, layer: Layer) -> Array:
    """For each channel of a Conv, Dense or MatMul layer, the output steps in one step of its accumulator."""
    other = graph.quantization(layer.inputs[1]).scale if layer.weight_scales is None else layer.weight_scales
    return np.atleast_1d(graph.quantization(layer.inputs[0]).scale * other / graph.quantization(layer.output).scale)


def residual(graph: Graph, layer: Layer) -> Residual | None:
    if not isinstance(layer.op, ops.Conv) or len(layer.inputs) == 1:
        return None
    steps = graph.quantization(layer.inputs[1])
    return Residual(steps.scale / graph.quantization(layer.output).scale, steps.zero)


def rescale(graph: Graph, layer: Layer) -> Rescale:
    result = Rescale.of(multipliers(graph, layer), with_residual=residual(graph, layer) is not None)
    if isinstance(layer.op, ops.MatMul):
        result.require_fits(np.array([255 * 255 * graph.shape(layer.inputs[0])[-1]]))
    return result


def depthwise_filters(graph: Graph, layer: Layer) -> Filters | None:
    """For the layers that the depthwise operator takes. It has an arithmetic of its own."""
    if not layer.is_depthwise:
        return None
    zero = graph.quantization(layer.inputs[0]).zero
    return Filters.of(layer.weights[:, 0], layer.bias, multipliers(graph, layer), zero, output_range(graph, layer))


def addition(graph: Graph, layer: Layer) -> Addition | None:
    """For the sums and differences that the add operator can take: those that do not broadcast."""
    if layer.op not in (ops.Binary("add"), ops.Binary("sub")) or len(set(map(graph.shape, layer.inputs))) > 1:
        return None
    a, b, output = map(graph.quantization, [*layer.inputs, layer.output])
    if max(a.scale, b.scale) / output.scale > MAX_RATIO:
        return None
    sign = 1 if layer.op == ops.Binary("add") else -1
    ratios = a.scale / output.scale, sign * b.scale / output.scale
    return Addition(*ratios, a.zero, b.zero, output.zero, *graph.clamp(layer))


def averaging(graph: Graph, layer: Layer) -> Averaging:
    source, output = graph.quantization(layer.inputs[0]), graph.quantization(layer.output)
    return Averaging(source.scale / output.scale, source.zero, output.zero)


def map_table(graph: Graph, layer: Layer, function: ops.Map) -> Array:
    with np.errstate(over="ignore"):
        results = float_reference.apply(function, graph.quantization(layer.inputs[0]).dequantize(_BYTES))
        return graph.quantization(layer.output).quantize(np.clip(results, layer.low, layer.high))


def score_scales(graph: Graph, layer: Layer) -> Array:
    """For each column of a Dense layer that gives floats, the real value of one step of its accumulator."""
    return np.asarray(graph.quantization(layer.inputs[0]).scale * np.asarray(layer.weight_scales), np.float32)


def softmax_powers(graph: Graph, layer: Layer) -> Array:
    """By a score's gap below the largest: one table for bytes, or for floats one for each byte of the gap."""
    steps = graph.tensors[layer.inputs[0]].quantization
    scales = [steps.scale] if steps else [2.0 ** (8 - GAP_FRACTION_BITS), 2.0**-GAP_FRACTION_BITS]
    return np.asarray(np.rint(np.ldexp(np.exp(-np.outer(scales, _BYTES)), PROBABILITY_BITS)), np.int32)


def softmax_rescaling(graph: Graph, layer: Layer) -> Array:
    """The multiplier and the zero point, where the probabilities are bytes."""
    steps = graph.quantization(layer.output)
    return np.array([min(round(2**RESCALE_BITS / steps.scale), 2**31 - 1), steps.zero], np.int32)


@dataclass(frozen=True)
class FixedPoint:
    """An Affine or Binary layer. With a and b less their zero points, the result is clamp(total >> shift), where

    affine: total = a * multipliers + offsets          mul: total = a * b * multipliers[0] + offsets[0]
    add, sub: a * multipliers[0] + b * multipliers[1] + offsets[0]          div: a * multipliers[b's byte] + offsets[0]
    """

    multipliers: Array
    offsets: Array
    numbers: Array  # the shift, the clamp and the operands' zero points

    @classmethod
    def of(cls, graph: Graph, layer: Layer) -> "FixedPoint":
        operands, output = list(map(graph.quantization, layer.inputs)), graph.quantization(layer.output)
        a, b = operands[0], operands[-1]
        offsets, reach = np.zeros(1), 255
        if not isinstance(layer.op, ops.Binary):
            factors, offsets = a.scale * layer.weights.astype(np.float64), layer.bias.astype(np.float64)
        elif layer.op.kind == "mul":
            factors, reach = np.array([a.scale * b.scale]), 255 * 255
        elif layer.op.kind == "div":
            # A divisor that was rounded to zero is taken as the nearest value that was not.
            divisors = np.where(b.zero == _BYTES, 0.5 if b.zero < 255 else -0.5, _BYTES - b.zero)
            factors = a.scale / (divisors * b.scale)
        else:
            factors, reach = np.array([a.scale, b.scale if layer.op.kind == "add" else -b.scale]), 2 * 255
        factors = np.clip(factors / output.scale, -_LARGEST_MULTIPLIER, _LARGEST_MULTIPLIER)
        largest = reach * np.abs(factors).max() + 256
        offsets = np.clip(offsets / output.scale + output.zero + 0.5, -largest, largest)
        shift = 30 - math.ceil(math.log2(largest))
        numbers = [shift, *graph.clamp(layer), *(operand.zero for operand in operands)]
        whole = (np.rint(np.ldexp(values, shift)).astype(np.int32) for values in (factors, offsets))
        return cls(*whole, numbers=np.array(numbers, np.int32))  # type: ignore[misc]
