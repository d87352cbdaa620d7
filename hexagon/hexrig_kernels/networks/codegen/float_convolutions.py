"""Chooses tiles and packs weights for the float convolution kernels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import halide as hl
import numpy as np

from hexrig import Target
from hexrig_kernels.machine import ceil_div, round_up
from hexrig_kernels.networks.codegen.kernels import winograd
from hexrig_kernels.networks.codegen.kernels.float_conv import FloatConv
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.graph import Layer, Shape
from hexrig_kernels.window import Window

# In multiply-adds: fetching one weight from memory, and transforming one value for Winograd's algorithm.
_WEIGHT_COST = 12
_TRANSFORM_COST = 16


def winograd_tile(window: Window, groups: int, depth: int, output: Shape) -> int | None:
    """Return the side of the cheapest Winograd tile for an NCHW output, or None if the direct way is cheaper."""
    axes = window.x, window.y
    if groups > 1 or any((axis.filter, axis.stride, axis.dilation) != (winograd.FILTER, 1, 1) for axis in axes):
        return None
    batch, channels, height, width = output

    def cost(tile: int | None) -> int:
        side = tile or 1
        tiles, products = batch * ceil_div(height, side) * ceil_div(width, side), (side + winograd.FILTER - 1) ** 2
        transforms = tiles * (depth + channels) * _TRANSFORM_COST if tile else 0
        return products * (depth * channels * (tiles + _WEIGHT_COST) + transforms)

    return min([None, *winograd.POINTS], key=cost)


def call_winograd(lowering: Lowering, layer: Layer, window: Window, tile: int, buffers: Sequence[Buffer]) -> None:
    """Add the three calls of Winograd's algorithm. The buffers are the layer's inputs and its output, as NHWC."""
    source, *residuals, output = buffers
    batch, height, width, _ = output.shape
    side = tile + winograd.FILTER - 1
    tiles = batch, ceil_div(height, tile), ceil_div(width, tile)
    spread, products = (
        lowering.plan.allocate((*tiles, side, side, end.shape[-1]), np.float32) for end in (source, output)
    )
    lowering.call(f"{layer.name}.in", winograd.InputTransform(tile, window.x.before, window.y.before), source, spread)
    weights = winograd.transform_weights(layer.weights, tile)
    bare = replace(layer, weights=weights, bias=np.zeros(len(weights), np.float32), low=-math.inf, high=math.inf)
    flat = [buffer.reshape(*tiles, side**2 * buffer.shape[-1]) for buffer in (spread, products)]
    call_direct(lowering, bare, Window(), side**2, flat)
    kernel = winograd.OutputTransform(tile, layer.low, layer.high)
    lowering.call(f"{layer.name}.out", kernel, products, layer.bias, *residuals, output)


def call_direct(lowering: Lowering, layer: Layer, window: Window, groups: int, buffers: Sequence[Buffer]) -> None:
    """Add a convolution that needs no padding. The buffers are the layer's inputs and its output, as NHWC."""

    def in_groups(buffer: Buffer) -> Buffer:
        *pixels, channels = buffer.shape
        # Where each pixel stands alone, tiles may run on past the end of a row.
        return buffer.reshape(
            *([1, 1, math.prod(pixels)] if window == Window() else pixels), groups, channels // groups
        )

    source, *residuals, output = map(in_groups, buffers)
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
    lanes = hl.Target(str(target)).natural_vector_size(hl.Float(32))
    return lanes, 31 if lanes == 16 else 15


def _tile(target: Target, channels: int, width: int) -> tuple[int, int]:
    """The channels and pixels of the tile that takes the fewest cycles, with the waste at the edges counted."""
    lanes, registers = _registers(target)

    def cycles(tile: tuple[int, int]) -> float:
        vectors, pixels = tile
        # Two multiply-adds and two loads start each cycle, and a sum is busy for four. Loads are not quite free.
        each = max(vectors * pixels / 2, (vectors + pixels) / 2, 4) + (vectors + pixels) / 8
        return each * ceil_div(channels, vectors * lanes) * ceil_div(width, pixels)

    tiles = [(v, p) for v in range(1, 5) for p in range(1, min(width, 8) + 1) if v * (p + 1) <= registers]
    vectors, pixels = min(tiles, key=cycles)
    return vectors * lanes, pixels
