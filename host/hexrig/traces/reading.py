"""A trace as arrays."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hexrig.model.workload import Array
from hexrig.traces.canvas import paint_values
from hexrig.traces.files import Source, TraceFile, opened
from hexrig.traces.names import choose
from hexrig.traces.packets import V21, Event, Track
from hexrig.traces.survey import Survey, check_sizes, survey
from hexrig_toolchain.errors import UsageError


@dataclass(frozen=True)
class TracedFunc:
    """The values of one Func, or of one element of its Tuple. `origin` has the coordinates of the first cell."""

    name: str
    element: int | None  # its position in the Func's Tuple, where there is one
    type: str  # as Halide names it
    origin: tuple[int, ...]  # the coordinates of the first cell, in Halide's order
    values: Array  # in NumPy's order

    @property
    def extents(self) -> tuple[int, ...]:
        """The size of each dimension, in Halide's order."""
        return self.values.shape[::-1]


@dataclass(frozen=True)
class Trace:
    """The Funcs that a trace holds, by name, with what else was learned in reading it."""

    funcs: Mapping[str, TracedFunc]  # "f"; "f[0]" for a Tuple's element; "f#2" for another pipeline's f
    packets: int
    runs: int
    truncation: str | None = None  # how the trace ends early, if it does
    warnings: Sequence[str] = ()


class TruncatedTraceError(UsageError):
    """The trace was cut short. `trace` has what the file held up to there."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace.truncation)
        self.trace = trace


def read_trace(source: Source, funcs: Iterable[str] = (), *, allow_truncated: bool = False) -> Trace:
    """Read the last value of every cell of the chosen Funcs (by default all), from a path or a binary stream."""
    with opened(source) as file:
        found = survey(file)
        if not found.events and file.cut_at is None:
            raise UsageError(f"{file.name} is empty. Halide writes a trace only when a traced pipeline has run.")
        trace = assemble(file, found, choose(funcs, {track.func for track in found.boxes}, file.name))[0]
    if trace.truncation and not allow_truncated:
        raise TruncatedTraceError(trace)
    return trace


def assemble(file: TraceFile, found: Survey, names: set[str]) -> tuple[Trace, dict[str, Track]]:
    """Read the named Funcs of a surveyed file into a `Trace`, and return it with the track behind each label."""
    boxes = {track: box for track, box in found.boxes.items() if track.func in names}
    check_sizes(file.name, found, boxes)
    bits = paint_values(file, boxes, found.bit_packed)
    tuples = {track.func for track in boxes if track.element}
    funcs, tracks, uses = {}, {}, Counter[str]()
    for track in sorted(boxes, key=lambda track: (track.func, track.element)):
        element = track.element if track.func in tuples else None
        label = wanted = track.func if element is None else f"{track.func}[{element}]"
        while label in funcs:
            uses[wanted] += 1
            label = f"{wanted}#{uses[wanted] + 1}"
        funcs[label] = TracedFunc(track.func, element, track.type, boxes[track].origin, _typed(bits[track], track.type))
        tracks[label] = track
    runs = found.events[Event.BEGIN_PIPELINE]
    return Trace(funcs, found.events.total(), runs, _truncation(file, found), _warnings(file, names)), tracks


def _warnings(file: TraceFile, names: set[str]) -> list[str]:
    """Warn of each Func whose coordinates Halide's own writer has garbled.

    LLVM pads each vector of coordinates to a power of two, and Halide 21 copies them as if it did not.
    """
    odd = {
        kind.track.func: kind.lanes
        for kind in file.kinds
        if kind.track and kind.track.func in names and kind.track.dimensions > 1 and kind.lanes.bit_count() > 1
    }
    return [
        f"{name!r} has vectors of {lanes} lanes. Halide 21 records wrong coordinates where that is no power of two; "
        "`hexrig trace` does not."
        for name, lanes in odd.items()
        if file.layout == V21
    ]


def _typed(bits: Array, halide_type: str) -> Array:
    if halide_type == "bfloat16":
        from ml_dtypes import bfloat16

        halves: Array = bits.view(bfloat16)
        return halves
    if halide_type == "uint1":
        bits &= 1
        return bits.view(bool)
    return bits if halide_type == "handle64" else bits.view(halide_type)


def _truncation(file: TraceFile, found: Survey) -> str | None:
    if file.cut_at is not None:
        return f"{file.name} is truncated: it ends inside the packet at offset {file.cut_at}."
    begun, ended = found.events[Event.BEGIN_PIPELINE], found.events[Event.END_PIPELINE]
    if begun > ended:
        return f"{file.name} is truncated: {begun - ended} of its {begun} runs never ended, as after a crash."
    return None
