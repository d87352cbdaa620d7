"""A depthwise layer's integers, and what they compute, in NumPy.

Two products of signed bytes fit 16 bits, and halving additions keep any number of them there. That drops a few low
bits of the sum, so it is used only where they cannot move a result by a step. Other layers are summed in 32 bits and
requantised as a convolution is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import hexrig
from hexrig_kernels.machine import ceil_div
from hexrig_kernels.requantize import OutputRange, Rescale, requantize_reference
from hexrig_kernels.window import require_bytes

# Subtracted from the activations to make them signed, as the weights are.
SIGN_OFFSET = 128
# The 16-bit result is in quarters of a step. Its offset and its multiplier then cost an eighth of a step each, the
# last rounding a half, and a quarter is left for the dropped bits.
FRACTION_BITS = 2
DROPPED_STEPS = 0.25
# The halving additions are unrolled.
MOST_NARROW_TAPS = 49


def halving_sum(
    products: Sequence[Any], halving_add: Callable[[Any, Any], Any], keep: Callable[[Any, int], Any] | None = None
) -> Any:
    """The sum over 2 ** `halvings`, for arrays and Exprs alike. `keep` sees each partial sum and its size."""

    def part(products: Sequence[Any], levels: int) -> Any:
        if (needed := halvings(len(products))) < levels:
            return part(products, needed) >> levels - needed
        if not levels:
            return sum(products[1:], products[0])
        total = halving_add(part(products[: 1 << levels], levels - 1), part(products[1 << levels :], levels - 1))
        return keep(total, len(products)) if keep else total

    return part(products, halvings(len(products)))


def halvings(taps: int) -> int:
    return (ceil_div(taps, 2) - 1).bit_length()


def most_dropped(taps: int) -> int:
    """By how much the halvings can lower the sum."""
    return sum(ceil_div(taps, 4 << level) << level for level in range(halvings(taps)))


@dataclass(frozen=True)
class Filters:
    """`narrow` says whether 16 bits are enough. `scales` has a column for each channel.

    Its rows are the multiplier and the offset if `narrow`, and otherwise the multiplier, the bias and the shift.
    """

    weights: hexrig.Array  # int8 (tap, channel)
    scales: hexrig.Array
    narrow: bool
    output: OutputRange

    @classmethod
    def of(
        cls, weights: hexrig.Array, bias: hexrig.Array, multipliers: hexrig.Array, input_zero: int, output: OutputRange
    ) -> "Filters":
        """`weights` is int8 (channel, filter y, filter x). Multipliers are input * weight / output scales."""
        require_bytes(input_zero=input_zero)
        if weights.dtype != np.int8:
            raise hexrig.UsageError(f"The weights must be int8, not {weights.dtype}.")
        by_tap, rescale = weights.reshape(len(weights), -1).T, Rescale.of(multipliers)
        start = bias.astype(np.int64) + (SIGN_OFFSET - input_zero) * by_tap.sum(axis=0)
        if (scales := _narrow_scales(by_tap, start, np.asarray(multipliers, np.float64), output)) is not None:
            return cls(by_tap, scales, True, output)
        rescale.require_fits(SIGN_OFFSET * np.abs(by_tap.astype(np.int64)).sum(axis=0) + np.abs(start))
        scales = np.stack([rescale.multiplier, start + rescale.half, rescale.shift]).astype(np.int32)
        return cls(by_tap, scales, False, output)

    @property
    def params(self) -> dict[str, int]:
        """`Depthwise`'s own parameters."""
        output = self.output
        return {"narrow": self.narrow, "output_zero": output.zero, "output_min": output.low, "output_max": output.high}

    def with_channels(self, count: int) -> "Filters":
        """With spare channels, which give the output's zero point."""
        spare = count - self.weights.shape[1]
        column = [[0], [(self.output.zero << FRACTION_BITS)]] if self.narrow else [[0]] * 3
        scales = np.hstack([self.scales, np.repeat(column, spare, axis=1)]).astype(self.scales.dtype)
        return Filters(np.pad(self.weights, [(0, 0), (0, spare)]), scales, self.narrow, self.output)

    def reference(self, taps: Sequence[hexrig.Array]) -> hexrig.Array:
        """The output, from what each tap reads in every window, with channels last."""
        products = [
            (tap.astype(np.int32) - SIGN_OFFSET) * weight for tap, weight in zip(taps, self.weights, strict=True)
        ]
        if not self.narrow:
            multiplier, start, shift = self.scales
            rescale = Rescale(shift, multiplier)
            return requantize_reference(sum(products, start - rescale.half), rescale, self.output)
        multiplier, offset = self.scales
        scaled = halving_sum(products, lambda a, b: a + b >> 1) * multiplier + 2**14 >> 15
        result: hexrig.Array = np.clip(scaled + offset >> FRACTION_BITS, self.output.low, self.output.high)
        return result.astype(np.uint8)


def _narrow_scales(
    weights: hexrig.Array, start: hexrig.Array, real: hexrig.Array, output: OutputRange
) -> hexrig.Array | None:
    """The 16-bit multipliers and offsets, if they keep every channel within one step."""
    taps = len(weights)
    # Half of what can be dropped is added back.
    dropped = most_dropped(taps) / 2
    offsets = ((start + dropped) * real + output.zero + 0.5) * 2**FRACTION_BITS - 0.5
    scales = np.rint([np.ldexp(real, 15 + halvings(taps) + FRACTION_BITS), offsets])
    overflowing_pair = ((weights[:-1:2] == -128) & (weights[1::2] == -128)).any()
    if (
        taps > MOST_NARROW_TAPS
        or overflowing_pair
        or dropped * real.max() > DROPPED_STEPS
        or abs(scales).max() >= 2**15
    ):
        return None
    return np.asarray(scales, np.int16)
