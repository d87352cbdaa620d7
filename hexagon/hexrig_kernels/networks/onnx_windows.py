"""ONNX's convolution, pooling and mean as layers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.onnx_node import Node, UnsupportedError, converter
from hexrig_kernels.window import Axis, Window


def _axes(node: Node, filters: Sequence[int]) -> list[Axis]:
    """The window along each spatial axis, with the padding that the model asks for."""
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


def _conv(node: Node) -> str:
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
    y, x = [Axis(), *_axes(node, filters)][-2:]
    source = node.builder.reshape(node.name, node.tensor(), (batch, channels, *[1, *extents][-2:]))
    weights = weights.reshape(*weights.shape[:2], y.filter, x.filter)
    op = ops.Conv(Window(x, y), groups)
    result = node.builder.conv(node.name, source, op, weights, bias, weight_scales=node.weight_scales(1, 0))
    return node.builder.reshape(node.name, result, node.shape)


def _pool(node: Node, kind: Literal["max", "average"]) -> str:
    builder, source = node.builder, node.tensor()
    axes = _axes(node, node.attributes["kernel_shape"])
    if node.attributes.get("count_include_pad") and any(axis.before or axis.after for axis in axes):
        extents = [axis.before + n + axis.after for axis, n in zip(axes, node.input_shape()[2:], strict=True)]
        zeros = ops.Select((0, 0, *(-axis.before for axis in axes)), (1,) * len(node.shape))
        source = builder.add(node.name, zeros, [source], (*node.shape[:2], *extents))
        axes = [replace(axis, before=0, after=0) for axis in axes]
    for index, (extent, count) in enumerate(zip(builder.shape(source)[2:], node.shape[2:], strict=True)):
        # This is more than the model's padding in ceil mode.
        axis = axes[index] = replace(axes[index], after=max(0, axes[index].reach(count) - extent - axes[index].before))
        if not all(any(0 <= axis.source(at, tap) < extent for tap in range(axis.filter)) for at in range(count)):
            raise UnsupportedError("one of its windows holds nothing but padding")
    if len(axes) == 2:
        return builder.pool(node.name, source, ops.Pool(kind, Window(axes[1], axes[0])))
    # Both kinds are separable, so any other rank goes one axis at a time.
    for index, axis in enumerate(axes, 2):
        shape = builder.shape(source)
        maps = (shape[0], math.prod(shape[1:index]), shape[index], math.prod(shape[index + 1 :]))
        pooled = builder.pool(node.name, builder.reshape(node.name, source, maps), ops.Pool(kind, Window(y=axis)))
        source = builder.reshape(node.name, pooled, (*shape[:index], node.shape[index], *shape[index + 1 :]))
    return source


def _mean(node: Node, axes: Sequence[int]) -> str:
    builder, source, shape = node.builder, node.tensor(), node.input_shape()
    reduced = sorted({axis % len(shape) for axis in axes})
    kept = [axis for axis in range(len(shape)) if axis not in reduced]
    source = builder.transpose(node.name, source, [*kept, *reduced])
    if (len(kept), len(reduced)) != (2, 2):
        source = builder.reshape(node.name, source, (1, math.prod(node.shape), 1, math.prod(shape[a] for a in reduced)))
    _, _, height, width = builder.shape(source)
    pooled = builder.pool(node.name, source, ops.Pool("average", Window(Axis(width), Axis(height))))
    return builder.reshape(node.name, pooled, node.shape)


def _reduce_mean(node: Node) -> str:
    axes = node.constant(1, []).tolist()
    if not axes and node.attributes.get("noop_with_empty_axes"):
        return node.tensor()
    return _mean(node, axes or range(len(node.input_shape())))


_WINDOW = ("dilations", "kernel_shape", "pads", "strides")
_AUTO_PAD = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")

CONVERTERS = {
    "Conv": converter(_conv, *_WINDOW, "group", auto_pad=_AUTO_PAD),
    # storage_order only concerns the indices, which are refused.
    "MaxPool": converter(lambda node: _pool(node, "max"), *_WINDOW, "ceil_mode", "storage_order", auto_pad=_AUTO_PAD),
    "AveragePool": converter(
        lambda node: _pool(node, "average"), *_WINDOW, "ceil_mode", "count_include_pad", auto_pad=_AUTO_PAD
    ),
    "GlobalAveragePool": converter(lambda node: _mean(node, range(2, len(node.shape)))),
    "ReduceMean": converter(_reduce_mean, "keepdims", "noop_with_empty_axes"),
}
