"""What a list of timed samples says, and when not to trust it."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

# A quiet device repeats within 1-2%. Past 10% the changes that people look for are lost in the noise.
NOISY_SPREAD = 0.10
# The smallest step of a clock governor or a thermal limit is about 5%.
DRIFT = 0.05
# Drift compares the first third with the last, and each needs three samples to have quartiles.
FEWEST_FOR_DRIFT = 9


class Summary(NamedTuple):
    """The best and the median of timed samples, and their interquartile range as a share of the median."""

    best: float
    median: float
    spread: float  # the interquartile range, as a fraction of the median


def summarize(seconds: Sequence[float]) -> Summary:
    """Reduce timed samples to their best, their median and their spread."""
    low, median, high = quartiles(seconds)
    return Summary(min(seconds), median, (high - low) / median if median else 0.0)


def quartiles(seconds: Sequence[float]) -> list[float]:
    """Return the lower quartile, the median and the upper quartile. One sample is all three."""
    return statistics.quantiles(seconds, n=4, method="inclusive") if len(seconds) > 1 else [seconds[0]] * 3


def timing_warnings(
    seconds: Sequence[float], celsius_before: float | None = None, celsius_after: float | None = None
) -> list[str]:
    """Sentences that say why these samples may mislead, and what to do."""
    if not seconds:
        return []
    drift = _drift(seconds)
    if drift > DRIFT:
        heat = ""
        if celsius_before is not None and celsius_after is not None:
            heat = f", while the device went from {celsius_before:.0f} to {celsius_after:.0f} C"
        return [
            f"The samples drift: the last are {drift:.0%} slower than the first{heat}. "
            "The device may be throttling; let it cool, or use a lower power mode."
        ]
    if drift < -DRIFT:
        return [
            f"The samples drift: the last are {-drift:.0%} faster than the first. "
            "Clocks or caches were still warming up; raise --iterations."
        ]
    if (spread := summarize(seconds).spread) > NOISY_SPREAD:
        return [
            f"The samples are noisy: their middle half spans {spread:.0%} of the median. "
            "Stop other work on the device, or raise --iterations."
        ]
    return []


def _drift(seconds: Sequence[float]) -> float:
    """The change from the first third to the last, or 0 where their middle halves overlap, as noise does."""
    if len(seconds) < FEWEST_FOR_DRIFT:
        return 0.0
    third = len(seconds) // 3
    first_low, first, first_high = quartiles(seconds[:third])
    last_low, last, last_high = quartiles(seconds[-third:])
    return last / first - 1 if first and (last_low > first_high or last_high < first_low) else 0.0


def format_seconds(seconds: float) -> str:
    """Spell a time with three significant digits, in the unit that suits it: "1.25 ms"."""
    rounded = float(f"{seconds:.3g}")
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if rounded >= size:
            return f"{rounded / size:.4g} {unit}"
    return f"{rounded / 1e-9:.4g} ns"
