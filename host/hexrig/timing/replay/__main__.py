"""Compiles the model, and writes its LLVM IR to the file that the one argument names."""

import sys
from pathlib import Path

import numba
from numba import carray

from hexrig.timing.replay.basics import Record
from hexrig.timing.replay.running import replay
from hexrig.timing.tables import ARGUMENTS

_POINTERS = [numba.types.CPointer(numba.from_dtype(kind)) for kind in ARGUMENTS.values()]


def _entry(  # type: ignore[no-untyped-def]
    sizes: Record, machine, threads, jobs, packets, operands, accesses, words, predictions, costs, sections, names
) -> None:
    replay(
        carray(machine, sizes[0]),
        carray(threads, sizes[1]),
        carray(jobs, sizes[2]),
        carray(packets, sizes[3]),
        carray(operands, sizes[4]),
        carray(accesses, sizes[5]),
        carray(words, sizes[6]),
        carray(predictions, sizes[7]),
        carray(costs, sizes[8]),
        carray(sections, sizes[9]),
        carray(names, sizes[10]),
    )


entry = numba.cfunc(numba.void(numba.types.CPointer(numba.int64), *_POINTERS))(_entry)
# The wrapper for C reports exceptions through Python. The function inside it needs no library at all.
inner = entry.native_name.removeprefix("cfunc.")
Path(sys.argv[1]).write_text(entry.inspect_llvm().replace(inner, "hexrig_replay"))
