"""Reads what the simulated firmware recorded: each power call, and what each pipeline cost. See c/board/wire.h."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

FILE = "record"
_HEADER, _EVENT, _EVENTS = struct.Struct("<9q"), struct.Struct("<4q"), 4096
_CORNERS = ("default", "low_2", "low", "low_plus", "nominal", "nominal_plus", "turbo", "turbo_plus")
_SURVEY = "read each mode's clock"
_READINGS = {1: "most MIPS", 2: "most bandwidth", 4: "clock", 6: "clock scaling"}

Event = tuple[int, int, int, int]


class _Kind(IntEnum):
    LOST = -1  # stands for the events that had no room
    RUN = 1
    HVX = 2
    CLASS = 3
    DCVS = 4
    MIPS = 5
    READ = 6
    THREAD = 7
    DROPPED = 8
    START_UP_CANCELLED = 9
    BUS = 10


class LatestRun(NamedTuple):
    """The conditions under which the last call of a pipeline ran."""

    allocations: int = 0  # blocks that it took from the firmware's heap or from VTCM
    priority: int = 0  # of the calling thread
    clock_hz: int = 0
    cpu_is_kept_awake: int = 0


@dataclass(frozen=True)
class DspUsage:
    """What a program has done on the simulated DSP. The counts are summed over all calls and threads."""

    calls: int = 0
    packets: int = 0
    instructions: int = 0
    hvx_instructions: int = 0
    power_calls: list[str] = field(default_factory=list)
    """In order, with the runs between them."""
    worker_priorities: list[int] = field(default_factory=list)
    """One for each thread that was started."""
    latest_runs: list[tuple[int, int, int]] = field(default_factory=list, repr=False)
    """The packets, instructions and HVX instructions of each of the last calls."""
    latest: LatestRun = field(default=LatestRun(), repr=False)


def read_record(path: Path) -> DspUsage:
    """Read what the simulated firmware has recorded in this file. Without the file, nothing has run."""
    if not path.exists():
        return DspUsage()
    contents = path.read_bytes()
    count, runs, packets, instructions, hvx_instructions, *conditions = _HEADER.unpack_from(contents)
    events: list[Event] = list(_EVENT.iter_unpack(contents[_HEADER.size :]))[:count]
    latest = events
    if count > _EVENTS:
        half, oldest = _EVENTS // 2, _EVENTS // 2 + count % (_EVENTS // 2)
        latest = events[oldest:] + events[half:oldest]
        lost_runs = runs - sum(event[0] == _Kind.RUN for event in events)
        events = [*events[:half], (_Kind.LOST, lost_runs, count - _EVENTS - lost_runs, 0), *latest]
    return DspUsage(
        runs,
        packets,
        instructions,
        hvx_instructions,
        _without_survey(_folded(events)),
        [priority for kind, priority, _, _ in events if kind == _Kind.THREAD],
        [(event[1], event[2], event[3]) for event in latest if event[0] == _Kind.RUN],
        LatestRun(*conditions),
    )


def clear_record(path: Path) -> None:
    """Reset the record. That is done in place, since a running firmware has the file mapped."""
    if path.exists():
        with path.open("r+b") as file:
            file.write(bytes(_HEADER.size))


def _without_survey(calls: list[str]) -> list[str]:
    """The launcher's vote for every mode in turn, each followed by a reading of the clock, becomes one entry."""
    before_work = list(takewhile(lambda call: call != "HVX on", calls))
    readings = [index for index, call in enumerate(before_work) if call == "read clock"]
    if len(readings) < 2 or "compute client" not in before_work:
        return calls
    return [*calls[: calls.index("compute client") + 1], _SURVEY, *calls[readings[-1] + 1 :]]


def _folded(events: list[Event]) -> list[str]:
    """A row of runs becomes one entry, and so does a row of runs that each switched HVX on and off."""
    entries: list[tuple[str, int]] = []

    def add(text: str, count: int) -> None:
        if entries and entries[-1][0] == text and text in ("run", "bracketed run"):
            count += entries.pop()[1]
        entries.append((text, count))

    for event in events:
        if event[0] == _Kind.LOST and not event[2]:
            add("run", event[1])
            continue
        for text in _words(*event):
            add(text, 1)
        if entries[-3:] == [("HVX on", 1), ("run", 1), ("HVX off", 1)]:
            del entries[-3:]
            add("bracketed run", 1)
    return [text for entry in entries for text in _spelled(*entry)]


def _spelled(text: str, count: int) -> list[str]:
    if text == "bracketed run":
        return [f"{count} runs, each with HVX on and off"] if count > 1 else ["HVX on", "1 run", "HVX off"]
    return [f"{count} run{'s' * (count > 1)}" if text == "run" else text]


def _corner(number: int) -> str:
    return _CORNERS[number] if number < len(_CORNERS) else "max"


def _words(kind: int, first: int, second: int, third: int) -> list[str]:
    match kind:
        case _Kind.RUN:
            return ["run"]
        case _Kind.HVX:
            return ["HVX on" if first else "HVX off"]
        case _Kind.CLASS:
            return ["compute client"]
        case _Kind.DCVS if not first:
            return ["default" if second else "clock scaling off"]
        case _Kind.DCVS:
            return [_corner(first) + (" with clock scaling" if second else "")]
        case _Kind.BUS:
            return [f"bus {_corner(first)}"]
        case _Kind.START_UP_CANCELLED:
            return ["start-up vote cancelled"]
        case _Kind.MIPS if first <= 0 and second <= 0 and third < 0:
            return ["vote withdrawn"]
        case _Kind.MIPS:
            parts = {"mips": first, "bandwidth": second, "latency": third}
            return ["+".join(f"{name}={value}" for name, value in parts.items() if value >= 0)]
        case _Kind.READ:
            return [f"read {_READINGS[first]}"]
        case _Kind.DROPPED:
            return [
                f"{what} (as the process ended)" for what, held in (("HVX off", first), ("default", second)) if held
            ]
        case _Kind.LOST:
            return [f"({first} runs and {second} other calls are not listed)"]
    return []
