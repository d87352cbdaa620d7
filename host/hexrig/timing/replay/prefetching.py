"""l2fetch: each thread has a short queue of rectangles, which are fetched line by line while it runs on."""

from hexrig.timing.replay.basics import Record, compiled, find, free_slot, take_slot
from hexrig.timing.replay.memory import fill_l2, physical
from hexrig.timing.tables import LINE_SHIFT, MAX_REQUESTS

_LINE_BYTES = 1 << LINE_SHIFT


@compiled
def _end_request(thread: Record) -> None:
    thread.first_request = (thread.first_request + 1) % MAX_REQUESTS
    thread.requests -= 1
    thread.fetch_row = thread.fetch_offset = 0


@compiled
def request_lines(machine: Record, thread: Record, address: int, width: int, height: int, stride: int) -> None:
    """Queue a rectangle. One with a zero field cancels all, and one too many drops the oldest."""
    if not (width and height and stride):
        thread.requests = thread.fetch_row = thread.fetch_offset = 0
        return
    if not thread.requests:
        thread.fetch_time = max(thread.fetch_time, thread.time)
    if thread.requests == machine.figures.l2fetch_requests:
        machine.dropped_requests += 1
        _end_request(thread)
    row, rows = (thread.first_request + thread.requests) % MAX_REQUESTS, thread.request_rows
    rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3] = address, width, height, stride
    thread.requests += 1


@compiled
def fetch_lines(machine: Record, thread: Record) -> None:
    """Catch up with the thread's time. Lines that L2 already has are skipped."""
    rows = thread.request_rows
    while thread.requests and thread.fetch_time <= thread.now:
        first = thread.first_request
        start = rows[first, 0] + thread.fetch_row * rows[first, 3]
        located = physical(machine, thread, start + thread.fetch_offset & 0xFFFFFFFF)
        if located >= 0 and find(machine.l2, located >> LINE_SHIFT) < 0:
            if free_slot(thread.l2fetches) > thread.fetch_time:
                thread.fetch_time = free_slot(thread.l2fetches)
                continue
            place = fill_l2(machine, thread, located >> LINE_SHIFT, thread.fetch_time)
            take_slot(thread.l2fetches, machine.figures.l2fetch_slots, machine.l2.ready[place])
        thread.fetch_time += 1
        thread.fetch_offset += _LINE_BYTES
        if thread.fetch_offset >= start % _LINE_BYTES + rows[first, 1]:
            thread.fetch_offset = 0
            thread.fetch_row += 1
            if thread.fetch_row == rows[first, 2]:
                _end_request(thread)
