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
# The reciprocal of the sum has this many bits more than the output.
RECIPROCAL_FRACTION = 7
# Up to here, the bits that the shift drops add up to under a quarter of a step. Longer rows sum those too.
FEW_CLASSES = 64
# The sums have 32 bits.
MAX_CLASSES = 1 << 32 - BITS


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

    @property
    def exponent(self) -> tuple[int, int, int]:
        """The farthest d that matters, a gain that brings it near ONE, and the Q15 multiplier from there to t."""
        step = min(self.input_scale / math.log(2), LAST_EXPONENT)
        farthest = math.ceil(LAST_EXPONENT / step) if 255 * step > LAST_EXPONENT else 255
        # Not 128, for which Halide would widen first, and multiply after.
        gain = (ONE - 255) // farthest
        return farthest, gain, round(step * 2 ** (EXPONENT_FRACTION + BITS) / gain)

    @property
    def sums_low_bits(self) -> bool:
        """Whether a row is long enough that the low 15 bits of its exponentials change their sum."""
        return self.classes > FEW_CLASSES

    @property
    def mean_dropped(self) -> int:
        """What is added to a sum of few classes, for the bits that it leaves out."""
        return (self.classes - 1) // 2


def softmax_reference(values: hexrig.Array, input_scale: float) -> hexrig.Array:
    """The softmax along the last axis, in 256ths, bit for bit as the kernel computes it."""

    def multiply(a: Any, b: Any) -> Any:
        return a * b + (1 << BITS - 1) >> BITS

    def polynomial(coefficients: tuple[int, ...], f: hexrig.Array) -> Any:
        return ONE - reduce(lambda value, each: multiply(value + each, f), coefficients, np.zeros_like(f))

    logits = Logits(values.shape[-1], 1, input_scale)
    farthest, gain, multiplier = logits.exponent
    distance = np.minimum(values.max(axis=-1, keepdims=True) - values, farthest).astype(np.int64)
    whole, fraction = np.divmod(multiply(distance * gain, multiplier), 1 << EXPONENT_FRACTION)
    power = polynomial(POWER_OF_HALF, fraction << BITS - EXPONENT_FRACTION)
    high, low = np.divmod(power << BITS >> whole, 1 << BITS)
    dropped = low.sum(axis=-1, keepdims=True) >> BITS if logits.sums_low_bits else logits.mean_dropped
    total = high.sum(axis=-1, keepdims=True) + dropped + 1
    excess = np.frexp(total)[1] - 1 - BITS
    scaled = multiply(high, polynomial(INVERSE, total >> excess & ONE) >> excess)
    result: hexrig.Array = np.minimum(scaled + (1 << RECIPROCAL_FRACTION - 1) >> RECIPROCAL_FRACTION, 255)
    return result.astype(np.uint8)
