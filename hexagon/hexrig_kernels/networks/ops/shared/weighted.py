"""What Conv and Dense have in common: each result is a sum of products with one row of weights, plus a bias."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from weakref import finalize

import numpy as np

from hexrig import Array, Part
from hexrig_kernels.convolution.generators import Conv, conv_params
from hexrig_kernels.convolution.planes import Storage
from hexrig_kernels.convolution.plans import choose_plan, pack_for
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.shared.products import Function, integer_product
from hexrig_kernels.networks.ops.shared.shifting import gains_by_shifting, shifting_scales
from hexrig_kernels.requantize import MAX_RESIDUAL_RATIO, OutputRange, Rescale, Residual, cheapest_rescale
from hexrig_kernels.requantize_reference import requantize_reference

# The limits that keep an accumulator within 32 bits: the most units of the output that it can amount to, the largest
# bias, and the smallest multiplier, below which a channel's weights no longer matter.
_MOST_UNITS = 2.0**25
_LARGEST_BIAS = 2.0**28
_SMALLEST_MULTIPLIER = 2.0**-22

# The references use a layer's weights again for every few calls.
_FUNCTIONS: dict[tuple[int, Operator], Function] = {}


@dataclass(frozen=True)
class Weighted(Operator):
    """An operator whose every result is a sum of products with one row of its weights.

    Once quantised, the weights are int8 with a scale for each row, and the bias is int32 like their sums.
    """

    takes_clamp = True

    def patches(self, source: Array, fill: int) -> Array:
        """Return the values that a row multiplies, as (group, result, tap and channel). `fill` is the padding."""
        raise self.lacks("reference", "patches")

    def some_windows(self, source: Array, count: int, random: np.random.Generator) -> Array:
        """Pick up to `count` of the sets of values that a row multiplies, as (group, sample, weight of a row)."""
        raise self.lacks("reference", "some_windows")

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        source, *residuals = map(graph.quantization, layer.inputs)
        rows = layer.weights.reshape(len(layer.weights), -1)
        if output.is_wide:
            layer = replace(layer, bias=layer.bias + (output.zero - 2**15) * output.scale)
        # In rare cases the kernels' arithmetic could not reach a scale as fine as the one asked for.
        reach = float((255 * source.scale * np.abs(rows).sum(1) + np.abs(layer.bias)).max())
        output = output.at_least(max([reach / _MOST_UNITS, *(r.scale / MAX_RESIDUAL_RATIO * 1.001 for r in residuals)]))

        low, high = rows.min(1).astype(np.float64), rows.max(1).astype(np.float64)
        scales = np.maximum(-low, high) / 127
        if (given := layer.weight_scales) is not None:
            scales = np.where((low >= -128.01 * given) & (high <= 127.01 * given), given, scales)
        floor = np.maximum(np.abs(layer.bias) / _LARGEST_BIAS, output.scale * _SMALLEST_MULTIPLIER) / source.scale
        scales = np.maximum(scales, floor)
        if given is None and gains_by_shifting(graph, layer, output):
            scales = shifting_scales(scales, source.scale / output.scale, rows.shape[1])
        exact = rows / scales.astype(np.float32)[:, None]
        rounded = np.rint(exact)
        drift = 0 if means is None else _mean_effect(layer, rounded - exact, means)
        bias = np.rint((layer.bias / scales - drift) / source.scale).astype(np.int32)
        weights = rounded.astype(np.int8).reshape(layer.weights.shape)
        return replace(layer, weights=weights, bias=bias, weight_scales=scales), output

    def prepared(self, layer: Layer, make: Callable[[], Function]) -> Function:
        """Return the function that has the layer's weights built in. It is kept for as long as they are."""
        key = id(layer.weights), self
        if key not in _FUNCTIONS:
            _FUNCTIONS[key] = make()
            finalize(layer.weights, _FUNCTIONS.pop, key, None)
        return _FUNCTIONS[key]

    def integer_sums(self, graph: Graph, layer: Layer, source: Array) -> Array:
        """Return the quantised layer's sums of products, with the channels last and without the bias."""
        patches = self.patches(source, zero := graph.quantization(layer.inputs[0]).zero)
        multiply = self.prepared(layer, lambda: integer_product(_matrices(layer, len(patches))))
        shape = list(graph.shape(layer.output))
        shape.append(shape.pop(self.channel_axis or 0))
        return multiply(patches, np.array(zero)).swapaxes(0, 1).reshape(-1, *shape)

    def multiply_adds(self, graph: Graph, layer: Layer) -> int:
        return int(graph.tensors[layer.output].size * layer.weights[0].size)


def _matrices(layer: Layer, groups: int) -> Array:
    """The weights as (group, tap and channel, row). A single group is a plain matrix, which is packed only once."""
    matrices = np.moveaxis(layer.weights, 1, -1).reshape(groups, len(layer.weights) // groups, -1).swapaxes(1, 2)
    return matrices if groups > 1 else matrices[0]


def _mean_effect(layer: Layer, errors: Array, means: Array) -> Array:
    """What the weights' rounding errors add to each channel on average. The bias takes it off again."""
    depth = layer.weights.shape[1]
    groups = len(means) // depth
    spread = np.repeat(means.astype(np.float32), errors.shape[1] // depth).reshape(groups, -1, 1)
    return (errors.reshape(groups, -1, errors.shape[1]) @ spread).ravel()


def input_gains(layer: Layer, gains: Array) -> Array | None:
    """The gains of the layer's input, shaped to multiply its weights. None unless they go by channel."""
    if gains.size != gains.shape[layer.op.channel_axis or 0]:
        return None
    rows, depth, *window = layer.weights.shape
    by_group = gains.reshape(-1, depth, *[1] * len(window))
    return by_group.repeat(rows // len(by_group), 0)


def output_range(graph: Graph, layer: Layer) -> OutputRange:
    """The zero point and the clamp of a quantised layer's result."""
    output, (low, high) = graph.quantization(layer.output), graph.clamp(layer)
    return OutputRange(0, low >> 8, high >> 8) if output.is_wide else OutputRange(output.zero, low, high)


def multipliers(graph: Graph, layer: Layer) -> Array:
    """For each channel, the units of the output in one unit of its accumulator."""
    source, output = graph.quantization(layer.inputs[0]), graph.quantization(layer.output)
    return np.asarray(source.scale * np.asarray(layer.weight_scales) / output.scale)


def _requantization(graph: Graph, layer: Layer) -> tuple[Rescale, OutputRange, Residual | None]:
    output = graph.quantization(layer.output)
    residuals = [Residual(term.scale / output.scale, term.zero) for term in map(graph.quantization, layer.inputs[1:])]
    real, clamp = multipliers(graph, layer), output_range(graph, layer)
    rescale, clamp = cheapest_rescale(real, clamp, with_residual=bool(residuals), wide=output.is_wide)
    return rescale, clamp, next(iter(residuals), None)


def requantized(graph: Graph, layer: Layer, sums: Array, residuals: Sequence[Array] = ()) -> Array:
    """Turn `integer_sums` into the layer's integers, in NumPy. All arrays have their channels last."""
    rescale, clamp, term = _requantization(graph, layer)
    residual, wide = (term, residuals[0]) if term else None, graph.quantization(layer.output).is_wide
    return requantize_reference(sums, rescale, clamp, residual, wide=wide, bias=layer.bias)


def storage_of(graph: Graph, layer: Layer, planar_input: bool = False, planar_output: bool = False) -> Storage:
    """How the kernel reads and writes a quantised layer's buffers."""
    wide_results = len(layer.inputs) > 1 or graph.quantization(layer.output).is_wide
    return Storage(planar_input, planar_output, wide_results, _requantization(graph, layer)[0].method)


def call_convolution(
    lowering: Lowering, layer: Layer, conv: Convolution, buffers: Sequence[Buffer], params: Mapping[str, int]
) -> None:
    """Lower a quantised layer to the conv workload's generator. The buffers are the layer's inputs and its output."""
    graph, (source, *residuals, result) = lowering.graph, buffers
    zero, (rescale, output, term) = graph.quantization(layer.inputs[0]).zero, _requantization(graph, layer)
    weights = np.moveaxis(layer.weights, 1, -1).reshape(conv.weights_shape)
    storage = storage_of(
        graph, layer, planar_input=bool(params.get("planar_input")), planar_output=bool(params.get("planar_output"))
    )
    packed = pack_for(choose_plan(conv, DotProduct.of(lowering.target), storage), weights, layer.bias, rescale, zero)
    arguments: list[Buffer | np.generic] = [*map(lowering.plan.constant, packed), np.uint8(zero)]
    if term:
        arguments += [*residuals, np.int16(term.multiplier), np.int16(term.offset(output))]
    options = {"with_residual": term is not None, "wide": graph.quantization(layer.output).is_wide}
    part = Part(Conv, {**conv_params(conv, output), **options, "method": int(rescale.method), **params})
    lowering.plan.call(layer.name, part, source, *arguments, result)
