"""The kernels for a float32 graph's arithmetic."""

import math
from dataclasses import replace

import numpy as np

from hexrig import Target
from hexrig_kernels.machine import ceil_div, round_up
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import CHANNELS_LAST, Layer, Shape
from hexrig_kernels.networks.kernels import elementwise, reductions, winograd
from hexrig_kernels.networks.kernels.float_conv import FloatConv, FloatDepthwise
from hexrig_kernels.networks.lowering import Lowering
from hexrig_kernels.networks.plan import Buffer
from hexrig_kernels.window import Window

# In multiply-adds: fetching one weight from memory, and transforming one value for Winograd's algorithm.
_WEIGHT_COST = 12
_TRANSFORM_COST = 16


def lower(lowering: Lowering, layer: Layer) -> None:
    low, high = layer.low, layer.high
    match layer.op:
        case ops.Conv() as conv:
            _conv(lowering, layer, conv)
        case ops.Dense():
            (source,), output = lowering.in_plain_order(layer)
            _tiled(lowering, layer, ops.Conv(Window()), [source], output)
        case ops.MatMul():
            inputs, output = lowering.in_plain_order(layer)
            lowering.call(layer.name, reductions.FloatMatMul(low, high), *inputs, output)
        case ops.Affine():
            lowering.elementwise(layer, elementwise.FloatArithmetic("affine", low, high), [layer.weights, layer.bias])
        case ops.Binary(kind):
            lowering.elementwise(layer, elementwise.FloatArithmetic(kind, low, high))
        case ops.Map() as function:
            lowering.elementwise(layer, elementwise.FloatMap(function, low, high))
        case ops.Pool() as pool:
            source, output = lowering.read(layer.inputs[0], CHANNELS_LAST), lowering.write(layer.output, CHANNELS_LAST)
            lowering.call(layer.name, reductions.FloatPool(pool), source, output)
        case ops.Softmax(axis):
            lowering.call(layer.name, reductions.FloatSoftmax(), *lowering.along_axis(layer, axis))


def _conv(lowering: Lowering, layer: Layer, conv: ops.Conv) -> None:
    source, *residuals = (lowering.read(name, CHANNELS_LAST) for name in layer.inputs)
    x, y = conv.window.x, conv.window.y
    output = lowering.write(layer.output, CHANNELS_LAST)
    if tile := _winograd_tile(conv, source.shape[-1], output.shape):
        _winograd(lowering, layer, conv.window, tile, [source, *residuals], output)
        return
    window = Window(replace(x, before=0, after=0), replace(y, before=0, after=0))
    if window != conv.window:
        batch, height, width, channels = source.shape
        shape = (batch, y.before + height + y.after, x.before + width + x.after, channels)
        padded = lowering.plan.allocate(shape, np.float32)
        lowering.pick(f"{layer.name}.pad", ops.Select((0, -y.before, -x.before, 0), (1, 1, 1, 1)), source, padded)
        source = padded
    if conv.groups == source.shape[-1] == output.shape[-1] and not residuals:
        weights = layer.weights[:, 0].transpose(1, 2, 0)
        lowering.call(layer.name, FloatDepthwise(window, layer.low, layer.high), source, weights, layer.bias, output)
    else:
        _tiled(lowering, layer, ops.Conv(window, conv.groups), [source, *residuals], output)


def _winograd_tile(conv: ops.Conv, depth: int, output: Shape) -> int | None:
    """The side of the cheapest tile, unless the plain convolution is cheaper still."""
    axes = conv.window.x, conv.window.y
    if conv.groups > 1 or any((axis.filter, axis.stride, axis.dilation) != (winograd.FILTER, 1, 1) for axis in axes):
        return None
    batch, height, width, channels = output

    def cost(tile: int | None) -> int:
        side = tile or 1
        tiles, products = batch * ceil_div(height, side) * ceil_div(width, side), (side + winograd.FILTER - 1) ** 2
        transforms = tiles * (depth + channels) * _TRANSFORM_COST if tile else 0
        return products * (depth * channels * (tiles + _WEIGHT_COST) + transforms)

    return min([None, *winograd.POINTS], key=cost)


def _winograd(
    lowering: Lowering, layer: Layer, window: Window, tile: int, inputs: list[Buffer], output: Buffer
) -> None:
    source, *residuals = inputs
    batch, height, width, _ = output.shape
    side = tile + winograd.FILTER - 1
    tiles = batch, ceil_div(height, tile), ceil_div(width, tile)
    spread, products = (
        lowering.plan.allocate((*tiles, side, side, end.shape[-1]), np.float32) for end in (source, output)
    )
    lowering.call(f"{layer.name}.in", winograd.InputTransform(tile, window.x.before, window.y.before), source, spread)
    weights = winograd.transform_weights(layer.weights, tile)
    pointwise = Layer(layer.name, ops.Conv(Window(), side**2), (), "", weights, np.zeros(len(weights), np.float32))
    flat = [buffer.reshape(*tiles, side**2 * buffer.shape[-1]) for buffer in (spread, products)]
    _tiled(lowering, pointwise, ops.Conv(Window(), side**2), flat[:1], flat[1])
    kernel = winograd.OutputTransform(tile, layer.low, layer.high)
    lowering.call(f"{layer.name}.out", kernel, products, layer.bias, *residuals, output)


def _tiled(lowering: Lowering, layer: Layer, conv: ops.Conv, inputs: list[Buffer], output: Buffer) -> None:
    window, groups = conv.window, conv.groups

    def in_groups(buffer: Buffer) -> Buffer:
        *pixels, channels = buffer.shape
        # Where each pixel stands alone, tiles may run on past the end of a row.
        return buffer.reshape(
            *([1, 1, math.prod(pixels)] if window == Window() else pixels), groups, channels // groups
        )

    source, *residuals, output = map(in_groups, [*inputs, output])
    channels, depth = output.shape[-1], source.shape[-1]
    block, pixels = _tile(lowering.target, channels, output.shape[2])
    weights = np.zeros((groups, round_up(channels, block), depth, window.y.filter, window.x.filter), np.float32)
    bias = np.zeros(weights.shape[:2], np.float32)
    weights[:, :channels] = layer.weights.reshape(groups, channels, *weights.shape[2:])
    bias[:, :channels] = layer.bias.reshape(groups, channels)
    blocked = weights.reshape(groups, -1, block, *weights.shape[2:]).transpose(0, 1, 4, 5, 3, 2)
    kernel = FloatConv(window, pixels, weights.size > math.prod(source.shape), layer.low, layer.high)
    lowering.call(layer.name, kernel, source, blocked, bias, *residuals, output)


def _registers(target: Target) -> tuple[int, int]:
    """How many floats a register holds, and how many registers can hold sums and weights."""
    if target.arch == "hexagon":
        return 1, 16
    if target.arch == "arm":
        return 4, 28 if target.bits == 64 else 14
    import halide as hl

    lanes = hl.Target(str(target)).natural_vector_size(hl.Float(32))
    return lanes, 31 if lanes == 16 else 15


def _tile(target: Target, channels: int, width: int) -> tuple[int, int]:
    """The channels and pixels of the tile that takes the fewest cycles, with the waste at the edges counted."""
    lanes, registers = _registers(target)

    def cycles(tile: tuple[int, int]) -> float:
        vectors, pixels = tile
        # Two multiply-adds and two loads start each cycle, and a sum is busy for four. Loads are not quite free.
        step = max(vectors * pixels / 2, (vectors + pixels) / 2, 4) + (vectors + pixels) / 8
        return step * ceil_div(channels, vectors * lanes) * ceil_div(width, pixels)

    tiles = [(v, p) for v in range(1, 5) for p in range(1, min(width, 8) + 1) if v * (p + 1) <= registers]
    vectors, pixels = min(tiles, key=cycles)
    return vectors * lanes, pixels
