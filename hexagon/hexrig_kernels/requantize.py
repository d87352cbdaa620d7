"""From an int32 accumulator to a uint8 activation, in 16-bit arithmetic that HVX, NEON and SSE all have.

    narrow = saturate16((accumulator + half) >> shift)
    output = clamp(((narrow * multiplier + 2**14) >> 15) + zero, low, high)

`half`, `shift` and `multiplier` belong to a channel. docs/internals/convolution.md derives the error bounds.

Where every real multiplier is a power of two, the shift does all the work, and a kernel leaves the product out.

A wide output is uint16: twice the scaled value, saturated, plus 2**15. Any other zero point is part of the bias.
"""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.window import require_bytes

# With 3 to 4 fractional bits in `narrow`, its rounding and the multiplier's each cost at most 1/16 of a step.
NARROW_FRACTION_BITS = 3
# A residual is added before the last rounding, in sixteenths of a step.
SUM_FRACTION_BITS = 4
# `narrow` then spans 1,024 steps each way, and must be able to cancel the whole range of the residual.
MAX_RESIDUAL_RATIO = 3.0
# A byte shifted this far fills a positive int16.
RESIDUAL_SHIFT = 7
# A zero point that is shifted this far leaves half of an accumulator's range for the sum.
LONGEST_LONE_SHIFT = 22
# Up to this shift, every sum that gives a byte fits 16 bits.
LONGEST_LATE_SHIFT = 8


@dataclass(frozen=True)
class OutputRange:
    """The output's zero point and its fused clamp."""

    zero: int = field(default=0, metadata={"parameter": "output_zero"})
    low: int = field(default=0, metadata={"parameter": "output_min"})
    high: int = field(default=255, metadata={"parameter": "output_max"})

    def __post_init__(self) -> None:
        require_bytes(output_zero=self.zero, output_min=self.low, output_max=self.high)
        if self.low > self.high:
            raise hexrig.UsageError(f"output_min ({self.low}) is above output_max ({self.high}).")


@dataclass(frozen=True)
class Residual:
    """A uint8 tensor that is added to the result. `ratio` is its scale over the output's."""

    ratio: float
    zero: int = 0

    def __post_init__(self) -> None:
        require_bytes(residual_zero=self.zero)
        if not 0 < self.ratio <= MAX_RESIDUAL_RATIO:
            raise hexrig.UsageError(
                f"A fused residual's scale must be above 0 and at most {MAX_RESIDUAL_RATIO:g} times the output's, "
                f"not {self.ratio:g} times. Use a separate add."
            )

    @property
    def multiplier(self) -> int:
        """The Q15 factor that turns a byte, shifted left by `RESIDUAL_SHIFT`, into sixteenths of an output step."""
        return round(self.ratio * 2.0 ** (15 - RESIDUAL_SHIFT + SUM_FRACTION_BITS))

    def offset(self, output: OutputRange) -> int:
        """What the residual's and the output's zero points add to the sum, in sixteenths of a step."""
        ratio = self.multiplier / 2.0 ** (15 - RESIDUAL_SHIFT + SUM_FRACTION_BITS)
        return round((output.zero - self.zero * ratio) * (1 << SUM_FRACTION_BITS))


@dataclass(frozen=True)
class ResidualTerm:
    """A residual in a pipeline: its uint8 value, and `Residual.multiplier` and `Residual.offset` as int16."""

    value: hl.Expr
    multiplier: hl.Expr
    offset: hl.Expr


class Method(IntEnum):
    """How a kernel scales its sums. Each takes fewer instructions than the one before, and suits fewer layers."""

    PRODUCT = 0
    SHIFT = 1
    LATE_SHIFT = 2
    """The sums are narrowed first, so that one instruction shifts twice as many."""

    def shifted(self, total: hl.Expr, shift: hl.Expr) -> hl.Expr:
        """The first step, in 32 bits."""
        return hl.i32(total) if self == Method.LATE_SHIFT else hl.i32(total) >> shift

    def scaled(self, shifted: hl.Expr, operand: hl.Expr) -> hl.Expr:
        """The second step, which gives an int16. `operand` is the channel's value in `Rescale.operands`."""
        if self == Method.LATE_SHIFT:
            return hl.i16(hl.u16_sat(shifted) >> hl.u16(operand))
        return hl.i16_sat(shifted) if self == Method.SHIFT else scale(hl.i16_sat(shifted), hl.i16(operand))


@dataclass(frozen=True)
class Rescale:
    """Each channel's real multiplier, as integers. A negative shift is to the left."""

    shift: hexrig.Array  # int32
    multiplier: hexrig.Array  # int16
    method: Method = Method.PRODUCT
    zero: int = 0
    """Where the multipliers change no result, the output's zero point, which is then added before the shift."""

    @classmethod
    def of(cls, real: hexrig.Array, *, with_residual: bool = False, wide: bool = False) -> "Rescale":
        """Split each channel's `real` multiplier, which is input scale * weight scale / output scale."""
        real = np.asarray(real, np.float64)
        if not np.all(np.isfinite(real) & (real >= 0)):
            raise hexrig.UsageError("Scales must be finite and not negative.")
        narrow_bits, result_bits = (SUM_FRACTION_BITS,) * 2 if with_residual else (NARROW_FRACTION_BITS, 0)
        if wide:
            real, narrow_bits = real / 2, 0
        shift = np.minimum(-np.frexp(real)[1] - narrow_bits, 30)
        multiplier = np.minimum(np.rint(np.ldexp(real, shift + 15 + result_bits)), 2**15 - 1)
        return cls(shift.astype(np.int32), multiplier.astype(np.int16))

    def padded(self, channels: int) -> "Rescale":
        """Add spare channels, up to this many in all. From a sum of 0 they give the output's zero point."""
        spare = 0, channels - len(self.shift)
        multiplier = np.pad(self.multiplier, spare, constant_values=(2**15 - 1) * (self.method != Method.PRODUCT))
        return replace(self, shift=np.pad(self.shift, spare), multiplier=multiplier)

    @property
    def operands(self) -> hexrig.Array:
        """What a kernel packs for the second step of its `method`."""
        return self.shift.astype(np.int16) if self.method == Method.LATE_SHIFT else self.multiplier

    @property
    def half(self) -> hexrig.Array:
        """What makes each shift round to nearest, and give `zero`. A kernel adds it to its bias when it packs."""
        return (2 * self.zero + 1 << np.maximum(self.shift, 0).astype(np.int64)) >> 1

    def require_fits(self, largest_accumulator: hexrig.Array) -> None:
        """Refuse channels whose accumulator, of at most this magnitude, could leave 32 bits."""
        largest = np.ldexp((largest_accumulator + self.half).astype(np.float64), np.maximum(-self.shift, 0))
        if (overflowing := np.flatnonzero(largest >= 2**31)).size:
            raise hexrig.UsageError(
                f"Output channel {overflowing[0]} could overflow its 32-bit accumulator: "
                "its bias, its weights or its multiplier is too large."
            )


def cheapest_rescale(
    real: hexrig.Array, output: OutputRange, *, with_residual: bool = False, wide: bool = False
) -> tuple[Rescale, OutputRange]:
    """Like `Rescale.of`, but by shifts alone where that can be. The zero point then moves out of the `OutputRange`."""
    full = Rescale.of(real, with_residual=with_residual, wide=wide)
    spare = NARROW_FRACTION_BITS + (full.multiplier == 2 ** (14 - NARROW_FRACTION_BITS))
    shift = (full.shift + spare).astype(np.int32)
    are_powers = np.all(full.multiplier == 1 << 15 - spare) and 0 <= shift.min() <= shift.max() <= LONGEST_LONE_SHIFT
    if with_residual or wide or not are_powers:
        return full, output
    method = Method.LATE_SHIFT if shift.min() > 0 and shift.max() <= LONGEST_LATE_SHIFT else Method.SHIFT
    return Rescale(shift, np.full_like(full.multiplier, 2**15 - 1), method, output.zero), replace(output, zero=0)


def scale(narrowed: hl.Expr, multiplier: hl.Expr) -> hl.Expr:
    """Multiply an int16 by a Q15 fraction, and round."""
    return hl.rounding_mul_shift_right(narrowed, multiplier, 15)


def to_byte(
    scaled: hl.Expr, output: OutputRange, residual: ResidualTerm | None = None, *, nothing: hl.Expr | int = 0
) -> hl.Expr:
    """Add the zero point and any residual to a scaled int16, and clamp it to a byte.

    `nothing` is added to every constant. A 0 that seems to vary keeps them from holding registers through a loop.
    """
    if residual:
        # Not a widening product, which Halide 21 miscompiles on part of an HVX vector.
        added = scale(hl.i16(residual.value) << hl.u16(RESIDUAL_SHIFT + nothing), residual.multiplier)
        total = hl.saturating_add(scaled, added + hl.i16(residual.offset + nothing))
        # Not a shift: Halide 21 miscompiles one that narrows less than a whole pair of HVX vectors.
        scaled = scale(total, hl.i16(2 ** (15 - SUM_FRACTION_BITS) + nothing))
    elif output.zero:
        # The multiplier is at most 2**12, so this sum cannot overflow.
        scaled += hl.i16(output.zero + nothing)
    result = hl.u8_sat(scaled)
    if output.low > 0:
        result = hl.max(result, hl.u8(output.low + nothing))
    return hl.min(result, hl.u8(output.high + nothing)) if output.high < 255 else result


def to_wide(scaled: hl.Expr, output: OutputRange, *, nothing: hl.Expr | int = 0) -> hl.Expr:
    """Turn a scaled int16 into a wide output. The clamp applies to its upper byte, and the zero point is not used."""
    doubled = hl.saturating_add(scaled, scaled)
    low, high = wide_clamp(output)
    if output.low > 0:
        doubled = hl.max(doubled, hl.i16(low + nothing))
    if output.high < 255:
        doubled = hl.min(doubled, hl.i16(high + nothing))
    return hl.u16(doubled) ^ hl.u16(2**15 + nothing)


def wide_clamp(output: OutputRange) -> tuple[int, int]:
    """The ends of a wide output, as signed values."""
    return 256 * output.low - 2**15, 256 * output.high + 255 - 2**15


def multiply_q15(values: hexrig.Array, multiplier: Any) -> Any:
    """Do what `scale` does, in NumPy."""
    product = values * multiplier
    product += 2**14
    product >>= 15
    return product
