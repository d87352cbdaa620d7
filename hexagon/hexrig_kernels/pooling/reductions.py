"""What tells a maximum from an average: how a window's values are combined, and what is done with the result."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import halide as hl
import numpy as np

from hexrig_kernels.hvx.funcs import table
from hexrig_kernels.machine import HVX_BYTES
from hexrig_kernels.pooling.arithmetic import Division, window_counts
from hexrig_kernels.shape import Shape, y
from hexrig_kernels.window import Window

Term = Callable[[int | hl.RVar], hl.Expr]


class Maximum:
    """Makes `pool` take the largest value in each window."""

    # Reading the nearest row twice changes nothing.
    idempotent = True

    def cropped(self, shape: Shape) -> "Maximum":
        """The same reduction, for an image of another width."""
        return self

    def bytes(self, values: int) -> int:
        """The bytes that the result of combining this many values needs."""
        return 1

    def take(self, value: hl.Expr, present: hl.Expr | None = None) -> hl.Expr:
        """Make one byte of the input a term. If it is not `present`, the term has no effect."""
        return value if present is None else value & hl.select(present, hl.u8(255), hl.u8(0))

    def combine(self, term: Term, count: int, values: int, *, unrolled: bool) -> hl.Expr:
        """Reduce `count` terms, which stand for `values` bytes between them."""
        if unrolled:
            return hl.u8(reduce(hl.max, map(term, range(count))))
        r = hl.RDom([(0, count)])
        return hl.maximum(r, term(r.x))

    def finish(self, combined: hl.Expr, along: hl.Expr) -> hl.Expr:
        """Make the output byte of the window that starts at this position of a padded row."""
        return combined


@dataclass(frozen=True)
class Average:
    """Makes `pool` take the mean of each window's values inside the image."""

    shape: Shape
    window: Window
    division: Division
    idempotent = False

    def cropped(self, shape: Shape) -> "Average":
        """The same reduction, for an image of another width."""
        return replace(self, shape=shape)

    def bytes(self, values: int) -> int:
        """The bytes that a sum of this many values needs."""
        return 2 if 255 * values << self._early_lift < 2**15 else 4

    def take(self, value: hl.Expr, present: hl.Expr | None = None) -> hl.Expr:
        """Widen one byte of the input to a term of the sum. If it is not `present`, the term is 0."""
        # HVX multiplies and adds two vectors in one instruction, so the weight costs nothing.
        weight = hl.i8(1 << self._early_lift)
        return hl.widening_mul(value, weight if present is None else hl.select(present, weight, hl.i8(0)))

    def combine(self, term: Term, count: int, values: int, *, unrolled: bool) -> hl.Expr:
        """Add up `count` terms, which stand for `values` bytes between them."""
        wide = hl.Int(8 * self.bytes(values))
        if unrolled:
            return reduce(operator.add, (hl.cast(wide, term(index)) for index in range(count)))
        r = hl.RDom([(0, count)])
        return hl.sum(r, hl.cast(wide, term(r.x)))

    def finish(self, combined: hl.Expr, along: hl.Expr) -> hl.Expr:
        """Divide the sum of the window that starts at this position of a padded row, to give its output byte."""
        division, signed = self.division, hl.Int(self.division.bits + 1)
        lifted = hl.cast(signed, combined) << division.lift - self._early_lift
        scaled = hl.rounding_mul_shift_right(lifted, hl.cast(signed, self._multiplier(along)), division.bits)
        return hl.u8_sat(hl.saturating_add(scaled, hl.cast(signed, division.offset)) >> division.fraction)

    @property
    def _early_lift(self) -> int:
        """As much of the lift as a signed byte and a 16-bit sum of the whole window can take."""
        return min(max(15 - (255 * self.window.taps).bit_length(), 0), 6)

    @cached_property
    def _multiplier(self) -> Callable[[hl.Expr], hl.Expr]:
        """A constant or, where padding varies the count, a table with a row for each height of window."""
        across, down = window_counts(self.shape, self.window)
        if np.ptp(across) == np.ptp(down) == 0:
            return lambda _: hl.Expr(int(self.division.multiplier(across[0] * down[0])))
        heights, kinds = np.unique(down, return_inverse=True)
        counts = np.outer(heights, across.repeat(self.window.x.stride * self.shape.channels))
        # The last vector of a row may run past it.
        counts = np.pad(counts, [(0, 0), (0, HVX_BYTES + -counts.shape[1] % HVX_BYTES)], "edge")
        multipliers = table(self.division.multiplier(counts).astype(f"int{self.division.bits + 1}"))
        kind = table(kinds.astype(np.uint16))[y]
        return lambda along: multipliers[along, hl.min(kind, len(heights) - 1)]


Reduction = Maximum | Average
