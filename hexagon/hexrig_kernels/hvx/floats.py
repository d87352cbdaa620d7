"""Makes the bits of float32 values with integer instructions, since HVX has no others."""

from collections.abc import Sequence

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.machine import ceil_div

_FRACTION_BITS = 23
_SPARE_BITS = 31 - _FRACTION_BITS
_BIAS = 127
_HEAD = _BIAS + 30


def can_scale(scales: hexrig.Array) -> bool:
    """Whether `scaled_bits` takes these float32 scales: all its results must be normal numbers."""
    return bool(np.all((scales >= 2.0**-126) & (scales < 2.0**111)))


def scaled_bits(value: hl.Expr, zero: hl.Expr, scale: hl.Expr) -> hl.Expr:
    """The bits of float32(value - zero) * scale, rounded as a CPU rounds.

    `value` is a uint8 or a uint16. `scale` is the bits of a positive float32, as a uint32.
    """
    value, zero, high, low = hl.u16(value), hl.u16(zero), hl.u16(scale >> 8) | hl.u16(1 << 15), hl.u16(scale & 255)
    # The product has 40 bits. Of the lowest 8, rounding needs to know only whether any is set.
    spare = hl.count_leading_zeros(hl.absd(value, zero))
    upper, lower = (hl.widening_mul(hl.absd(value, zero) << spare, part) for part in (high, low))
    product = upper + (lower >> 8) | hl.u32(hl.min(hl.i32(lower & 255), 1))
    head = hl.u16(scale >> _FRACTION_BITS) + _HEAD - _BIAS - _FRACTION_BITS + 8 - spare
    # A product of 0 has 32 leading zeros, which then leave an exponent of 0.
    return _rounded(product, hl.select(value == zero, hl.u16(32), hl.select(value < zero, head + 256, head)))


def byte_numbers(zero: int, scale: float) -> hexrig.Array:
    """What `byte_bits` needs to know of one zero point and one scale."""
    exponent, fraction = divmod(int(np.float32(scale).view(np.uint32)), 1 << _FRACTION_BITS)
    mantissa = fraction + (1 << _FRACTION_BITS)
    least = ceil_div(2**31, mantissa) << 6
    return np.array(
        [zero, mantissa >> 8, (mantissa & 255) * 2, (mantissa & 511) * 2, least, exponent + 15 << 7], np.uint16
    )


def byte_bits(value: hl.Expr, numbers: Sequence[hl.Expr]) -> hl.Expr:
    """As `scaled_bits`, for a byte that is held in a uint16, and one scale. Most of it takes only 16 bits."""
    zero, high, low, lowest, least, head = numbers
    # The magnitude is shifted so that its product with the mantissa has 32 bits. `scaled` is 64 times that.
    spare = hl.count_leading_zeros(hl.absd(value, zero))
    scaled = hl.absd(value, zero) << spare >> 2
    is_small = scaled < least
    scaled, spare = hl.saturating_add(scaled, hl.select(is_small, scaled, 0)), hl.select(is_small, spare + 1, spare)
    # What the mantissa's low byte adds is rounded up at a half, unless that would make the whole product odd.
    rest = hl.u16(hl.rounding_mul_shift_right(hl.i16(scaled), hl.i16(low), 15))
    rest = hl.select(scaled * lowest == 1 << 14, rest - 1, rest)
    head = hl.select(scaled == 0, 0, hl.select(value < zero, head | hl.u16(1 << 15), head) - (spare << _unseen(7, 16)))
    # The head goes into the upper half as 65,535 times itself, and once more.
    ones = hl.u16(unseen_zero()) - 1
    return hl.widening_mul(scaled >> 6, high) + hl.widening_mul(head, ones) + hl.widening_mul(head + rest, -ones)


def float_bits(value: hl.Expr, exponent: hl.Expr) -> hl.Expr:
    """The bits of the float32 nearest to value * 2 ** exponent, for a uint32 above 0 and an int16."""
    return _rounded(value, hl.u16(exponent + _HEAD))


def _rounded(value: hl.Expr, head: hl.Expr) -> hl.Expr:
    """`head` is the sign and the exponent that a value with its top bit set would have, less 1."""
    spare = hl.count_leading_zeros(value)
    full = value << spare
    # A tie goes to the even neighbour. The sum is halved so that it cannot overflow.
    odd = hl.u32(hl.min(hl.i32(full & 1 << _SPARE_BITS), 1))
    mantissa = hl.halving_add(full, odd + (1 << _SPARE_BITS - 1) - 1) >> _SPARE_BITS - 1
    # The mantissa's leading one, and any carry, add to the exponent.
    return mantissa + (hl.u32(head) - spare << _unseen(_FRACTION_BITS, 32))


def _unseen(shift: int, bits: int) -> hl.Expr:
    """By a constant, a shift would become a multiplication, which HVX takes four instructions for."""
    return hl.cast(hl.UInt(bits), unseen_zero() + shift)
