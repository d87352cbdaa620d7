"""The integers of a softmax, and what they compute, in NumPy.

A logit that is d below its row's largest has the exponential 2 ** -t, where t = d * scale * log2(e). A polynomial gives
the power of t's fraction and a shift that of its whole part. The sum's reciprocal is found in the same way, so no
processor has to look up a table or divide.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

import hexrig
from hexrig_kernels.window import require_addressable, require_at_least

BITS = 15
ONE = 2**BITS - 1
# For f from 0 to 1, ONE - f * p(f) is 2 ** -f or 1 / (1 + f), to a part in 6,000. p's highest power comes first.
POWER_OF_HALF = (1299, -7575, 22662)
INVERSE = (3578, -14122, 25679, -31430, 32679)
EXPONENT_FRACTION = 9
# From here on an exponential is 0.
LAST_EXPONENT = 2 * BITS
# Up to here, 15 bits of an exponential give a probability to a quarter of a step.
COARSE_GAIN = 4096
# Up to here, the bits that the shift drops add up to under a quarter of a step. Longer rows sum those too.
FEW_CLASSES = 64
# The sums have 32 bits.
MAX_CLASSES = 1 << 32 - BITS


@dataclass(frozen=True)
class Encoding:
    """The bits of a logit and of a probability. A probability of 32 bits is a float32's; others are p * gain + zero."""

    input_bits: int = 8
    output_bits: int = 8
    gain: float = 256.0
    zero: int = 0

    @property
    def is_float(self) -> bool:
        """Whether the probabilities are floats."""
        return self.output_bits == 32

    @property
    def is_fine(self) -> bool:
        """Whether a probability needs all 30 bits of its exponential."""
        return self.output_bits > 8 or not 1 <= self.gain <= COARSE_GAIN

    @property
    def scaling(self) -> tuple[int, int]:
        """The gain as a multiplier of up to 2 ** 15, and the power of two by which that Q15 number is multiplied."""
        power = math.ceil(math.log2(self.gain))
        return round(math.ldexp(self.gain, BITS - power)), power


IN_256THS = Encoding()


@dataclass(frozen=True)
class Logits:
    """Rows of logits with steps of `input_scale`. These are `Softmax`'s own parameters."""

    classes: int
    rows: int
    input_scale: float

    def __post_init__(self) -> None:
        require_at_least(1, classes=self.classes, rows=self.rows)
        require_addressable(tensor=self.classes * self.rows)
        if self.classes > MAX_CLASSES:
            raise hexrig.UsageError(f"classes must be at most {MAX_CLASSES:,}, not {self.classes:,}.")
        if not 0 <= self.input_scale < np.inf:
            raise hexrig.UsageError(f"input_scale must be a number of at least 0, not {self.input_scale:g}.")

    def exponent(self, bits: int) -> tuple[int, int, int, int]:
        """The steps from a distance d of so many bits to t.

        They are the farthest d that matters, the bits to drop from it, a gain that brings it near ONE, and a Q15
        multiplier.
        """
        step, top = min(self.input_scale / math.log(2), LAST_EXPONENT), 2**bits - 1
        farthest = math.ceil(LAST_EXPONENT / step) if top * step > LAST_EXPONENT else top
        dropped = int(farthest > ONE)
        # Not 128, for which Halide would widen first, and multiply after.
        gain = max((ONE - 255) // (farthest >> dropped), 1)
        return farthest, dropped, gain, round(step * 2 ** (EXPONENT_FRACTION + BITS + dropped) / gain)

    def sums_low_bits(self, encoding: Encoding) -> bool:
        """Whether the low 15 bits of a row's exponentials change its results."""
        return self.classes > FEW_CLASSES or encoding.is_fine

    @property
    def mean_dropped(self) -> int:
        """What is added to a sum of few classes, for the bits that it leaves out."""
        return (self.classes - 1) // 2


def softmax_reference(values: hexrig.Array, input_scale: float, encoding: Encoding = IN_256THS) -> hexrig.Array:
    """The softmax along the last axis, bit for bit as the kernel computes it."""

    def multiply(a: Any, b: Any) -> Any:
        return a * b + (1 << BITS - 1) >> BITS

    def polynomial(coefficients: tuple[int, ...], f: hexrig.Array) -> Any:
        return ONE - reduce(lambda value, each: multiply(value + each, f), coefficients, np.zeros_like(f))

    def powers(distance: hexrig.Array) -> hexrig.Array:
        farthest, dropped, gain, multiplier = logits.exponent(encoding.input_bits)
        exponent = multiply((np.minimum(distance, farthest) >> dropped) * gain, multiplier)
        whole, fraction = np.divmod(exponent, 1 << EXPONENT_FRACTION)
        return np.asarray(polynomial(POWER_OF_HALF, fraction << BITS - EXPONENT_FRACTION) << BITS >> whole)

    logits = Logits(values.shape[-1], 1, input_scale)
    terms = powers(np.arange(2**encoding.input_bits)).take(values.max(axis=-1, keepdims=True) - values)
    high, low = terms >> BITS, terms & ONE
    dropped = low.sum(axis=-1, keepdims=True) >> BITS if logits.sums_low_bits(encoding) else logits.mean_dropped
    total = high.sum(axis=-1, keepdims=True) + dropped + 1
    excess = np.frexp(total)[1] - 1 - BITS
    inverse, (gain, power) = polynomial(INVERSE, total >> excess & ONE), encoding.scaling
    if encoding.is_fine:
        inverse += multiply(inverse, (1 << 2 * BITS) - (total >> excess) * inverse >> BITS)
        inverse = np.minimum(inverse, ONE)
    if encoding.is_float:
        return np.asarray(np.ldexp((high * inverse + multiply(low, inverse)).astype(np.float32), -2 * BITS - excess))
    inverse = multiply(inverse, gain)
    if encoding.is_fine:
        scaled, shift = high * inverse + multiply(low, inverse), np.clip(2 * BITS + excess - power, 1, 31)
    else:
        scaled, shift = multiply(high, inverse >> excess), BITS - power
    result = np.minimum(((scaled >> shift - 1) + 1 >> 1) + encoding.zero, 2**encoding.output_bits - 1)
    return np.asarray(result, f"uint{encoding.output_bits}")
