"""ConvTranspose. It is a convolution that makes a channel for each place within a stride, and then a DepthToSpace."""

import numpy as np

from hexrig import Array
from hexrig_kernels.machine import ceil_div
from hexrig_kernels.networks.ops.conv import Conv, conv
from hexrig_kernels.networks.ops.depth_to_space import depth_to_space
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.select import Select
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader
from hexrig_kernels.networks.ops.shared.windows import AUTO_PAD, WINDOW_ATTRIBUTES
from hexrig_kernels.window import Axis, Window


def _plan_axis(extent: int, count: int, span: int, stride: int, cut: int) -> tuple[Axis, Array]:
    """Plan one axis, whose first `cut` results are dropped and whose next `count` are wanted.

    Returns the convolution's window, and for each place and each tap of that window the model's tap, or -1 for none.
    """
    # Result stride * i + p takes the tap p + cut + stride * k from input i - k.
    places = np.arange(stride)[:, None] + cut
    newest, oldest = min(-(int(places.max()) // stride), 0), max((span - 1 - cut) // stride, 0)
    taps = places + stride * np.arange(oldest, newest - 1, -1)
    after = max(ceil_div(count, stride) - extent - newest, 0)
    return Axis(taps.shape[1], 1, oldest, after), np.where((taps >= 0) & (taps < span), taps, -1)


def _cuts(node: Node, natural: list[int]) -> list[int]:
    """How many results the padding takes off the start of each axis."""
    mode, rank = node.attributes.get("auto_pad", "NOTSET"), len(natural)
    if "output_shape" not in node.attributes and not mode.startswith("SAME"):
        return list(node.attributes.get("pads", [0] * rank)[:rank])
    totals = [max(have - wanted, 0) for have, wanted in zip(natural, node.shape[2:], strict=True)]
    return [total // 2 if mode == "SAME_UPPER" else total - total // 2 for total in totals]


def _read(node: Node) -> str:
    builder, name, weights, groups = node.builder, node.name, node.constant(1), node.attributes.get("group", 1)
    (batch, depth, *extents), channels = node.input_shape(), node.shape[1]
    if len(extents) > 2:
        raise UnsupportedError(f"it has {len(extents)} spatial axes, and the most is 2")
    bias = node.constant(2, np.zeros(channels, np.float32))
    if len(weights) != depth or depth % groups or bias.shape != (channels,):
        raise UnsupportedError(f"its bias, or its weights of shape {weights.shape}, do not fit {depth} channels")
    strides, dilations = (np.array(node.attributes.get(each, [1] * len(extents))) for each in ("strides", "dilations"))
    spans = (np.array(weights.shape[2:]) - 1) * dilations + 1
    natural = strides * (np.array(extents) - 1) + spans + node.attributes.get("output_padding", 0)
    axes = [
        (1, 1, 1, 1, 0),
        *zip(extents, node.shape[2:], spans.tolist(), strides.tolist(), _cuts(node, natural.tolist()), strict=True),
    ][-2:]
    (y, rows), (x, columns) = (_plan_axis(*axis) for axis in axes)
    (height, wanted_height, *_), (width, wanted_width, *_) = axes

    # The last row and column stay zero, for the taps of -1.
    spread = np.zeros((*weights.shape[:2], *(spans + 1)), np.float32)
    spread[(slice(None), slice(None), *(slice(0, -1, step) for step in dilations))] = weights
    spread = spread.reshape(groups, depth // groups, channels // groups, -1, spread.shape[-1])
    # This is (group, input, output, place y, tap y, place x, tap x).
    filters = spread[..., rows, :][..., columns]
    # Groups must stay together. Otherwise the channels go last, so that whole pixels move.
    mode, order = ("DCR", (0, 3, 5, 2, 1, 4, 6)) if groups == 1 else ("CRD", (0, 2, 3, 5, 1, 4, 6))
    places, copy = len(rows) * len(columns), np.tile if groups == 1 else np.repeat
    scales = node.weight_scales(1, 1)
    scales = None if scales is None else copy(np.tile(scales, groups), places)
    filters = filters.transpose(order).reshape(channels * places, depth // groups, y.filter, x.filter)

    maps = reshape(builder, name, node.tensor(), (batch, depth, height, width))
    maps = conv(builder, name, maps, Conv(Window(x, y), groups), filters, copy(bias, places), weight_scales=scales)
    if places > 1:
        maps = depth_to_space(builder, name, maps, len(rows), len(columns), mode)
    if builder.shape(maps) != (shape := (batch, channels, wanted_height, wanted_width)):
        maps = builder.add(name, Select((0,) * 4, (1,) * 4), [maps], shape)
    return reshape(builder, name, maps, node.shape)


ONNX = {
    "ConvTranspose": reader(_read, *WINDOW_ATTRIBUTES, "group", "output_padding", "output_shape", auto_pad=AUTO_PAD)
}
