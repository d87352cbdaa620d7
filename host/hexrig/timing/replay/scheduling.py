"""Hands the tasks of parallel loops to threads, as Halide's pool does: each takes the next when it is free."""

from hexrig.timing import tables
from hexrig.timing.replay.basics import THREAD_START, Record, compiled, forget, stall
from hexrig.timing.replay.regions import add_region, copy_regions

_WORDS_AT_ONCE = 1 << 22


@compiled
def _skip_task(machine: Record, job: Record, packets: Record, words: Record) -> None:
    """Move the job on to its next task, past any loops inside this one."""
    at, depth = job.next, 0
    while at + 1 < len(words) and 0 <= words[at] < len(packets):
        first = packets[words[at]]
        at += first.block_words
        if at % _WORDS_AT_ONCE < first.block_words:
            forget(words)
        if first.block_flags & tables.STARTS_TASKS:
            depth += 1
        if not depth and first.block_flags & (tables.CALLS_TASK | tables.ENDS_TASKS):
            job.next, job.resume = (at if first.block_flags & tables.CALLS_TASK else -1), at
            return
        if first.block_flags & tables.ENDS_TASKS:
            depth -= 1
    machine.status = tables.GARBLED


@compiled
def _wake(machine: Record, thread: Record, time: float) -> None:
    """Start a resting thread at this time. Its wait is charged to no packet."""
    thread.time = thread.vector_time = thread.front = max(thread.front, time)
    thread.fetch_time = max(thread.fetch_time, thread.time)
    thread.is_running, thread.packet = 1, -1
    machine.running += 1


@compiled
def _take_task(machine: Record, thread: Record, jobs: Record, number: int, packets: Record, words: Record) -> None:
    job = jobs[number]
    thread.job, thread.position, thread.caller, thread.section = number, job.next, job.caller, job.section
    copy_regions(job.regions, thread.regions)
    add_region(thread.regions, machine.stack_bottom, job.stack_pointer, thread.number)
    _skip_task(machine, job, packets, words)
    job.running += 1
    machine.tasks += 1
    _wake(machine, thread, job.start)


@compiled
def start_loop(machine: Record, threads: Record, thread: Record, jobs: Record, packets: Record, words: Record) -> None:
    """The thread is about to call its loop's first task. It keeps that one, and wakes idle threads for the others."""
    if thread.depth == tables.MAX_NESTING:
        machine.status = tables.TOO_DEEP
        return
    number, figures = thread.number * tables.MAX_NESTING + thread.depth, machine.figures
    job = jobs[number]
    thread.depth += 1
    machine.jobs_made += 1
    job.serial, job.next, job.running, job.is_shared = machine.jobs_made, thread.position, 0, 0
    job.outer, job.caller, job.section = thread.job, thread.caller, thread.section
    job.stack_pointer, job.start, job.finish = thread.stack_pointer, thread.front, thread.front
    copy_regions(thread.regions, job.regions)
    machine.running -= 1
    _take_task(machine, thread, jobs, number, packets, words)
    for index in range(figures.threads):
        other = threads[index]
        if job.next >= 0 and not other.is_running and not other.depth:
            job.is_shared = 1
            _take_task(machine, other, jobs, number, packets, words)
            stall(other, other.time + figures.wake, THREAD_START)
    if job.is_shared:
        machine.shared_jobs += 1
        stall(thread, thread.time + figures.wake, THREAD_START)


@compiled
def end_task(machine: Record, threads: Record, thread: Record, jobs: Record, packets: Record, words: Record) -> None:
    """The thread takes another task or rests, and a loop's owner goes on once the last task has ended."""
    number, figures = thread.job, machine.figures
    job, owner = jobs[number], threads[number // tables.MAX_NESTING]
    job.running -= 1
    job.finish = max(job.finish, thread.front)
    thread.is_running = 0
    machine.running -= 1
    if job.next < 0 and not job.running:
        owner.depth -= 1
        owner.job, owner.position, owner.caller, owner.section = job.outer, job.resume, job.caller, job.section
        copy_regions(job.regions, owner.regions)
        _wake(machine, owner, job.finish)
        if job.is_shared:
            stall(owner, owner.time + figures.join, THREAD_START)
    if thread.is_running:
        return
    # An owner only works on its own loop. Any other thread takes the newest that has tasks left.
    chosen = number if job.next >= 0 else -1
    if not thread.depth:
        for index in range(figures.threads):
            for other in range(index * tables.MAX_NESTING, index * tables.MAX_NESTING + threads[index].depth):
                if jobs[other].next >= 0 and (chosen < 0 or jobs[other].serial > jobs[chosen].serial):
                    chosen = other
    if chosen >= 0:
        _take_task(machine, thread, jobs, chosen, packets, words)
        stall(thread, thread.time + figures.task, THREAD_START)
