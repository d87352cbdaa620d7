"""Runs one packet on one thread."""

from hexrig.timing import tables
from hexrig.timing.replay import accesses
from hexrig.timing.replay.basics import (
    HVX_PACKETS,
    ISSUE,
    OPERANDS,
    PACKETS,
    Record,
    compiled,
    free_slot,
    reach,
    stall,
    stall_vectors,
    take_slot,
)
from hexrig.timing.replay.prefetching import fetch_lines, request_lines
from hexrig.timing.replay.regions import follow_allocator


@compiled
def run_packet(machine: Record, thread: Record, packet: Record, operands: Record, uses: Record, words: Record) -> None:
    """Move the thread's clocks past the packet, and its place in the recording past the packet's words."""
    figures, is_vector = machine.figures, packet.flags & tables.IS_VECTOR
    thread.now = thread.time
    if thread.requests:
        fetch_lines(machine, thread)
    # The threads of a cluster issue one packet a cycle between them.
    cluster = thread.number % figures.clusters
    stall(thread, machine.cluster_free[cluster], ISSUE)
    machine.cluster_free[cluster] = thread.time + 1
    if packet.address >> tables.L1_LINE_SHIFT != thread.code_line:
        accesses.fetch_code(machine, thread, int(packet.address))

    at = int(packet.first_operand)
    for index in range(at, at + packet.scalar_reads):
        stall(thread, thread.ready[operands[index].register] - operands[index].stage, OPERANDS)
    at += packet.scalar_reads
    if is_vector:
        thread.time = max(thread.time, free_slot(thread.queue))
        thread.vector_time = max(thread.vector_time, thread.time)
        for index in range(at, at + packet.vector_reads):
            stall_vectors(thread, thread.ready[operands[index].register], OPERANDS)
    at += packet.vector_reads
    for index in range(int(packet.first_access), packet.first_access + packet.accesses):
        _access(machine, thread, uses[index], words)
    if packet.flags & tables.IS_EXTRACT:
        stall(thread, max(thread.time, thread.vector_time) + figures.extract, OPERANDS)

    for index in range(at, at + packet.scalar_writes):
        thread.ready[operands[index].register] = thread.time + operands[index].stage
    at += packet.scalar_writes
    cost = figures.vector_packet if is_vector else 1.0
    if is_vector:
        thread.vector_time = max(thread.vector_time, thread.time)
        take_slot(thread.queue, figures.vector_queue, thread.vector_time)
        thread.vector_time += figures.gather if packet.flags & tables.IS_GATHER else cost
        for index in range(at, at + packet.vector_writes):
            thread.ready[operands[index].register] = thread.vector_time + figures.early_operand
    thread.time += cost
    reach(thread, max(thread.time, thread.vector_time), ISSUE)
    thread.spent[PACKETS] += 1
    thread.spent[HVX_PACKETS] += is_vector != 0
    machine.unstalled += cost


@compiled
def _access(machine: Record, thread: Record, access: Record, words: Record) -> None:
    at, address = thread.position, int(access.offset)
    if access.has_base:
        address += words[at]
    if access.has_index:
        address += words[at + access.has_base] << access.shift
    address &= 0xFFFFFFFF
    thread.position += access.has_base + access.has_index + access.shape_words
    if access.predicate >= 0:
        # A predicate from the same packet is recorded at the start of the next block.
        predicates = words[thread.block_end + 1] if access.is_new else thread.predicates
        if predicates >> 8 * access.predicate & 1 == access.negated:
            return
    use = access.use
    if use < tables.DCFETCH:
        machine.is_used[address >> tables.PAGE_SHIFT] = 1
    if use == tables.VECTOR_LOAD or use == tables.VECTOR_STORE:
        start = address & -int(access.alignment)
        for line in range(start >> tables.LINE_SHIFT, (start + access.size - 1 >> tables.LINE_SHIFT) + 1):
            if use == tables.VECTOR_LOAD:
                accesses.vector_load(machine, thread, line << tables.LINE_SHIFT & 0xFFFFFFFF)
            else:
                accesses.vector_store(machine, thread, line << tables.LINE_SHIFT & 0xFFFFFFFF)
    elif address & access.alignment - 1:
        machine.status, machine.fault_packet, machine.fault_address = tables.MISALIGNED, thread.packet, address
    elif use == tables.LOAD:
        accesses.scalar_load(machine, thread, address)
    elif use == tables.STORE:
        accesses.scalar_store(machine, thread, address)
    elif use == tables.DCFETCH:
        accesses.dcfetch(machine, thread, address)
    elif use == tables.L2FETCH:
        low = words[at + 1] & 0xFFFFFFFF
        if access.shape_words == 1:
            width, height, stride = low >> 8 & 255, low & 255, low >> 16
        else:
            width, height, stride = low >> 16, low & 65535, words[at + 2] & 65535
        if width and height and stride:
            machine.fetched_by[address >> tables.PAGE_SHIFT] = thread.packet + 1
        request_lines(machine, thread, address, width, height, stride)
    else:
        follow_allocator(machine, thread, use, address)
