"""What the parts of the model share: how they are compiled, caches, and the booking of time."""

import mmap
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from hexrig.timing.tables import Column

F = TypeVar("F", bound=Callable[..., Any])
# A record of tables.py, or an array. mypy cannot see the fields that Numba gives them.
Record = Any

# With no reference counts and no exceptions, the code needs nothing of Numba or Python when it runs.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: F) -> F:
    """Marks a function of the model."""
    return cast(F, numba.njit(**_OPTIONS)(function))


_madvise = numba.types.ExternalFunction("madvise", numba.int32(numba.uintp, numba.intp, numba.int32))


@compiled
def forget(words: Record) -> None:
    """Let go of the pages of the recording that have been read, so that memory stays bounded."""
    _madvise(words.ctypes.data, 4 * len(words), numba.int32(mmap.MADV_DONTNEED))


@compiled
def reach(thread: Record, time: float, cause: int) -> None:
    """Charge to `cause` whatever part of the way to `time` the thread's other side has not already covered."""
    if time > thread.front:
        thread.spent[cause] += time - thread.front
        thread.front = time


@compiled
def stall(thread: Record, until: float, cause: int) -> None:
    """Hold the scalar side."""
    if until > thread.time:
        thread.time = until
        reach(thread, until, cause)


@compiled
def stall_vectors(thread: Record, until: float, cause: int) -> None:
    """Hold the vector side. The scalar side goes on until the queue between them is full."""
    if until > thread.vector_time:
        thread.vector_time = until
        reach(thread, until, cause)


@compiled
def free_slot(slots: Record) -> float:
    """When the oldest slot is free again."""
    return float(slots.ends[slots.next])


@compiled
def take_slot(slots: Record, count: int, until: float) -> None:
    """Occupy the oldest of `count` slots."""
    slots.ends[slots.next] = until
    slots.next = slots.next + 1 if slots.next + 1 < count else 0


@compiled
def find(cache: Record, line: int) -> int:
    """The line's place in the cache, or -1."""
    first = (line & cache.sets - 1) * cache.ways
    for place in range(first, first + cache.ways):
        if cache.lines[place] == line + 1:
            return place
    return -1


@compiled
def promote(cache: Record, line: int, place: int) -> int:
    """Put the line first in its set, in exchange for the one at `place`, and give its new place."""
    first = (line & cache.sets - 1) * cache.ways
    if place != first:
        ready, dirty = cache.ready[place], cache.dirty[place]
        for later in range(place, first, -1):
            cache.lines[later] = cache.lines[later - 1]
            cache.ready[later] = cache.ready[later - 1]
            cache.dirty[later] = cache.dirty[later - 1]
        cache.ready[first], cache.dirty[first] = ready, dirty
    cache.lines[first] = line + 1
    return int(first)


@compiled
def oldest(cache: Record, line: int) -> int:
    """The place that the line would take."""
    return int(((line & cache.sets - 1) + 1) * cache.ways - 1)


ISSUE, OPERANDS, BRANCHES, STORE_TO_LOAD, L1_MISSES, INSTRUCTION_MISSES, L2_BANDWIDTH = map(int, list(Column)[:7])
MEMORY_LATENCY, MEMORY_BANDWIDTH, THREAD_START, IDLE, PACKETS, DDR_BYTES, HVX_PACKETS = map(int, list(Column)[7:])
