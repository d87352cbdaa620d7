"""Quantised Conv and Dense layers as calls of the conv, depthwise and matmul operators."""

from dataclasses import replace

import numpy as np

from hexrig import Part
from hexrig_kernels.convolution.choice import choose_tiling
from hexrig_kernels.convolution.generators import Conv, conv_params
from hexrig_kernels.convolution.packing import pack
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.depthwise import packing as depthwise
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.depthwise.kernel import Depthwise
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.networks import fixed_point
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer
from hexrig_kernels.networks.lowering import BLOCKED, Lowering
from hexrig_kernels.networks.plan import Buffer
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window


def lower(lowering: Lowering, layer: Layer) -> None:
    if isinstance(layer.op, ops.Conv):
        source, *residuals = (lowering.read(tensor, lowering.image_order(tensor)) for tensor in layer.inputs)
        conv = convolution(lowering.graph, layer, lowering.blocked)
        if not residuals:
            conv = _without_unread(lowering, layer, conv)
        output, place = _destination(lowering, layer.output)
    else:
        residuals, place, ((source,), output) = [], {}, lowering.in_plain_order(layer)
        columns, depth = layer.weights.shape
        conv = Convolution.matmul(lowering.graph.tensors[layer.output].size // columns, depth, columns)
        source, output = source.reshape(*conv.input.extents[::-1]), output.reshape(*conv.output.extents[::-1])
    filters = fixed_point.depthwise_filters(lowering.graph, layer)
    part, arguments = _depthwise(lowering, layer, conv, filters) if filters else _conv(lowering, layer, conv, residuals)
    lowering.plan.call(layer.name, replace(part, params={**part.params, **place}), source, *arguments, output)


def convolution(graph: Graph, layer: Layer, blocked: set[str]) -> Convolution:
    assert isinstance(layer.op, ops.Conv)
    batch, channels, height, width = graph.shape(layer.inputs[0])
    layouts = layer.inputs[0] in blocked, layer.output in blocked
    return Convolution(
        Shape(channels, width, height, batch), len(layer.weights), layer.op.window, layer.op.groups, *layouts
    )


def _destination(lowering: Lowering, tensor: str) -> tuple[Buffer, dict[str, int]]:
    """The buffer to write, and `Conv`'s parameters for the tensor's place in it."""
    if (concat := lowering.homes.get(tensor)) is None:
        return lowering.write(tensor, lowering.image_order(tensor)), {}
    whole = (lowering.read if concat.output in lowering.stored else lowering.write)(concat.output, BLOCKED)
    images, index = [lowering.stored_shape(name, BLOCKED)[0] for name in concat.inputs], concat.inputs.index(tensor)
    return whole, {"images_before": sum(images[:index]), "images_after": sum(images[index + 1 :])}


def _without_unread(lowering: Lowering, layer: Layer, conv: Convolution) -> Convolution:
    """Drop the last rows and columns, as far as they lie over padding, if the pool that follows never reaches them."""
    graph, reader = lowering.graph, lowering.graph.only_reader(layer.output)
    if reader is None or not isinstance(reader.op, ops.Pool):
        return conv

    def trim(axis: Axis, extent: int, pool: Axis) -> Axis:
        read = pool.reach(pool.outputs(axis.outputs(extent))) - pool.before
        if pool.after or read < 1:
            return axis
        return replace(axis, after=max(axis.reach(read) - axis.before - extent, 0))

    window, pool = conv.window, reader.op.window
    conv = replace(
        conv, window=Window(trim(window.x, conv.input.width, pool.x), trim(window.y, conv.input.height, pool.y))
    )
    made = conv.output
    tensor = replace(graph.tensors[layer.output], shape=(made.batch, made.channels, made.height, made.width))
    lowering.graph = replace(graph, tensors={**graph.tensors, layer.output: tensor})
    return conv


def _conv(
    lowering: Lowering, layer: Layer, conv: Convolution, residuals: list[Buffer]
) -> tuple[Part, list[Buffer | np.generic]]:
    graph = lowering.graph
    zero, output = graph.quantization(layer.inputs[0]).zero, fixed_point.output_range(graph, layer)
    weights = np.moveaxis(layer.weights, 1, -1).reshape(conv.weights_shape)
    tiling = choose_tiling(conv, DotProduct.of(lowering.target))
    packed = pack(tiling, weights, layer.bias, fixed_point.rescale(graph, layer), zero)
    arguments: list[Buffer | np.generic] = [*map(lowering.plan.constant, packed), np.uint8(zero)]
    if term := fixed_point.residual(graph, layer):
        arguments += [*residuals, np.int16(term.multiplier), np.int16(term.offset(output))]
    return Part(Conv, conv_params(conv, output) | {"with_residual": term is not None}), arguments


def _depthwise(
    lowering: Lowering, layer: Layer, conv: Convolution, filters: Filters
) -> tuple[Part, list[Buffer | np.generic]]:
    zero, output = lowering.graph.quantization(layer.inputs[0]).zero, filters.output
    layout = Layout(conv.input, conv.window, DotProduct.of(lowering.target).machine, conv.blocked_input)
    packed = depthwise.pack(layout, filters)
    clamp = {"output_zero": output.zero, "output_min": output.low, "output_max": output.high}
    part = Part(Depthwise, window_params(conv.input, conv.window) | clamp | {"blocked": layout.blocked})
    return part, [*map(lowering.plan.constant, packed), np.uint8(zero)]
