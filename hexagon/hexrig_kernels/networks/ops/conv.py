"""Conv, with any number of groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hexrig import Array, Part
from hexrig_kernels.convolution.planes import Storage
from hexrig_kernels.convolution.plans import best_planes, choose_plan, cost_of
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.depthwise import packing as depthwise_packing
from hexrig_kernels.depthwise import tiling as depthwise_tiling
from hexrig_kernels.depthwise.kernel import Depthwise
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.registers import choose_strips
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.machine import HVX_BYTES, WORD, round_up
from hexrig_kernels.networks.codegen import float_convolutions
from hexrig_kernels.networks.codegen.kernels.float_conv import FloatDepthwise
from hexrig_kernels.networks.codegen.lowering import BLOCKED, Lowering
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import CHANNELS_LAST, Graph, Layer
from hexrig_kernels.networks.ops.border import Border
from hexrig_kernels.networks.ops.concat import joined_in_place
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.select import Pick, Select
from hexrig_kernels.networks.ops.shared import weighted
from hexrig_kernels.networks.ops.shared.filtering import Filtering, depthwise_filters
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader
from hexrig_kernels.networks.ops.shared.windows import (
    AUTO_PAD,
    WINDOW_ATTRIBUTES,
    as_maps,
    combine_taps,
    describe_window,
    read_axes,
    windows,
)
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window

# The HVX packets that transposing a vector takes.
_TURNING_COST = 9


@dataclass(frozen=True)
class Conv(Filtering):
    """A two-dimensional convolution.

    NCHW, with weights (O, I / groups, H, W) and bias (O). A second input is added before the clamp.
    """

    def extra_rounding(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array | None:
        """Winograd's algorithm mixes the inputs of a whole tile, so a result is rounded as its neighbours are."""
        shape = graph.shape(layer.output)
        if not (tile := float_convolutions.winograd_tile(self.window, self.groups, operands[0].shape[2], shape)):
            return None
        x, y = (
            Axis(a.filter + 2 * tile - 2, 1, a.before + tile - 1, a.after + tile - 1)
            for a in vars(self.window).values()
        )
        nearby = combine_taps(windows(np.square(operands[0]), Window(x, y), 0), np.maximum)
        return as_maps(
            np.sqrt(nearby @ np.einsum("oiyx,oiyx->io", layer.weights, layer.weights) / self.window.taps), shape
        )

    # Lowerings.

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        source, *residuals = (lowering.read(name, CHANNELS_LAST) for name in layer.inputs)
        output, depth = lowering.write(layer.output, CHANNELS_LAST), source.shape[-1]
        if tile := float_convolutions.winograd_tile(
            self.window, self.groups, depth, lowering.graph.shape(layer.output)
        ):
            float_convolutions.call_winograd(lowering, layer, self.window, tile, [source, *residuals, output])
            return
        x, y = self.window.x, self.window.y
        window = Window(replace(x, before=0, after=0), replace(y, before=0, after=0))
        if window != self.window:
            batch, height, width, _ = source.shape
            shape = (batch, y.before + height + y.after, x.before + width + x.after, depth)
            padded, zeros = lowering.plan.allocate(shape, np.float32), Select((0, -x.before, -y.before, 0), (1,) * 4)
            lowering.call(f"{layer.name}.pad", Pick(zeros), source, padded)
            source = padded
        if self.groups == depth == output.shape[-1] and not residuals:
            kernel, weights = FloatDepthwise(window, layer.low, layer.high), layer.weights[:, 0].transpose(1, 2, 0)
            lowering.call(layer.name, kernel, source, weights, layer.bias, output)
        else:
            float_convolutions.call_direct(lowering, layer, window, self.groups, [source, *residuals, output])

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        graph, conv = lowering.graph, self._problem(lowering.graph, layer)
        if storage := self._planar_storage(lowering, layer, conv):
            source = lowering.plain(layer.output) if storage.planar_input else lowering.image_order(layer.inputs[0])
            rest = lowering.plain(layer.output) if storage.planar_output else CHANNELS_LAST
            buffers = [*(lowering.read(name, rest) for name in layer.inputs[1:]), lowering.write(layer.output, rest)]
            buffers = [buffer.reshape(*conv.output.extents[::-1]) for buffer in buffers]
            buffers.insert(0, lowering.read(layer.inputs[0], source).reshape(*conv.source.extents[::-1]))
            params = {"planar_input": storage.planar_input, "planar_output": storage.planar_output}
            weighted.call_convolution(lowering, layer, conv, buffers, params)
            return
        inputs = [lowering.read(tensor, lowering.image_order(tensor)) for tensor in layer.inputs]
        output, place = _destination(lowering, layer.output)
        if not self.is_depthwise(layer):
            conv, inputs[0] = _with_aligned_rows(lowering, layer, conv, inputs[0])
            weighted.call_convolution(lowering, layer, conv, [*inputs, output], place)
            return
        filters, zero = depthwise_filters(graph, layer), np.uint8(graph.quantization(layer.inputs[0]).zero)
        layout = Layout(conv.input, conv.window, DotProduct.of(lowering.target).machine, conv.blocked_input)
        part = Part(Depthwise, window_params(conv.input, conv.window) | filters.params | {"blocked": layout.blocked})
        packed = map(lowering.plan.constant, depthwise_packing.pack(layout, filters))
        lowering.plan.call(layer.name, part, *inputs, *packed, zero, output)

    def _planar_storage(self, lowering: Lowering, layer: Layer, conv: Convolution) -> Storage | None:
        """A way to take NCHW as it lies, or to give it to what wants that, if it beats transposing."""
        graph, dot, source = lowering.graph, DotProduct.of(lowering.target), layer.inputs[0]
        if self.is_depthwise(layer) or conv.blocked_output or conv.input.batch > 1:
            return None
        is_planar = not conv.blocked_input and not lowering.holds(source, CHANNELS_LAST)
        reads = conv.is_pointwise and not conv.skips_pixels and is_planar
        slides = any(getattr(each.op, "window", Window()) != Window() for each in graph.readers(layer.output))
        writes = layer.output in graph.outputs.values() or (reads and not slides)
        planes = (reads or writes) and best_planes(conv, dot, weighted.storage_of(graph, layer, reads, writes))
        if not planes:
            return None
        turned = _TURNING_COST * (reads * conv.input.size + writes * conv.output.size) / HVX_BYTES
        return planes.storage if planes.cost < self.layout_cost(graph, layer, dot) + turned else None

    def _problem(self, graph: Graph, layer: Layer) -> Convolution:
        batch, channels, height, width = graph.shape(layer.inputs[0])
        layouts = layer.inputs[0] in graph.blocked, layer.output in graph.blocked
        return Convolution(
            Shape(channels, width, height, batch), len(layer.weights), self.window, self.groups, *layouts
        )

    # Traits.

    def fuse(self, graph: Graph, source: Layer, layer: Layer) -> Layer | None:
        """Padding with zeros becomes the convolution's own."""
        pad = source.op
        if not isinstance(pad, Select) or pad != Select(pad.starts, (1, 1, 1, 1)):
            return None
        before = [-start for start in pad.starts]
        after = np.subtract(graph.shape(source.output), graph.shape(source.inputs[0])) - before
        if any([*before[:2], *after[:2]]) or min(*before, *after) < 0:
            return None
        y, x = (
            replace(axis, before=axis.before + before[index], after=axis.after + int(after[index]))
            for index, axis in ((2, self.window.y), (3, self.window.x))
        )
        return replace(layer, op=replace(self, window=Window(x, y)), inputs=source.inputs)

    def takes_residual(self, layer: Layer) -> bool:
        return self.groups == 1 and len(layer.inputs) == 1

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return True

    def changes_layout(self, layer: Layer) -> bool:
        return not self.is_depthwise(layer)

    def gains_by_blocking(self, graph: Graph, layer: Layer) -> bool:
        return self.is_depthwise(layer)

    def layout_cost(self, graph: Graph, layer: Layer, dot: DotProduct) -> float:
        conv = self._problem(graph, layer)
        if not self.is_depthwise(layer):
            return cost_of(choose_plan(conv, dot, weighted.storage_of(graph, layer)))
        layout = Layout(conv.input, conv.window, dot.machine, layer.output in graph.blocked)
        if layout.in_registers:
            return choose_strips(layout).sharing.packets
        return depthwise_tiling.choose_tiling(layout).cost() * layout.result.batch

    def describe(self, layer: Layer) -> str:
        groups = f" in {self.groups} groups" * (self.groups > 1)
        return f"Conv {describe_window(self.window)}{groups}" + " + Add" * (len(layer.inputs) > 1)


def _with_aligned_rows(
    lowering: Lowering, layer: Layer, conv: Convolution, source: Buffer
) -> tuple[Convolution, Buffer]:
    """An image that is copied to get its border can have rows of whole pairs of words, which are read in place."""
    view, shape = lowering.graph.maker(layer.inputs[0]), conv.input
    border = lowering.graph.maker(view.inputs[0]) if view and view.inputs else None
    if conv.is_pointwise or not (
        border and isinstance(border.op, Border) and lowering.stored[border.output][0, 1, 2, 3].block is source.block
    ):
        return conv, source
    wider = replace(shape, width=round_up(shape.width, 2 * WORD))
    painted = lowering.plan.allocate(wider.extents[::-1], source.dtype)
    border.op.paint(lowering, border, painted)
    window = replace(conv.window, x=replace(conv.window.x, unread=wider.width - shape.width))
    return replace(conv, input=wider, window=window), painted


def _destination(lowering: Lowering, tensor: str) -> tuple[Buffer, dict[str, int]]:
    """The buffer to write, and the generator's parameters for the tensor's place in it."""
    if (concat := joined_in_place(lowering.graph, tensor)) is None:
        return lowering.write(tensor, lowering.image_order(tensor)), {}
    whole = (lowering.read if concat.output in lowering.stored else lowering.write)(concat.output, BLOCKED)
    images, index = [lowering.stored_shape(name, BLOCKED)[0] for name in concat.inputs], concat.inputs.index(tensor)
    lowering.stored[tensor] = {}  # it has no buffer of its own
    return whole, {"images_before": sum(images[:index]), "images_after": sum(images[index + 1 :])}


def conv(builder: Builder, name: str, source: str, op: Conv, weights: Array, bias: Array | None, **fields: Any) -> str:
    """Add a convolution of an NCHW tensor."""
    batch, _, height, width = builder.shape(source)
    shape = (batch, len(weights), *op.window.outputs(width, height)[::-1])
    bias = np.zeros(len(weights), np.float32) if bias is None else bias
    return builder.add(name, op, [source], shape, weights=weights, bias=bias, **fields)


def _read(node: Node) -> str:
    weights, groups = node.constant(1), node.attributes.get("group", 1)
    batch, channels, *extents = node.input_shape()
    if len(extents) > 2:
        raise UnsupportedError(f"it has {len(extents)} spatial axes, and the most is 2")
    bias = node.constant(2) if node.has(2) else None
    filters = list(weights.shape[2:])
    if channels != weights.shape[1] * groups or len(weights) % groups:
        raise UnsupportedError(f"weights of shape {weights.shape} in {groups} group(s) do not fit {channels} channels")
    if node.attributes.get("kernel_shape", filters) != filters or (bias is not None and bias.shape != (len(weights),)):
        raise UnsupportedError(f"its kernel_shape or bias does not fit weights of shape {weights.shape}")
    y, x = [Axis(), *read_axes(node, filters)][-2:]
    source = reshape(node.builder, node.name, node.tensor(), (batch, channels, *[1, *extents][-2:]))
    weights = weights.reshape(*weights.shape[:2], y.filter, x.filter)
    op = Conv(Window(x, y), groups)
    result = conv(node.builder, node.name, source, op, weights, bias, weight_scales=node.weight_scales(1, 0))
    return reshape(node.builder, node.name, result, node.shape)


ONNX = {"Conv": reader(_read, *WINDOW_ATTRIBUTES, "group", auto_pad=AUTO_PAD)}
