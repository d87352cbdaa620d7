"""Rearranges a layer's constants, once, into the order in which the kernel reads them."""

from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.convolution.problem import WEIGHT_OFFSET, Convolution
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.requantize import Rescale

# The rows of `Packed.offsets`.
BIAS, SHIFT, ZERO = range(3)


class Packed(NamedTuple):
    """A layer's constants in the kernel's order, which holds for one target and one tiling."""

    weights: (
        hexrig.Array
    )  # uint8 (block and dot product, lane and byte); where the target takes signed weights, their bits
    offsets: hexrig.Array  # int32 (block, BIAS | SHIFT | ZERO, lane)
    multipliers: hexrig.Array  # int16 (block, one of `Stores.mixes`, lane)


def pack(tiling: Tiling, weights: hexrig.Array, bias: hexrig.Array, rescale: Rescale, input_zero: int) -> Packed:
    """Lay out a layer's constants for a tiling, and refuse those that could overflow an accumulator.

    `weights` is int8, of `Convolution.weights_shape`. `bias` is in steps of the accumulator.
    """
    conv = tiling.conv
    constants = channel_constants(conv, weights, bias, rescale, input_zero, conv.out_channels + 1)
    slab, rest = np.divmod(tiling.first_channels[:, None] + np.arange(tiling.block), tiling.column_bytes)
    pixel, within = np.divmod(rest, tiling.output.channels)
    # Spare lanes get the constants that follow the last channel's.
    own = np.minimum(slab * tiling.output.channels + within, conv.out_channels)
    start, shift, multiplier = (values[own] for values in constants)
    mixed = multiplier.reshape(tiling.blocks, tiling.vectors, -1)[:, Stores(tiling).mixes[0]]
    mixed = mixed.reshape(*mixed.shape[:2], -1)
    return Packed(
        np.concatenate(
            [_pack_block(tiling, weights, *each) for each in zip(pixel, own, tiling.first_inputs, strict=True)]
        ),
        np.stack([start, shift, np.zeros_like(own)], axis=1).astype(np.int32),
        np.ascontiguousarray(np.pad(mixed, [(0, 0), (0, 0), (0, -mixed.shape[2] % (2 * tiling.dot.lanes))])),
    )


def channel_constants(
    conv: Convolution, weights: hexrig.Array, bias: hexrig.Array, rescale: Rescale, input_zero: int, channels: int
) -> tuple[hexrig.Array, hexrig.Array, hexrig.Array]:
    """What each sum starts from, its shift and its multiplier, with spare channels up to this many in all."""
    if weights.shape != conv.weights_shape or weights.dtype != np.int8:
        raise hexrig.UsageError(
            f"The weights must be int8 of shape {conv.weights_shape}, not {weights.dtype} of shape {weights.shape}."
        )
    flat = weights.reshape(conv.out_channels, -1).astype(np.int16)
    bias = bias.astype(np.int64)
    rescale.require_fits(np.abs(flat).sum(axis=1) * max(input_zero, 255 - input_zero) + np.abs(bias))
    start, rescale = np.pad(bias - input_zero * flat.sum(axis=1), (0, channels - len(bias))), rescale.padded(channels)
    return start + rescale.half, rescale.shift, rescale.operands


def _pack_block(
    tiling: Tiling, weights: hexrig.Array, pixels: hexrig.Array, channels: hexrig.Array, first_input: int
) -> hexrig.Array:
    """Spread each lane's filter over the runs that the block reads, with zeros for the other bytes."""
    conv, across, width = tiling.conv, tiling.window.x, tiling.pixel_bytes
    places, exists = (
        np.stack([pixels, tiling.group_start(channels) - first_input], axis=1),
        channels < conv.out_channels,
    )

    runs = np.zeros((tiling.block, tiling.slabs, conv.window.y.filter, tiling.runs, tiling.run), np.int8)
    for pixel, first in np.unique(places[exists], axis=0):
        lanes, end = np.flatnonzero(exists & (places == (pixel, first)).all(axis=1)), first + weights.shape[3]
        for slab in range(first // width, (end - 1) // width + 1):
            low, high = max(first, slab * width), min(end, (slab + 1) * width)
            for tap in range(across.filter):
                run, at = (0, tap * tiling.run_pitch) if tiling.taps_are_adjacent else (tap, 0)
                at += (pixel * across.stride - slab) * width
                runs[lanes, slab, :, run, at + low : at + high] = weights[
                    channels[lanes], :, tap, low - first : high - first
                ]

    dots = runs.view(np.uint8).reshape(tiling.block, -1, tiling.dot.width).swapaxes(0, 1)
    packed: hexrig.Array = dots.reshape(len(dots), -1) ^ np.uint8(WEIGHT_OFFSET * tiling.dot.unsigned_weights)
    return packed
