"""Compares two traces of one algorithm, Func by Func."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hexrig.checking import rounding, validation
from hexrig.checking.nudges import Arrays, Nudges
from hexrig.formats.pictures import difference_picture
from hexrig.model.layouts import Region, crop
from hexrig.model.results import Mismatch
from hexrig.model.workload import Array, Tolerance
from hexrig.traces.canvas import paint_stored
from hexrig.traces.needed import NeededOnly
from hexrig.traces.reading import TracedFunc, assemble
from hexrig.traces.survey import survey
from hexrig_toolchain.errors import UsageError

# What `rfactor` makes holds partial results, which depend on how the schedule splits the reduction.
_PARTIAL_RESULTS = re.compile(r".*_intm(\$\d+)?")
_SLIGHT = 0.01


@dataclass(frozen=True)
class Stored:
    """A traced Func's values, with a mask of the cells that were stored."""

    func: TracedFunc
    cells: Array  # whether each one was stored

    @property
    def region(self) -> Region:
        return tuple(range(low, low + extent) for low, extent in zip(self.func.origin, self.func.extents, strict=True))


@dataclass(frozen=True)
class FuncComparison:
    """How one Func's values on the target compare with the host's, or why they were not compared."""

    name: str
    compared: int = 0  # cells that both sides stored, where they are needed
    mismatch: Mismatch | None = None
    picture: bytes = b""  # a PNG, where there is a mismatch
    skipped: str | None = None  # why it was not compared
    is_slight: bool = False  # its integers differ by 1, or its floats by a small share


def stored_funcs(path: Path) -> dict[str, Stored]:
    """Read the Funcs that a trace stores to, in the order in which they were first stored."""
    with path.open("rb") as stream:
        file = NeededOnly(path.name, stream, None)
        found = survey(file)
        trace, tracks = assemble(file, found, {track.func for track in found.boxes})
        cells = paint_stored(file, found.boxes)
    labels = {track: label for label, track in tracks.items()}
    return {labels[track]: Stored(trace.funcs[labels[track]], cells[track]) for track in found.boxes}


@dataclass(frozen=True)
class Tolerances:
    """How far each Func may differ, as a run would judge an output."""

    asked: Callable[[str], float | Tolerance | None]  # by the Func's name
    inputs: Arrays
    # These trace a side again with other inputs, which tells the rounding of floats from a fault.
    host: Callable[[Arrays], dict[str, Stored]]
    target: Callable[[Arrays], dict[str, Stored]]

    def of(self, name: str, actual: Array, expected: Array, region: Region) -> Tolerance:
        def cut(trace: Callable[[Arrays], dict[str, Stored]], inputs: Arrays) -> Arrays:
            stored = trace(inputs).get(name)
            if not stored or _shared(stored.region, region) != region:
                raise UsageError(f"With other inputs, {name} has other bounds.")
            return {name: crop(stored.func.values, stored.region, region)}

        nudges = Nudges(self.inputs, partial(cut, self.host), partial(cut, self.target))
        return rounding.tolerance_for(self.asked(name), actual, expected, nudges, name)


def compare_funcs(target: dict[str, Stored], host: dict[str, Stored], tolerances: Tolerances) -> list[FuncComparison]:
    """Compare each Func of the target's trace with the host's. Producers come before their consumers."""
    shared = [_compare(name, target[name], stored, tolerances) for name, stored in host.items() if name in target]
    return shared + [FuncComparison(name, skipped="the host has no such Func") for name in target if name not in host]


def _shared(first: Region, second: Region) -> Region:
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def _compare(name: str, target: Stored, host: Stored, tolerances: Tolerances) -> FuncComparison:
    if _PARTIAL_RESULTS.fullmatch(target.func.name):
        return FuncComparison(name, skipped="it holds partial results, which depend on the schedule")
    if (target.func.type, len(target.region)) != (host.func.type, len(host.region)):
        return FuncComparison(name, skipped="on the host it has another type or number of dimensions")
    region = _shared(target.region, host.region)
    if not all(region):
        return FuncComparison(name, skipped="the two sides share no cell")
    both = crop(target.cells, target.region, region) & crop(host.cells, host.region, region)
    expected = crop(host.func.values, host.region, region)
    actual = np.where(both, crop(target.func.values, target.region, region), expected)
    tolerance = tolerances.of(name, actual, expected, region)
    compared = int(np.count_nonzero(both))
    if not (mismatch := validation.compare(name, actual, expected, tolerance, region)):
        return FuncComparison(name, compared)
    mismatch.total = compared
    wrong = validation.wrong_mask(actual, expected, tolerance)
    mismatch.picture = difference_picture(expected, wrong, region)
    png = base64.b64decode(mismatch.picture.png)
    return FuncComparison(name, compared, mismatch, png, is_slight=_is_slight(actual[wrong], expected[wrong]))


def _is_slight(actual: Array, expected: Array) -> bool:
    if actual.dtype.kind == "b":
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.abs(np.subtract(actual, expected, dtype=np.float64))
        most = 1 if actual.dtype.kind in "iu" else _SLIGHT * np.abs(expected, dtype=np.float64)
        return bool((errors <= most).all())
