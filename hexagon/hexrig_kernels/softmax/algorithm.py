"""The softmax algorithm. Every Func is indexed by a block of rows, and by a row within it."""

from collections.abc import Callable

import halide as hl

from hexrig_kernels.hvx.floats import float_bits
from hexrig_kernels.hvx.funcs import type_of
from hexrig_kernels.machine import ceil_div
from hexrig_kernels.softmax.arithmetic import (
    BITS,
    EXPONENT_FRACTION,
    INVERSE,
    LAST_EXPONENT,
    ONE,
    POWER_OF_HALF,
    Encoding,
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
    kind = type_of(distance)
    farthest, dropped, gain, multiplier = logits.exponent(kind.bits())
    near = hl.i16(hl.min(distance, hl.cast(kind, farthest)) >> dropped)
    exponent = hl.rounding_mul_shift_right(near * gain, hl.i16(multiplier), BITS)
    whole, fraction = exponent >> EXPONENT_FRACTION, exponent << BITS - EXPONENT_FRACTION & ONE
    power = polynomial(POWER_OF_HALF, fraction)
    return [power >> hl.u16(hl.min(whole, hl.i16(BITS))), power >> hl.min(whole, hl.i16(LAST_EXPONENT)) - BITS & ONE]


def reciprocal_of(total: hl.Expr, encoding: Encoding) -> list[hl.Expr]:
    """Divide the gain by a total of at least 2 ** 15. Gives a Q15 number, and if `is_fine` a power of two too."""
    excess, (gain, power) = 31 - BITS - hl.count_leading_zeros(total), encoding.scaling
    fraction = hl.i16(total >> excess) & ONE
    inverse = polynomial(INVERSE, fraction)
    if encoding.is_fine:
        # A step of Newton's method.
        error = (hl.i32(ONE - inverse) + 1 << BITS) - hl.widening_mul(fraction, inverse) >> BITS
        inverse = hl.saturating_add(inverse, hl.rounding_mul_shift_right(inverse, hl.i16(error), BITS))
    if encoding.is_float:
        return [inverse, -2 * BITS - hl.i16(excess)]
    if gain <= ONE:
        inverse = hl.rounding_mul_shift_right(inverse, hl.i16(gain), BITS)
    if encoding.is_fine:
        return [inverse, hl.clamp(2 * BITS + hl.i16(excess) - power, 1, 31)]
    return [inverse >> hl.min(hl.u16(excess), hl.u16(BITS))]


def probability(high: hl.Expr, low: hl.Expr, reciprocal: hl.FuncRef, encoding: Encoding) -> hl.Expr:
    """An exponential times its row's reciprocal, as `encoding` stores it."""
    if not encoding.is_fine:
        scaled = hl.rounding_mul_shift_right(high, reciprocal, BITS)
        return hl.u8_sat(hl.rounding_shift_right(scaled, BITS - encoding.scaling[1]) + encoding.zero)
    inverse, power = reciprocal[0], reciprocal[1]
    scaled = hl.widening_mul(high, inverse) + hl.rounding_mul_shift_right(low, inverse, BITS)
    if encoding.is_float:
        return hl.select(scaled == 0, hl.u32(0), float_bits(hl.u32(scaled), power))
    rounded = ((scaled >> hl.u32(power - 1)) + 1 >> 1) + encoding.zero
    return hl.cast(hl.UInt(encoding.output_bits), hl.min(rounded, 2**encoding.output_bits - 1))


class Probabilities:
    """Defines `result[class, row, block]` from `logit(class)`. A row is reduced in `lanes` parts, then across them."""

    def __init__(self, logit: Callable[[hl.Expr], hl.Expr], logits: Logits, encoding: Encoding, lanes: int) -> None:
        lane_largest, largest, terms, lane_sums, sums = hl.funcs("lane_largest largest terms lane_sums sums")
        reciprocal, result = hl.funcs("reciprocal probability")
        # Neighbouring lanes are added as they widen, which is one instruction on every target.
        classes, vectors, pair = logits.classes, ceil_div(logits.classes, lanes), min(lanes, 2)
        along, across = hl.RDom([(0, vectors)], "along"), hl.RDom([(0, lanes)], "across")
        pairs, across_pairs = hl.RDom([(0, pair), (0, vectors)], "pairs"), hl.RDom([(0, lanes // pair)], "across_pairs")

        def padded(at: hl.Expr, value: hl.Expr) -> hl.Expr:
            return hl.select(at < classes, hl.likely(value), 0)

        lane_largest[lane, row, block] = hl.cast(hl.UInt(encoding.input_bits), 0)
        # A logit that is seen twice changes no maximum, so the last vector moves back and needs no mask.
        at = hl.min(hl.likely(along.x * lanes), max(classes - lanes, 0)) + lane
        seen = logit(at) if classes >= lanes else padded(at, logit(at))
        lane_largest[lane, row, block] = hl.max(lane_largest[lane, row, block], seen)
        largest[row, block] = hl.cast(hl.UInt(encoding.input_bits), 0)
        largest[row, block] = hl.max(largest[row, block], lane_largest[across.x, row, block])

        terms[index, row, half, block] = hl.mux(half, exponential(largest[row, block] - logit(hl.Expr(index)), logits))
        lane_sums[lane, row, half, block] = 0
        at = pairs.y * lanes + lane * pair + pairs.x
        lane_sums[lane, row, half, block] += hl.i32(padded(at, terms[at, row, half, block]))
        sums[row, half, block] = hl.u32(0)
        sums[row, half, block] += hl.u32(lane_sums[across_pairs.x, row, half, block])

        dropped = sums[row, 1, block] >> BITS if logits.sums_low_bits(encoding) else logits.mean_dropped
        reciprocal[row, block] = tuple(reciprocal_of(sums[row, 0, block] + dropped + 1, encoding))
        high, low = (terms[index, row, each, block] for each in range(2))
        result[index, row, block] = probability(high, low, reciprocal[row, block], encoding)

        self.reductions = (lane_largest, largest, across.x), (lane_sums, sums, across_pairs.x)
        self.along, self.lane_sums, self.pairs, self.sums = along, lane_sums, pairs, sums
        self.terms, self.reciprocal, self.result = terms, reciprocal, result
