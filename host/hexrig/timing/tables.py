"""The records through which Python and the compiled model talk: the program, the core's state and the costs."""

from enum import IntEnum

import numpy as np

from hexrig_toolchain.machine_code.instructions import Use

MAX_THREADS, MAX_NESTING, MAX_REGIONS, MAX_SLOTS, MAX_REQUESTS, MAX_LINES = 16, 16, 48, 128, 16, 1 << 17
RECENT_STORES = 64
LINE_SHIFT, L1_LINE_SHIFT, PAGE_SHIFT = 7, 5, 16

# What a packet is. Those of the second line are known from the function that it is in.
IS_VECTOR, IS_GATHER, IS_EXTRACT, IS_CONDITIONAL, STARTS_BLOCK, ENDS_BLOCK = (1 << bit for bit in range(6))
IS_HALIDE, STARTS_PART, STARTS_TASKS, CALLS_TASK, ENDS_TASKS, STARTS_THREADS = (1 << bit for bit in range(6, 12))

# What is done with a recorded value: the uses of an address, and then what the allocators are asked and answer.
LOAD, STORE, VECTOR_LOAD, VECTOR_STORE, DCFETCH, L2FETCH = map(int, Use)
ASKED, GIVEN_HEAP, GIVEN_VTCM, FREED, STACK = range(L2FETCH + 1, L2FETCH + 6)

# Why the model stopped.
PAUSED, FINISHED, MISALIGNED, TOO_DEEP, GARBLED = range(5)


class Column(IntEnum):
    """What is added up for each block of packets. From ISSUE to THREAD_START they are cycles of one thread."""

    ISSUE = 0
    OPERANDS = 1
    BRANCHES = 2
    STORE_TO_LOAD = 3
    L1_MISSES = 4
    INSTRUCTION_MISSES = 5
    L2_BANDWIDTH = 6
    MEMORY_LATENCY = 7
    MEMORY_BANDWIDTH = 8
    THREAD_START = 9
    IDLE = 10  # of the other threads meanwhile
    PACKETS = 11
    DDR_BYTES = 12
    HVX_PACKETS = 13


COLUMNS = len(Column)


# Every integer is signed, since Numba makes a float of the sum of a signed and an unsigned one.
def _record(**fields: object) -> np.dtype[np.void]:
    listed = [(name, *kind) if isinstance(kind, tuple) else (name, kind) for name, kind in fields.items()]
    return np.dtype(listed, align=True)


def _all(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


# A packet's operands are four runs in one table: scalars read, vectors read early, scalars written, vectors written.
# `block_words` and `block_flags` are for the whole block, and are set on its first packet.
PACKET = _record(
    **_all("i4", "address flags first_operand first_access block_words block_flags"),
    **_all("i1", "scalar_reads vector_reads scalar_writes vector_writes accesses"),
)
OPERAND = _record(register="i1", stage="i1")
# `predicate` is -1 where there is none.
ACCESS = _record(
    **_all("i2", "use size alignment has_base has_index shift shape_words negated is_new"), predicate="i1", offset="i4"
)

# Times are in cycles, and the cost of a port or a bus is that of one line.
FIGURES = _record(
    **_all("i8", "threads clusters vector_queue miss_slots dcfetch_slots l2fetch_slots l2fetch_requests serial"),
    **_all("f8", "vector_packet early_operand taken_branch mispredicted_branch gather extract store_to_load"),
    **_all("f8", "l1_miss instruction_miss l2_port system_cache_latency bus ddr_latency ddr wake join task"),
)
# Each set lists its lines from the most recently used. A line's number is stored plus one, so that 0 is empty.
CACHE = _record(sets="i8", ways="i8", lines=("i4", MAX_LINES), ready=("f8", MAX_LINES), dirty=("u1", MAX_LINES))
# Memory that is not as the serial call saw it: VTCM, or a thread's own stack or heap. Rows are (start, end, space).
REGIONS = _record(count="i8", rows=("i8", (MAX_REGIONS, 3)))
VTCM_SPACE = -1
# A fixed number of things in flight, each with the time at which it ends.
SLOTS = _record(next="i8", ends=("f8", MAX_SLOTS))

THREAD = _record(
    **_all("i8", "number is_running position packet predicates block block_end code_line caller section"),
    **_all("i8", "job depth is_forking is_queued stack_pointer asked"),
    # `time` is the scalar side's, which runs ahead of `vector_time`. `front` is the later of the two.
    **_all("f8", "now time vector_time front fetch_time"),
    ready=("f8", 128),
    spent=("f8", COLUMNS),
    stored_lines=("i8", RECENT_STORES),
    stored_times=("f8", RECENT_STORES),
    **_all("i8", "first_request requests fetch_row fetch_offset"),
    request_rows=("i8", (MAX_REQUESTS, 4)),  # address, width, height, stride
    **dict.fromkeys(["queue", "misses", "dcfetches", "l2fetches"], SLOTS),
    regions=REGIONS,
)
# A parallel loop. `next` is where its next task is in the recording, or -1, and `resume` is what follows the last.
JOB = _record(
    **_all("i8", "serial next resume running is_shared outer caller section stack_pointer"),
    **_all("f8", "start finish"),
    regions=REGIONS,
)
MACHINE = _record(
    figures=FIGURES,
    **_all("i8", "status running jobs_made shared_jobs tasks sections frames fault_packet fault_address"),
    bus_lines="i8",
    **_all("i8", "dropped_requests vtcm_bytes vtcm_peak stack_bottom"),
    **_all("f8", "l2_free bus_free ddr_free unstalled"),
    cluster_free=("f8", MAX_THREADS),
    **dict.fromkeys(["l1", "instructions", "l2", "system_cache"], CACHE),
    frame_of=("i4", (MAX_THREADS, 1 << 32 - PAGE_SHIFT)),
    # By page: whether it was loaded from or stored to, and one more than a packet whose l2fetch starts there.
    is_used=("u1", 1 << 32 - PAGE_SHIFT),
    fetched_by=("i4", 1 << 32 - PAGE_SHIFT),
)

# The model's arguments, in order. `recording` must be a file's mapping, since its pages are dropped as it is read.
# `costs` has two rows for each packet: the block that starts there, and the C functions that it calls.
# `sections` has a row for each call of a part, which `section_packets` names.
ARGUMENTS = {
    "machine": MACHINE,
    "threads": THREAD,
    "jobs": JOB,
    "packets": PACKET,
    "operands": OPERAND,
    "accesses": ACCESS,
    "recording": np.dtype("i4"),
    "predictions": np.dtype("i1"),
    "costs": np.dtype("f8"),
    "sections": np.dtype("f8"),
    "section_packets": np.dtype("i8"),
}
