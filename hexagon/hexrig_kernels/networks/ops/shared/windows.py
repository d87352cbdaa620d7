"""Sliding windows over NCHW maps: in NumPy for the references, and as ONNX's attributes describe them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Shape
from hexrig_kernels.networks.ops.shared.onnx_node import Node
from hexrig_kernels.window import Axis, Window

WINDOW_ATTRIBUTES = ("dilations", "kernel_shape", "pads", "strides")
AUTO_PAD = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def windows(maps: Array, window: Window, fill: float) -> Array:
    """From (calls, N, C, H, W), make a view (calls x N, output y, output x, tap y, tap x, C)."""
    x, y = window.x, window.y
    pixels = maps.reshape(-1, *maps.shape[2:]).transpose(0, 2, 3, 1)
    if x.before or x.after or y.before or y.after:
        pixels = np.pad(pixels, [(0, 0), (y.before, y.after), (x.before, x.after), (0, 0)], constant_values=fill)
    views = sliding_window_view(pixels, (y.span, x.span), axis=(1, 2))
    return np.moveaxis(views[:, :: y.stride, :: x.stride, :, :: y.dilation, :: x.dilation], 3, -1)


def combine_taps(views: Array, combine: np.ufunc) -> Array:
    """Reduce each of `windows` to one value. One axis at a time is several times faster than both at once."""
    for _ in range(2):
        first, *others = np.moveaxis(views, 3, 0)
        views = first.copy()
        for other in others:
            combine(views, other, out=views)
    return views


def as_maps(pixels: Array, shape: Shape) -> Array:
    """Turn values with their channels last into (calls, N, C, H, W)."""
    batch, channels, height, width = shape
    return pixels.reshape(-1, batch, height, width, channels).transpose(0, 1, 4, 2, 3)


def describe_window(window: Window) -> str:
    """Spell a window as the printed graph does: its size, and its stride if it has one."""
    x, y = window.x, window.y
    return f"{y.filter}x{x.filter}" + (f"/{y.stride}x{x.stride}" if max(x.stride, y.stride) > 1 else "")


def read_axes(node: Node, filters: Sequence[int]) -> list[Axis]:
    """Return the window along each spatial axis, with the padding that the node asks for."""
    rank, mode = len(filters), node.attributes.get("auto_pad", "NOTSET")
    strides, dilations = (node.attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = node.attributes.get("pads", [0] * 2 * rank)
    axes = []
    for index, (extent, count) in enumerate(zip(node.input_shape()[2:], node.shape[2:], strict=True)):
        axis = Axis(filters[index], strides[index], pads[index], pads[rank + index], dilations[index])
        if mode.startswith("SAME"):
            total = max(0, axis.reach(count) - extent)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            axis = replace(axis, before=before, after=total - before)
        axes.append(axis)
    return axes
