"""What the threads share: L2, the system cache and DDR.

Threads take turns in order of time. So a shared port is booked at `thread.now`, the start of the thread's packet, and
a request starts when both that port and the thread are ready.
"""

from hexrig.timing.replay.basics import (
    DDR_BYTES,
    MEMORY_BANDWIDTH,
    MEMORY_LATENCY,
    Record,
    compiled,
    find,
    oldest,
    promote,
)
from hexrig.timing.tables import LINE_SHIFT, PAGE_SHIFT, VTCM_SPACE

_LINE_BYTES = 1 << LINE_SHIFT


@compiled
def physical(machine: Record, thread: Record, address: int) -> int:
    """Where an address lies, or -1 in VTCM.

    Pages are laid out in the order of their first use, so it does not matter where an emulator maps them.
    """
    space, regions = 0, thread.regions
    for row in range(regions.count - 1, -1, -1):
        if regions.rows[row, 0] <= address < regions.rows[row, 1]:
            space = regions.rows[row, 2]
            break
    if space == VTCM_SPACE:
        return -1
    page = address >> PAGE_SHIFT
    if not machine.frame_of[space, page]:
        machine.frames += 1
        machine.frame_of[space, page] = machine.frames
    return int(machine.frame_of[space, page] << PAGE_SHIFT | address & (1 << PAGE_SHIFT) - 1)


@compiled
def use_l2_port(machine: Record, thread: Record, share: float) -> float:
    """Book `share` of a line's time, and give the wait."""
    start = max(machine.l2_free, thread.now)
    machine.l2_free = start + share * machine.figures.l2_port
    return float(start - thread.now)


@compiled
def memory_cause(thread: Record) -> int:
    """Whether a wait for memory is due to the queue before it, or only to its distance."""
    return MEMORY_BANDWIDTH if thread.is_queued else MEMORY_LATENCY


@compiled
def _use_ddr(machine: Record, thread: Record) -> float:
    start = max(machine.ddr_free, thread.now)
    machine.ddr_free = start + machine.figures.ddr
    thread.spent[DDR_BYTES] += _LINE_BYTES
    return float(start)


@compiled
def _beyond_l2(machine: Record, thread: Record, line: int, asked: float, is_write: bool) -> float:
    """Read or write a line in the system cache, and give the time when that ends."""
    cache, figures = machine.system_cache, machine.figures
    start, latency = max(machine.bus_free, thread.now), figures.system_cache_latency
    machine.bus_free = start + figures.bus
    machine.bus_lines += 1
    place = find(cache, line)
    if place < 0:
        place = oldest(cache, line)
        if not is_write:
            start, latency = max(start, _use_ddr(machine, thread)), figures.ddr_latency
        if cache.dirty[place]:
            _use_ddr(machine, thread)
        cache.dirty[place] = 0
    place = promote(cache, line, place)
    if is_write:
        cache.dirty[place] = 1
    thread.is_queued = start > asked + figures.system_cache_latency / 4
    return float(max(start, asked) + latency)


@compiled
def fill_l2(machine: Record, thread: Record, line: int, asked: float) -> int:
    """Bring in a line that L2 lacks, and give its place."""
    cache = machine.l2
    place = oldest(cache, line)
    cache.ready[place] = _beyond_l2(machine, thread, line, asked, False)
    if cache.dirty[place]:
        _beyond_l2(machine, thread, cache.lines[place] - 1, asked, True)
    cache.dirty[place] = 0
    return promote(cache, line, place)
