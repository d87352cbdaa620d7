"""What a platform measures of one call, and the table of costs by which runs are ranked.

To add a measure, give `Figures` a field. If it is a cost by which runs can be ranked, give `MEASURES` a row too.
"""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct, field

from hexrig.model.estimate import Estimate
from hexrig.model.samples import format_seconds


class Power(Struct, frozen=True):
    """The power mode that a run asked for, and what became of it."""

    requested: str | None = None
    applied: bool | None = None  # None where the device has no clock to vote on
    clock_hz: int | None = None
    celsius_before: float | None = None
    celsius_after: float | None = None
    calls: list[str] = []  # in order, where a simulated device recorded them


class Figures(Struct, kw_only=True):
    """What can be measured of one call. A `Measurement` and a `Result` both have these fields."""

    packets: int | None = None
    instructions: int | None = None
    hvx_instructions: int | None = None
    seconds: list[float] | None = None
    cycles: list[int] | None = None
    estimate: Estimate | None = None
    heap_bytes: int | None = None
    stack_bytes: int | None = None
    power: Power = field(default_factory=Power)
    metrics: dict[str, float] = {}
    notes: list[str] = []
    tools: dict[str, str] = {}


class Measurement(Figures, frozen=True):  # type: ignore[misc]  # msgspec lets a subclass be the frozen one
    """The figures as a platform returns them, which nothing changes afterwards."""


@dataclass(frozen=True)
class MeasureKind:
    """One way to state a cost."""

    read: Callable[[Figures], float | None]
    spell: Callable[[float], str]  # the figure alone
    suffix: str  # says what the figure is, where no heading does
    heading: str  # of its column in a table
    column: str  # its name in a CSV file
    origin: str  # what a result with this cost holds, as a sentence names it
    is_noisy: bool = False  # it comes from samples that differ from run to run
    qualify: Callable[[Figures], str] = lambda _: ""  # what follows the figure in its column


# The first that a result has is the one by which it is ranked.
MEASURES = {
    "packets": MeasureKind(
        lambda run: run.packets, "{:,.0f}".format, " packets", "Packets", "packets", "a simulator's count of packets"
    ),
    "seconds": MeasureKind(
        lambda run: statistics.median(run.seconds) if run.seconds else None,
        format_seconds,
        "",
        "Median time",
        "median_seconds",
        "timed samples from hardware",
        is_noisy=True,
    ),
    "cycles": MeasureKind(
        lambda run: statistics.median(run.cycles) if run.cycles else None,
        "{:,.0f}".format,
        " cycles",
        "Cycles",
        "cycles",
        "a simulator's count of cycles",
    ),
    "estimate": MeasureKind(
        lambda run: run.estimate.seconds if run.estimate else None,
        format_seconds,
        " (estimate)",
        "Estimated time",
        "estimated_seconds",
        "an estimated time",
        qualify=lambda run: f" on {run.estimate.core}" if run.estimate else "",
    ),
}


class Measure(NamedTuple):
    """A cost, with the name of its row in `MEASURES`."""

    unit: str
    value: float

    def __str__(self) -> str:
        return MEASURES[self.unit].spell(self.value) + MEASURES[self.unit].suffix


def measures_of(figures: Figures) -> list[Measure]:
    """Every cost that was measured, in the table's order."""
    return [Measure(unit, value) for unit, kind in MEASURES.items() if (value := kind.read(figures)) is not None]
