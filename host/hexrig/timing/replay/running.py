"""Replays a recording: the thread that is furthest behind always runs the next packet."""

from hexrig.timing import tables
from hexrig.timing.replay.basics import BRANCHES, IDLE, THREAD_START, Record, compiled, forget, stall
from hexrig.timing.replay.issue import run_packet
from hexrig.timing.replay.scheduling import end_task, start_loop

# The caller gets a turn after this many, to heed Ctrl-C.
_PACKETS_AT_ONCE = 1 << 22
_END = -1


@compiled
def replay(
    machines: Record,
    threads: Record,
    jobs: Record,
    packets: Record,
    operands: Record,
    accesses: Record,
    words: Record,
    predictions: Record,
    costs: Record,
    sections: Record,
    section_packets: Record,
) -> None:
    """Go on from where the last call paused. The arguments are those of `tables.ARGUMENTS`."""
    machine = machines[0]
    forget(words)
    for _ in range(_PACKETS_AT_ONCE):
        chosen = -1
        for index in range(machine.figures.threads):
            if threads[index].is_running and (chosen < 0 or threads[index].time < threads[chosen].time):
                chosen = index
        thread = threads[chosen]
        if thread.packet < 0:
            _start_block(machine, thread, packets, words, section_packets)
        if machine.status != tables.PAUSED:
            return
        packet = packets[thread.packet]
        run_packet(machine, thread, packet, operands, accesses, words)
        if not packet.flags & tables.ENDS_BLOCK:
            thread.packet += 1
            continue
        _branch(machine, thread, packet, words[thread.position] != thread.packet + 1, predictions)
        _charge_block(machine, thread, packet, costs, sections)
        thread.packet = -1
        if packet.flags & (tables.CALLS_TASK | tables.ENDS_TASKS) and not machine.figures.serial:
            was_forking, thread.is_forking = thread.is_forking, 0
            if not was_forking:
                end_task(machine, threads, thread, jobs, packets, words)
            elif packet.flags & tables.CALLS_TASK:
                start_loop(machine, threads, thread, jobs, packets, words)


@compiled
def _start_block(machine: Record, thread: Record, packets: Record, words: Record, section_packets: Record) -> None:
    number = int(words[thread.position])
    if not 0 <= number < len(packets) or thread.position + packets[number].block_words + 2 > len(words):
        machine.status = tables.FINISHED if number == _END else tables.GARBLED
        return
    first = packets[number]
    thread.packet = thread.block = number
    thread.predicates = words[thread.position + 1]
    thread.block_end = thread.position + first.block_words
    thread.position += 2
    if first.flags & tables.IS_HALIDE:
        thread.caller = number
    if first.flags & tables.STARTS_TASKS:
        thread.is_forking = 1
    if first.flags & tables.STARTS_PART and machine.sections + 1 < len(section_packets):
        machine.sections += 1
        thread.section, section_packets[machine.sections] = machine.sections, number


@compiled
def _branch(machine: Record, thread: Record, packet: Record, is_taken: bool, predictions: Record) -> None:
    """Charge a taken or a mispredicted branch.

    Each conditional branch has a two-bit counter. A vector packet is long enough to hide a taken branch.
    """
    if is_taken and not packet.flags & tables.IS_VECTOR:
        stall(thread, thread.time + machine.figures.taken_branch, BRANCHES)
    if packet.flags & tables.IS_CONDITIONAL:
        counter = int(predictions[thread.packet])
        if (counter >= 2) != is_taken:
            stall(thread, thread.time + machine.figures.mispredicted_branch, BRANCHES)
        predictions[thread.packet] = min(counter + 1, 3) if is_taken else max(counter - 1, 0)


@compiled
def _charge_block(machine: Record, thread: Record, packet: Record, costs: Record, sections: Record) -> None:
    """Add what the thread has just spent to its block and its section.

    A C function's cost goes to the block of Halide's code that led to it.
    """
    spent, cycles = thread.spent, 0.0
    for column in range(THREAD_START + 1):
        cycles += spent[column]
    spent[IDLE] = cycles * (machine.figures.threads - machine.running) / machine.running
    row = 2 * thread.caller + (0 if packet.flags & tables.IS_HALIDE else 1)
    for column in range(tables.COLUMNS):
        costs[row * tables.COLUMNS + column] += spent[column]
        sections[thread.section * tables.COLUMNS + column] += spent[column]
        spent[column] = 0
