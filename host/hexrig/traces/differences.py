"""Compares two traces of one algorithm, Func by Func."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hexrig.checking import validation
from hexrig.formats.pictures import difference_picture
from hexrig.model.layouts import Region, crop
from hexrig.model.results import Mismatch
from hexrig.model.workload import Array, Tolerance
from hexrig.traces.canvas import paint_stored
from hexrig.traces.needed import NeededOnly
from hexrig.traces.reading import TracedFunc, assemble
from hexrig.traces.survey import survey

# What `rfactor` makes holds partial results, which depend on how the schedule splits the reduction.
_PARTIAL_RESULTS = re.compile(r".*_intm(\$\d+)?")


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


def stored_funcs(path: Path) -> dict[str, Stored]:
    """Read the Funcs that a trace stores to, in the order in which they were first stored."""
    with path.open("rb") as stream:
        file = NeededOnly(path.name, stream, None)
        found = survey(file)
        trace, tracks = assemble(file, found, {track.func for track in found.boxes})
        cells = paint_stored(file, found.boxes)
    labels = {track: label for label, track in tracks.items()}
    return {labels[track]: Stored(trace.funcs[labels[track]], cells[track]) for track in found.boxes}


def compare_funcs(
    target: dict[str, Stored], host: dict[str, Stored], tolerance: float | Tolerance | None
) -> list[FuncComparison]:
    """Compare each Func of the target's trace with the host's. Producers come before their consumers."""
    shared = [_compare(name, target[name], stored, tolerance) for name, stored in host.items() if name in target]
    return shared + [FuncComparison(name, skipped="the host has no such Func") for name in target if name not in host]


def _compare(name: str, target: Stored, host: Stored, asked: float | Tolerance | None) -> FuncComparison:
    if _PARTIAL_RESULTS.fullmatch(target.func.name):
        return FuncComparison(name, skipped="it holds partial results, which depend on the schedule")
    if (target.func.type, len(target.region)) != (host.func.type, len(host.region)):
        return FuncComparison(name, skipped="on the host it has another type or number of dimensions")
    region = tuple(
        range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(target.region, host.region, strict=True)
    )
    if not all(region):
        return FuncComparison(name, skipped="the two sides share no cell")
    both = crop(target.cells, target.region, region) & crop(host.cells, host.region, region)
    expected = crop(host.func.values, host.region, region)
    actual = np.where(both, crop(target.func.values, target.region, region), expected)
    tolerance = validation.tolerance_for(asked, actual.dtype, expected)
    compared = int(np.count_nonzero(both))
    if not (mismatch := validation.compare(name, actual, expected, tolerance, region)):
        return FuncComparison(name, compared)
    mismatch.total = compared
    mismatch.picture = difference_picture(expected, validation.wrong_mask(actual, expected, tolerance), region)
    return FuncComparison(name, compared, mismatch, base64.b64decode(mismatch.picture.png))
