"""The integers of an average, and what they compute, in NumPy.

    scaled = ((sum << lift) * multiplier[count] + 2 ** (bits - 1)) >> bits
    output = clamp((scaled + offset) >> fraction, 0, 255)

`bits` is 15 where that keeps the result within one step, and otherwise 31.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import hexrig
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window, require_bytes

# The multiplier, the product and the offset are each rounded to half a unit. In quarters, the step still holds them.
LEAST_FRACTION = 2
MOST_FRACTION = 7


def taps_inside(axis: Axis, extent: int, name: str) -> hexrig.Array:
    """For each window along an axis, how many of its taps are in the image."""
    first = axis.source(np.arange(axis.outputs(extent, name)), 0)
    before, end = (np.clip(-((first - edge) // axis.dilation), 0, axis.filter) for edge in (0, extent))
    counts: hexrig.Array = end - before
    if not counts.all():
        raise hexrig.UsageError(f"Along the {name}, a window lies wholly in the padding. Use less padding.")
    return counts


def window_counts(shape: Shape, window: Window) -> tuple[hexrig.Array, hexrig.Array]:
    """Count the taps that each window has in the image, across and down. A window with none is refused."""
    return taps_inside(window.x, shape.width, "width"), taps_inside(window.y, shape.height, "height")


@dataclass(frozen=True)
class Averaging:
    """`ratio` is the input's scale over the output's. These are `AveragePool`'s own parameters."""

    ratio: float = 1.0
    input_zero: int = 0
    output_zero: int = 0

    def __post_init__(self) -> None:
        require_bytes(input_zero=self.input_zero, output_zero=self.output_zero)
        if not 0 < self.ratio < np.inf:
            raise hexrig.UsageError(f"ratio must be a number above 0, not {self.ratio:g}.")


@dataclass(frozen=True)
class Division:
    """The fixed-point division of a window's sum by its count, as the formula above names it."""

    averaging: Averaging
    bits: int
    lift: int
    fraction: int

    @classmethod
    def of(cls, shape: Shape, window: Window, averaging: Averaging) -> "Division":
        """Find the narrowest arithmetic, and then the most fractional bits, that these windows allow."""
        across, down = window_counts(shape, window)
        fewest, most = (int(pick(across)) * int(pick(down)) for pick in (np.min, np.max))
        for bits in 15, 31:
            lift = bits - (255 * most).bit_length()
            for fraction in range(MOST_FRACTION, LEAST_FRACTION - 1, -1):
                division = cls(averaging, bits, lift, fraction)
                if lift >= 0 and max(division.multiplier(fewest), abs(division.offset)) < 2**bits:
                    return division
        raise hexrig.UsageError(f"An average of {most:,} values with a ratio of {averaging.ratio:g} leaves 32 bits.")

    def multiplier(self, count: Any) -> Any:
        """The factor that divides by `count` and changes the scale, for numbers and arrays alike."""
        return np.rint(self.averaging.ratio * 2.0 ** (self.bits + self.fraction - self.lift) / count)

    @property
    def offset(self) -> int:
        """The zero points, and the half step that makes the last shift round."""
        averaging = self.averaging
        return round((averaging.output_zero - averaging.input_zero * averaging.ratio + 0.5) * (1 << self.fraction))

    def reference(self, sums: hexrig.Array, counts: hexrig.Array) -> hexrig.Array:
        """Turn the windows' sums into output bytes in NumPy, bit for bit as the kernel does."""
        product = (sums.astype(np.int64) << self.lift) * self.multiplier(counts).astype(np.int64)
        scaled = product + (1 << self.bits - 1) >> self.bits
        result: hexrig.Array = np.clip(scaled + self.offset >> self.fraction, 0, 255).astype(np.uint8)
        return result
