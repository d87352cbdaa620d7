"""Finds the channels, positions and fine detail of an output whose variation is lost in the int8 error."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hexrig import Array

# The error may reach this share of the variation. An output that does not respond at all measures 1 or more.
RUINED = 0.5
# With few values, chance alone gives large ratios. They are allowed as far as a network whose true ratio is this...
SOUND = 0.25
# ...would exceed them in this share of runs.
_FALSE_ALARMS = 1e-3
# Variation below this share of a value, or of the whole output's variation, is float32's own rounding.
_ROUNDING = 1e-6
# The shortest axis along which neighbours are compared, and the differences that rounding to bytes explains, in units.
_SHORTEST_AXIS = 8
_DETAIL_UNITS = 1.5


@dataclass(frozen=True)
class Variances:
    """A variance for each value of an output, with the degrees of freedom that it has."""

    values: Array
    freedom: int

    @classmethod
    def across_calls(cls, calls: Array) -> "Variances":
        """Measure how each value varies along the first axis."""
        return cls(calls.var(0, np.float64, ddof=1), len(calls) - 1)


def blind_spot(error: Variances, signal: Variances, shares: Variances, sizes: Array, part: Array) -> str | None:
    """Describe where the error drowns the signal: in the whole part, at one index of an axis, or in one value.

    A channel that these inputs happen to leave quiet is held to its share of the part's whole signal instead, which
    `shares` gives in proportion. `sizes` has the values' mean squares, and `part` marks the values to look at.
    """
    overall = signal.values[part].mean()
    expected = shares.values * (overall / max(shares.values[part].mean(), np.finfo(np.float64).tiny))
    axes = [axis for axis, extent in enumerate(part.shape) if extent > 1]
    for kept in dict.fromkeys([(), *((axis,) for axis in axes), tuple(axes)]):
        pooled = tuple(axis for axis in range(part.ndim) if axis not in kept)
        counts = np.sum(part, pooled, keepdims=True)
        errors, signals, floors, squares = (
            np.sum(each, pooled, where=part, keepdims=True) for each in (error.values, signal.values, expected, sizes)
        )
        varies = signals > _ROUNDING**2 * np.maximum(squares, overall * counts)
        ratios = np.where(varies, np.sqrt(errors / np.fmax(signals, floors)), 0)
        if not (ratios > RUINED).any():
            continue
        worst = np.unravel_index(np.nanargmax(ratios), ratios.shape)
        # Neighbouring values vary together, so they count for less than their number.
        weight = np.sqrt(counts[worst])
        freedoms = error.freedom * weight, max(signal.freedom, shares.freedom) * weight
        if ratios[worst] > SOUND * _by_chance(*freedoms, int(np.count_nonzero(counts))):
            place = ", ".join(str(worst[axis]) if axis in kept else ":" for axis in range(part.ndim))
            where = f"at [{place}]" if kept else "as a whole" if part.all() else "in one of the parts that it joins"
            return f"{where}, its error is {ratios[worst]:.2g} times what float32 varies by from input to input"
    return None


def _by_chance(first: float, second: float, tries: int) -> float:
    """The ratio that two estimates of one deviation, with these degrees of freedom, hardly ever exceed."""
    from scipy.special import fdtri

    return float(np.sqrt(fdtri(first, second, 1 - _FALSE_ALARMS / tries)))


def lost_detail(actual: Array, exact: Array, part: Array, unit: float) -> str | None:
    """Describe an axis along which the error drowns the differences between neighbours, as in a blurred image.

    `unit` is the output's scale. Detail finer than that is beyond any output of bytes, and is not asked for.
    """
    for axis, error, detail in details(actual, exact, part):
        if error > max(RUINED * detail, _DETAIL_UNITS * unit):
            return f"its error is {error / detail:.2g} times the differences between neighbours along axis {axis}"
    return None


def details(actual: Array, exact: Array, part: Array) -> Iterator[tuple[int, float, float]]:
    """Yield each long axis, with the size of the error in the differences along it, and that of those differences."""
    for axis, extent in enumerate(part.shape):
        pairs = np.delete(part, 0, axis) & np.delete(part, -1, axis)
        if extent < _SHORTEST_AXIS or pairs.sum() < _SHORTEST_AXIS**2:
            continue
        error, detail = (
            np.sqrt(np.mean(np.diff(each, axis=axis + 1)[:, pairs] ** 2)) for each in (actual - exact, exact)
        )
        if detail > _ROUNDING * np.abs(exact[:, part]).max():
            yield axis, error, detail
