"""Makes the bits of float32 values with integer instructions, since HVX has no others."""

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.hvx.funcs import type_of
from hexrig_kernels.hvx.opaque import unseen_zero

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
    is_byte, value, zero = type_of(value).bits() == 8, hl.u16(value), hl.u16(zero)
    high, low = hl.u16(scale >> 8) | hl.u16(1 << 15), hl.u16(scale & 255)
    magnitude, head = hl.absd(value, zero), hl.u16(scale >> _FRACTION_BITS) + _HEAD - _BIAS - _FRACTION_BITS
    if is_byte:
        product = hl.widening_mul(magnitude << _unseen(8, 16), high) + hl.widening_mul(magnitude, low)
    else:
        # The product has 40 bits. Of the lowest 8, rounding needs to know only whether any is set.
        spare = hl.count_leading_zeros(magnitude)
        upper, lower = (hl.widening_mul(magnitude << spare, part) for part in (high, low))
        product, head = upper + (lower >> 8) | hl.u32(hl.min(hl.i32(lower & 255), 1)), head + 8 - spare
    # A product of 0 has 32 leading zeros, which then leave an exponent of 0.
    return _rounded(product, hl.select(value == zero, hl.u16(32), hl.select(value < zero, head + 256, head)))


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
