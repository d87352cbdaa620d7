"""A depthwise layer's integers, and what they compute, in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import hexrig
from hexrig_kernels.hvx.generating import params_of
from hexrig_kernels.requantize import OutputRange, Rescale, cheapest_rescale
from hexrig_kernels.requantize_reference import requantize_reference
from hexrig_kernels.window import require_bytes

# An activation is at most this far from the middle of its range, and is signed once this is subtracted.
MIDDLE = 128


@dataclass(frozen=True)
class Filters:
    """A depthwise layer's constants. Every array has the channels last, and `bias` includes the input's zero point."""

    weights: hexrig.Array  # int8 (filter y, filter x, channel)
    bias: hexrig.Array
    rescale: Rescale
    output: OutputRange
    wide: bool = False

    @classmethod
    def of(
        cls,
        weights: hexrig.Array,
        bias: hexrig.Array,
        multipliers: hexrig.Array,
        input_zero: int,
        output: OutputRange,
        *,
        wide: bool = False,
    ) -> "Filters":
        """Take int8 `weights` (channel, filter y, filter x), and `multipliers` of input * weight / output scale."""
        require_bytes(input_zero=input_zero)
        if weights.dtype != np.int8:
            raise hexrig.UsageError(f"The weights must be int8, not {weights.dtype}.")
        flat = weights.reshape(len(weights), -1).astype(np.int64)
        rescale, output = cheapest_rescale(multipliers, output, wide=wide)
        start = bias.astype(np.int64) - input_zero * flat.sum(axis=1)
        rescale.require_fits(MIDDLE * np.abs(flat).sum(axis=1) + np.abs(start + MIDDLE * flat.sum(axis=1)))
        return cls(np.moveaxis(weights, 0, -1), start, rescale, output, wide)

    @property
    def params(self) -> dict[str, int]:
        """The generator parameters that make `Depthwise` requantise in this way."""
        return params_of(self.output) | {"wide": self.wide, "method": int(self.rescale.method)}

    def with_channels(self, count: int) -> "Filters":
        """Pad the layer to `count` channels. The spare ones give the output's zero point."""

        def extended(array: hexrig.Array) -> hexrig.Array:
            return np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, count - array.shape[-1])])

        return replace(
            self, weights=extended(self.weights), bias=extended(self.bias), rescale=self.rescale.padded(count)
        )

    def reference(self, taps: Sequence[hexrig.Array]) -> hexrig.Array:
        """Compute the output in NumPy, from what each tap reads in every window, with channels last."""
        weights = self.weights.reshape(len(taps), -1)
        total = np.broadcast_to(self.bias, taps[0].shape).astype(np.int32, order="C")
        for tap, weight in zip(taps, weights.astype(np.int16), strict=True):
            total += tap * weight
        return requantize_reference(total, self.rescale, self.output, wide=self.wide)
