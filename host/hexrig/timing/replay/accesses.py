"""What one load, store, dcfetch or fetch of code costs its thread."""

from hexrig.timing.replay.basics import (
    INSTRUCTION_MISSES,
    L1_MISSES,
    L2_BANDWIDTH,
    STORE_TO_LOAD,
    Record,
    compiled,
    find,
    free_slot,
    oldest,
    promote,
    stall,
    stall_vectors,
    take_slot,
)
from hexrig.timing.replay.memory import fill_l2, memory_cause, physical, use_l2_port
from hexrig.timing.tables import L1_LINE_SHIFT, LINE_SHIFT, RECENT_STORES

_L1_LINES_IN_A_LINE = 1 << LINE_SHIFT - L1_LINE_SHIFT
_SCALAR_SHARE = 1 / _L1_LINES_IN_A_LINE


@compiled
def _in_l2(machine: Record, thread: Record, located: int, slots: Record, count: int) -> int:
    """The line's place in L2. A miss starts once one of the `count` slots is free."""
    line = located >> LINE_SHIFT
    place = find(machine.l2, line)
    if place >= 0:
        return promote(machine.l2, line, place)
    place = fill_l2(machine, thread, line, max(thread.time, free_slot(slots)))
    take_slot(slots, count, machine.l2.ready[place])
    return place


@compiled
def _demand(machine: Record, thread: Record, located: int) -> int:
    return _in_l2(machine, thread, located, thread.misses, machine.figures.miss_slots)


@compiled
def _store(machine: Record, thread: Record, located: int) -> float:
    """Mark a line as written, and return when the thread may go on.

    A store does not wait for its line, only for a slot in which to miss.
    """
    has_slot, misses = free_slot(thread.misses), find(machine.l2, located >> LINE_SHIFT) < 0
    machine.l2.dirty[_demand(machine, thread, located)] = 1
    return has_slot if misses else 0.0


@compiled
def _stored_until(thread: Record, address: int) -> float:
    """When a recent vector store to this line arrives."""
    line = address >> LINE_SHIFT
    return thread.stored_times[line % RECENT_STORES] if thread.stored_lines[line % RECENT_STORES] == line else 0.0


@compiled
def _fill_l1(machine: Record, thread: Record, line: int, asked: float) -> int:
    """Bring in a line that L2 has by the time `asked`, and give its place."""
    cache = machine.l1
    place = promote(cache, line, oldest(cache, line))
    cache.ready[place] = asked + use_l2_port(machine, thread, _SCALAR_SHARE) + machine.figures.l1_miss
    cache.dirty[place] = 0
    return place


@compiled
def vector_load(machine: Record, thread: Record, address: int) -> None:
    """Charge a vector load.

    Vectors pass L1 by. The scalar side asks for the line, so misses overlap as far as it is ahead.
    """
    stall_vectors(thread, _stored_until(thread, address), STORE_TO_LOAD)
    located = physical(machine, thread, address)
    if located >= 0:
        stall_vectors(thread, thread.time + use_l2_port(machine, thread, 1.0), L2_BANDWIDTH)
        ready = machine.l2.ready[_demand(machine, thread, located)]
        stall_vectors(thread, ready, memory_cause(thread))


@compiled
def vector_store(machine: Record, thread: Record, address: int) -> None:
    """Charge a vector store, and take its line out of L1."""
    located = physical(machine, thread, address)
    if located >= 0:
        stall_vectors(thread, thread.time + use_l2_port(machine, thread, 1.0), L2_BANDWIDTH)
        stall_vectors(thread, _store(machine, thread, located), memory_cause(thread))
        first = (located >> LINE_SHIFT) * _L1_LINES_IN_A_LINE
        for line in range(first, first + _L1_LINES_IN_A_LINE):
            place = find(machine.l1, line)
            if place >= 0:
                machine.l1.lines[place] = 0
    line = address >> LINE_SHIFT
    thread.stored_lines[line % RECENT_STORES] = line
    thread.stored_times[line % RECENT_STORES] = thread.vector_time + machine.figures.store_to_load


@compiled
def scalar_load(machine: Record, thread: Record, address: int) -> None:
    """Charge a scalar load. A miss in L1 holds the thread."""
    stall(thread, _stored_until(thread, address), STORE_TO_LOAD)
    located, cache = physical(machine, thread, address), machine.l1
    if located < 0:
        stall(thread, thread.time + machine.figures.l1_miss, L1_MISSES)
        return
    line = located >> L1_LINE_SHIFT
    place = find(cache, line)
    if place < 0:
        stall(thread, machine.l2.ready[_demand(machine, thread, located)], memory_cause(thread))
        place = _fill_l1(machine, thread, line, thread.time)
        cache.dirty[place] = find(cache, line - 1) >= 0
    place = promote(cache, line, place)
    ready = cache.ready[place]
    # L1 writes nothing back, so `dirty` marks a line that continues a run. Its first use fetches the next from L2.
    if cache.dirty[place]:
        cache.dirty[place] = 0
        following = find(machine.l2, (line + 1) // _L1_LINES_IN_A_LINE)
        if following >= 0 and find(cache, line + 1) < 0:
            cache.dirty[_fill_l1(machine, thread, line + 1, max(thread.time, machine.l2.ready[following]))] = 1
    if ready > thread.time:
        stall(thread, ready - 2 * machine.figures.l1_miss, memory_cause(thread))
        stall(thread, ready, L1_MISSES)


@compiled
def scalar_store(machine: Record, thread: Record, address: int) -> None:
    """Charge a scalar store, which goes through to L2 and brings nothing into L1."""
    located = physical(machine, thread, address)
    if located >= 0:
        use_l2_port(machine, thread, _SCALAR_SHARE)
        stall(thread, _store(machine, thread, located), memory_cause(thread))


@compiled
def dcfetch(machine: Record, thread: Record, address: int) -> None:
    """Bring a line into L1 without waiting for it."""
    located, cache, figures = physical(machine, thread, address), machine.l1, machine.figures
    line = located >> L1_LINE_SHIFT
    if located >= 0 and find(cache, line) < 0:
        if find(machine.l2, located >> LINE_SHIFT) < 0:
            stall(thread, free_slot(thread.dcfetches), memory_cause(thread))
        in_l2 = machine.l2.ready[_in_l2(machine, thread, located, thread.dcfetches, figures.dcfetch_slots)]
        _fill_l1(machine, thread, line, max(thread.time, in_l2, _stored_until(thread, address)))


@compiled
def fetch_code(machine: Record, thread: Record, address: int) -> None:
    """Read a line of code, from the instruction cache or else through L2."""
    cache, line = machine.instructions, address >> L1_LINE_SHIFT
    thread.code_line = line
    place = find(cache, line)
    if place < 0:
        place, located = oldest(cache, line), physical(machine, thread, address)
        stall(thread, machine.l2.ready[_demand(machine, thread, located)], INSTRUCTION_MISSES)
        wait = use_l2_port(machine, thread, _SCALAR_SHARE) + machine.figures.instruction_miss
        stall(thread, thread.time + wait, INSTRUCTION_MISSES)
    promote(cache, line, place)
