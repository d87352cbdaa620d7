"""Keeps track of VTCM, and of the memory that each thread would have to itself.

The call was recorded with its tasks one after another, so they all used the same stack and the same heap blocks.
"""

from hexrig.timing import tables
from hexrig.timing.replay.basics import Record, compiled


@compiled
def add_region(regions: Record, start: int, end: int, space: int) -> None:
    """Record which space a range of addresses belongs to.

    Later regions hide earlier ones. When the table is full, memory is taken to be shared.
    """
    if regions.count < tables.MAX_REGIONS:
        row = regions.count
        regions.rows[row, 0], regions.rows[row, 1], regions.rows[row, 2] = start, end, space
        regions.count += 1


@compiled
def copy_regions(source: Record, target: Record) -> None:
    """Make `target` the same as `source`."""
    target.count = 0
    for row in range(source.count):
        add_region(target, source.rows[row, 0], source.rows[row, 1], source.rows[row, 2])


@compiled
def follow_allocator(machine: Record, thread: Record, event: int, value: int) -> None:
    """Take note of a size that is asked for, a block that is given or freed, or the stack pointer."""
    regions = thread.regions
    if event == tables.STACK:
        thread.stack_pointer = value
    elif event == tables.ASKED:
        thread.asked = value
    elif event == tables.FREED:
        kept = 0
        for row in range(regions.count):
            start, end, space = regions.rows[row, 0], regions.rows[row, 1], regions.rows[row, 2]
            if start != value:
                regions.rows[kept, 0], regions.rows[kept, 1], regions.rows[kept, 2] = start, end, space
                kept += 1
            elif space == tables.VTCM_SPACE:
                machine.vtcm_bytes -= end - start
        regions.count = kept
    else:
        if value and thread.asked and event == tables.GIVEN_VTCM:
            add_region(regions, value, value + thread.asked, tables.VTCM_SPACE)
            machine.vtcm_bytes += thread.asked
            machine.vtcm_peak = max(machine.vtcm_peak, machine.vtcm_bytes)
        elif value and thread.asked and thread.number:
            add_region(regions, value, value + thread.asked, thread.number)
        thread.asked = 0
