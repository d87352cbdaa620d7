"""The arithmetic of requantize.py in NumPy, bit for bit."""

import math

import numpy as np

from hexrig import Array
from hexrig_kernels.requantize import RESIDUAL_SHIFT, SUM_FRACTION_BITS, OutputRange, Rescale, Residual, wide_clamp

# NumPy is fast only along a long axis, and on a few rows at a time, which stay in the cache.
_LONG_ROW, _VALUES_AT_ONCE = 1 << 13, 1 << 17
_Q15_HALF = 1 << 14


def requantize_reference(
    accumulator: Array,
    rescale: Rescale,
    output: OutputRange,
    residual: tuple[Residual, Array] | None = None,
    *,
    wide: bool = False,
    bias: Array | int = 0,
) -> Array:
    """Turn sums with their channels last into bytes, or into 16 bits. They do not hold `Rescale.half`.

    With `bias` added, they must be sums that `Rescale.require_fits` allows.
    """
    channels = len(rescale.shift)
    pixels = _pixels_in_a_row(accumulator.size // channels, channels)
    constants = rescale.half + bias, np.maximum(-rescale.shift, 0), np.maximum(rescale.shift, 0), rescale.multiplier
    start, left, right, multiplier = np.tile(np.array(constants, np.int32), pixels)
    sums = accumulator.reshape(-1, len(start))
    result, shifts_left = np.empty(sums.shape, np.uint16 if wide else np.uint8), left.any()
    added = np.broadcast_to(residual[1], accumulator.shape).reshape(sums.shape) if residual else sums
    # What is to be added after the product's shift goes in before it, with the rounding, which saves a pass.
    after = residual[0].offset(output) + (1 << SUM_FRACTION_BITS - 1) if residual else output.zero
    rounding = _Q15_HALF + (0 if wide else after << 15)
    rows = max(_VALUES_AT_ONCE // len(start), 1)
    for part in (slice(first, first + rows) for first in range(0, len(sums), rows)):
        values = np.add(sums[part], start, dtype=np.int32, casting="unsafe")
        if shifts_left:
            values <<= left
        values >>= right
        _clamp(values, -(2**15), 2**15 - 1)
        values *= multiplier
        values += rounding
        values >>= 15
        if wide:
            result[part] = _clamp(2 * values, *wide_clamp(output)) + 2**15
            continue
        if residual:
            term = added[part].astype(np.int32)
            term *= residual[0].multiplier << RESIDUAL_SHIFT
            term += _Q15_HALF
            term >>= 15
            values += term
            values >>= SUM_FRACTION_BITS
        result[part] = _clamp(values, output.low, output.high)
    return result.reshape(accumulator.shape)


def _pixels_in_a_row(pixels: int, channels: int) -> int:
    """The fewest that divide the pixels evenly and make a long row, or failing that, a shorter one."""
    least = -(-_LONG_ROW // channels)
    return next(
        (count for count in range(least, 2 * least) if pixels % count == 0), math.gcd(pixels, 1 << least.bit_length())
    )


def _clamp(values: Array, low: int, high: int) -> Array:
    return values.clip(np.int32(low), np.int32(high), out=values)
