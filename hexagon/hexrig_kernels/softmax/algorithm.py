"""The softmax algorithm. Every Func is indexed by a block of rows, and by a row within it."""

from collections.abc import Callable

import halide as hl

from hexrig_kernels.machine import ceil_div
from hexrig_kernels.softmax.arithmetic import (
    BITS,
    EXPONENT_FRACTION,
    INVERSE,
    LAST_EXPONENT,
    ONE,
    POWER_OF_HALF,
    RECIPROCAL_FRACTION,
    Logits,
)

index, lane, half, row, block = hl.vars("index lane half row block")


def polynomial(coefficients: tuple[int, ...], f: hl.Expr) -> hl.Expr:
    """Evaluate ONE - f * p(f) in Q15, where `coefficients` are p's from its highest power down."""
    value = hl.i16(0)
    for coefficient in coefficients:
        # Spelt out, because a scalar `rounding_mul_shift_right` takes twice as long.
        value = hl.i16_sat(hl.i32(f) * hl.i32(value + coefficient) + (1 << BITS - 1) >> BITS)
    # As ONE - value, but a subtraction would keep its constant in two more registers.
    return value ^ ONE


def exponential(distance: hl.Expr, logits: Logits) -> list[hl.Expr]:
    """The exponential of a logit that is `distance` below its row's largest: its high 15 bits, and the next 15."""
    farthest, gain, multiplier = logits.exponent
    exponent = hl.rounding_mul_shift_right(hl.i16(hl.min(distance, hl.u8(farthest))) * gain, hl.i16(multiplier), BITS)
    whole, fraction = exponent >> EXPONENT_FRACTION, exponent << BITS - EXPONENT_FRACTION & ONE
    power = polynomial(POWER_OF_HALF, fraction)
    return [power >> hl.u16(hl.min(whole, hl.i16(BITS))), power >> hl.min(whole, hl.i16(LAST_EXPONENT)) - BITS & ONE]


def reciprocal_of(total: hl.Expr) -> hl.Expr:
    """Divide 2 ** 30 by a total of at least 2 ** 15."""
    excess = 31 - BITS - hl.count_leading_zeros(total)
    return polynomial(INVERSE, hl.i16(total >> excess) & ONE) >> hl.min(hl.u16(excess), hl.u16(BITS))


class Probabilities:
    """Defines `result[class, row, block]` from `logit(class)`. A row is reduced in `lanes` parts, then across them."""

    def __init__(self, logit: Callable[[hl.Expr], hl.Expr], logits: Logits, lanes: int) -> None:
        lane_largest, largest, terms, lane_sums, sums = hl.funcs("lane_largest largest terms lane_sums sums")
        reciprocal, result = hl.funcs("reciprocal probability")
        # Neighbouring lanes are added as they widen, which is one instruction on every target.
        classes, vectors, pair = logits.classes, ceil_div(logits.classes, lanes), min(lanes, 2)
        along, across = hl.RDom([(0, vectors)], "along"), hl.RDom([(0, lanes)], "across")
        pairs, across_pairs = hl.RDom([(0, pair), (0, vectors)], "pairs"), hl.RDom([(0, lanes // pair)], "across_pairs")

        def padded(at: hl.Expr, value: hl.Expr) -> hl.Expr:
            return hl.select(at < classes, hl.likely(value), 0)

        lane_largest[lane, row, block] = hl.u8(0)
        at = along.x * lanes + lane
        lane_largest[lane, row, block] = hl.max(lane_largest[lane, row, block], padded(at, logit(at)))
        largest[row, block] = hl.u8(0)
        largest[row, block] = hl.max(largest[row, block], lane_largest[across.x, row, block])

        terms[index, row, half, block] = hl.mux(half, exponential(largest[row, block] - logit(hl.Expr(index)), logits))
        lane_sums[lane, row, half, block] = 0
        at = pairs.y * lanes + lane * pair + pairs.x
        lane_sums[lane, row, half, block] += hl.i32(padded(at, terms[at, row, half, block]))
        sums[row, half, block] = hl.u32(0)
        sums[row, half, block] += hl.u32(lane_sums[across_pairs.x, row, half, block])

        dropped = sums[row, 1, block] >> BITS if logits.sums_low_bits else logits.mean_dropped
        reciprocal[row, block] = reciprocal_of(sums[row, 0, block] + dropped + 1)
        scaled = hl.rounding_mul_shift_right(terms[index, row, 0, block], reciprocal[row, block], BITS)
        result[index, row, block] = hl.u8_sat(hl.rounding_shift_right(scaled, RECIPROCAL_FRACTION))

        self.reductions = (lane_largest, largest, across.x), (lane_sums, sums, across_pairs.x)
        self.along, self.lane_sums, self.pairs, self.sums = along, lane_sums, pairs, sums
        self.terms, self.reciprocal, self.result = terms, reciprocal, result
