"""Rearranges a layer's constants, once, into the order in which the kernel reads them."""

from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.convolution.problem import WEIGHT_OFFSET
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.requantize import Rescale

# The rows of `Packed.offsets`.
BIAS, SHIFT, ZERO = range(3)


class Packed(NamedTuple):
    weights: hexrig.Array  # uint8 (block and step, lane and byte); where the target takes signed weights, their bits
    offsets: hexrig.Array  # int32 (block, BIAS | SHIFT | ZERO, lane)
    multipliers: hexrig.Array  # int16 (block, lane)


def pack(tiling: Tiling, weights: hexrig.Array, bias: hexrig.Array, rescale: Rescale, input_zero: int) -> Packed:
    """`weights` is int8, of `Convolution.weights_shape`. `bias` is in steps of the accumulator."""
    conv = tiling.conv
    if weights.shape != conv.weights_shape or weights.dtype != np.int8:
        raise hexrig.UsageError(
            f"The weights must be int8 of shape {conv.weights_shape}, not {weights.dtype} of shape {weights.shape}."
        )
    flat = weights.reshape(conv.out_channels, -1).astype(np.int16)
    bias = bias.astype(np.int64)
    rescale.require_fits(np.abs(flat).sum(axis=1) * max(input_zero, 255 - input_zero) + np.abs(bias))
    start = bias - input_zero * flat.sum(axis=1) + rescale.half

    channels = tiling.first_channels[:, None] + np.arange(tiling.table_width) % tiling.stored
    own = channels % conv.out_channels
    return Packed(
        np.concatenate(
            [
                _pack_block(tiling, weights, row[: tiling.block], at)
                for row, at in zip(channels, tiling.run_starts, strict=True)
            ]
        ),
        np.stack([start[own], rescale.shift[own], np.zeros_like(own)], axis=1).astype(np.int32),
        rescale.multiplier[own],
    )


def _pack_block(tiling: Tiling, weights: hexrig.Array, channels: hexrig.Array, run_start: int) -> hexrig.Array:
    """Spread each channel's filter over the runs that the block reads, with zeros for the other bytes."""
    conv, across = tiling.conv, tiling.window.x
    pixel, own = np.divmod(channels, conv.out_channels)
    starts = pixel * across.stride * tiling.pixel_bytes + tiling.group_start(own) - run_start

    runs = np.zeros((tiling.block, conv.window.y.filter, tiling.runs, tiling.run), np.int8)
    for start in np.unique(starts):
        lanes = np.flatnonzero(starts == start)
        for tap in range(across.filter):
            run, at = (0, start + tap * tiling.run_step) if tiling.taps_are_adjacent else (tap, start)
            runs[lanes, :, run, at : at + weights.shape[3]] = weights[own[lanes], :, tap]

    steps = runs.view(np.uint8).reshape(tiling.block, -1, tiling.dot.width).swapaxes(0, 1)
    packed: hexrig.Array = steps.reshape(len(steps), -1) ^ np.uint8(WEIGHT_OFFSET * tiling.dot.unsigned_weights)
    return packed
