"""Fits a table to a function of one value.

A table covers only the stretch in which the function bends. SiLU and its like bend near zero and are straight for a
hundred times as far, so for them it holds f(x) / x. That is flat at both ends, and it keeps a small channel as precise
as a large one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.quantization import Quantization

Function = Callable[[Array], Array]

# HVX looks up 64 halfwords in one round of instructions. More segments are taken only if these are too far off.
_FEW_SEGMENTS, _MANY_SEGMENTS = 64, 256
# A table may be off by this many steps of the result, at all but a few points.
_CLOSE_ENOUGH, _MOST_POINTS = 0.7, 0.97
# Wide results have 15 bits, and are rounded more than once.
_WIDE_STEP = 8
# The shares of a function's height within which its ends may count as flat. Each is tried.
_FLATNESS = (1e-2, 2e-3, 1e-4, 1e-5, 0)
# The table spans at least this share of the input's range, so that a place fits its arithmetic.
_NARROWEST = 2.0**-11
_SAMPLES = 4096


@dataclass(frozen=True)
class Table:
    """A function's values at even distances from `low` to `high`. It is flat beyond them."""

    low: float
    high: float
    values: Array
    times_input: bool  # whether they are those of f(x) / x
    is_bytes: bool  # if so the nearest entry is taken, and if not, int16 entries are joined by straight segments

    @cached_property
    def unit(self) -> float:
        """The real value of one unit of an entry."""
        return max(float(np.abs(self.values).max()), 1e-30) / (255 if self.is_bytes else 2**15 - 1)

    @cached_property
    def entries(self) -> Array:
        """The values as whole units."""
        return np.asarray(np.rint(self.values / self.unit).clip(0 if self.is_bytes else -np.inf))

    @property
    def density(self) -> float:
        """The entries in one unit of the input."""
        return (len(self.values) - 1) / (self.high - self.low)

    def __call__(self, x: Array) -> Array:
        place = (x - self.low) * self.density
        found = np.interp(np.rint(place) if self.is_bytes else place, np.arange(len(self.values)), self.entries)
        return np.asarray(found * self.unit * (x if self.times_input else 1))


class Fit:
    """The tables for a function between two quantisations."""

    def __init__(self, function: Function, source: Quantization, output: Quantization) -> None:
        self._function, self._limits, self._x = function, output.limits, samples(*source.limits)
        self._exact = np.clip(function(self._x), *self._limits)
        # A small input may belong to a small channel, whose steps are finer.
        steps = np.maximum(np.quantile(output.scales, 0.1), output.scale * np.abs(self._x) / np.abs(self._x).max())
        self._steps = steps * (_WIDE_STEP if output.is_wide else 1)

    @cached_property
    def gate(self) -> Table | None:
        """The table of 256 bytes for f(x) / x, if that is close enough."""
        best = min(self._tables(255, times_input=True, is_bytes=True), key=self._error, default=None)
        return best if best and self._error(best) < _CLOSE_ENOUGH else None

    @cached_property
    def segments(self) -> Table:
        """The smallest table of straight segments that is close enough, or else the closest."""

        def best(count: int) -> Table:
            return min(
                [*self._tables(count, times_input=False), *self._tables(count, times_input=True)], key=self._error
            )

        few = best(_FEW_SEGMENTS)
        return few if self._error(few) < _CLOSE_ENOUGH else min(few, best(_MANY_SEGMENTS), key=self._error)

    def _error(self, table: Table) -> float:
        errors = np.abs(np.clip(table(self._x), *self._limits) - self._exact) / self._steps
        return float(max(np.quantile(errors, _MOST_POINTS), np.sqrt(np.mean(np.square(errors)))))

    def _tabulated(self, x: Array, times_input: bool) -> Array:
        if times_input:
            with np.errstate(all="ignore"):
                return np.asarray(np.clip(self._function(x + 1e-9) / (x + 1e-9), -1e30, 1e30))
        # The corner that the output's limits make is kept outside them.
        return np.asarray(np.clip(self._function(x), *(1.1 * np.array(self._limits))))

    def _tables(self, count: int, *, times_input: bool, is_bytes: bool = False) -> Iterator[Table]:
        y = self._tabulated(self._x, times_input)
        for low, high in dict.fromkeys(bending_part(self._x, y, flatness * np.ptp(y)) for flatness in _FLATNESS):
            spare = max(_NARROWEST * np.ptp(self._x) - (high - low), 0) / 2
            fine = self._tabulated(np.linspace(low - spare, high + spare, 2 * count + 1), times_input)
            # A chord lies to one side of its arc. Moving its ends spreads the error over both.
            sags = fine[1::2] - (fine[:-1:2] + fine[2::2]) / 2
            values = np.concatenate([y[:1], fine[2:-1:2] + (sags[:-1] + sags[1:]) / 3, y[-1:]])
            yield Table(low - spare, high + spare, values, times_input, is_bytes)


def samples(low: float, high: float) -> Array:
    """Points that cover a range, more closely near zero, which is not among them."""
    near_zero = np.geomspace(2.0**-16, 1, _SAMPLES)
    points = np.unique(np.concatenate([np.linspace(low, high, _SAMPLES), low * near_zero, high * near_zero]))
    return np.asarray(points[points != 0])


def bending_part(x: Array, y: Array, tolerance: float) -> tuple[float, float]:
    """The stretch of `x` outside which `y` stays within `tolerance` of its value at that end."""
    left, right = (np.flatnonzero(np.abs(y - end) > tolerance) for end in (y[0], y[-1]))
    if not left.size or not right.size or left[0] - 1 >= right[-1] + 1:
        return float(x[0]), float(x[-1])
    return float(x[left[0] - 1]), float(x[right[-1] + 1])
