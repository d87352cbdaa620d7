"""The text that describes a dump. Its lines are HalideTraceDump's, which scripts may read, with a few more."""

from collections.abc import Iterator, Mapping

from hexrig.traces.dumping import Dumped
from hexrig.traces.names import printable
from hexrig.traces.reading import Trace


def summary_lines(trace: Trace, written: Mapping[str, Dumped]) -> Iterator[str]:
    """Yield the lines that describe a trace and the files that were written from it."""
    yield "Trace stats:"
    yield f"  Packets: {trace.packets}"
    if trace.runs > 1:
        yield f"  Runs: {trace.runs} (all were read; where they overlap, the last value stands)"
    yield "  Funcs:" if trace.funcs else "  Funcs: none, since the trace has no loads or stores"
    for label, func in trace.funcs.items():
        maxima = [low + extent - 1 for low, extent in zip(func.origin, func.extents, strict=True)]
        yield f"    {printable(label)}:"
        yield f"      Type: {func.type}"
        yield f"      Dimensions: {len(func.extents)}"
        yield f"      Size: {'x'.join(map(str, func.extents))}"
        yield f"      Minimum stored to in each dim: {{{', '.join(map(str, func.origin))}}}"
        yield f"      Maximum stored to in each dim: {{{', '.join(map(str, maxima))}}}"
        if written[label].conversion:
            yield f"      Scaled or converted: {written[label].conversion}"
    for label, dumped in written.items():
        if len(files := dumped.files) == 1:
            yield f"[INFO] Dumping func '{printable(label)}' to file: {files[0]}"
        elif files:
            yield f"[INFO] Dumping func '{printable(label)}' to {len(files)} slices: {files[0]} to {files[-1]}"
    for warning in trace.warnings:
        yield f"[WARNING] {warning}"
