"""Replays a recording on a core, and gives each block's cycles by cause."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexrig.model.estimate import Split
from hexrig.model.workload import Array
from hexrig.timing import tables
from hexrig.timing.cores import Core
from hexrig.timing.library import load_model
from hexrig.timing.recordings import Recording
from hexrig.timing.tables import ARGUMENTS, COLUMNS, Column
from hexrig_toolchain.errors import DeviceError, UnsupportedError
from hexrig_toolchain.machine_code.recording import STACK_BYTES, STACK_TOP
from hexrig_toolchain.pipelines import FUNCTION
from hexrig_toolchain.processes import check_cancelled

_MOST_SECTIONS = 1 << 16
_SYSTEM_CACHE_WAYS = 16
_HEAP_BYTES, _SPARE_PAGES = 1 << 30, 16
_CAUSES = [column.name.lower() for column in Column if column < Column.IDLE] + ["idle_threads"]


class SiliconFaultError(DeviceError):
    """The call does something that QEMU allows and a real core does not."""


@dataclass(frozen=True)
class Replay:
    """What a call cost on one core.

    Rows of `Column`s. Their cycles are averaged over the threads, so all rows add up to `cycles`.
    """

    cycles: float
    threads: int
    own: Array  # by packet of Halide's code, which has an equal share of its block
    called: Array  # by packet: the C functions that it led to
    sections: Array  # what came before the first call of a part, and then each such call
    section_functions: list[str]
    unstalled_cycles: float
    shared_loops: int  # parallel loops that more than one thread worked on
    dropped_requests: int
    vtcm_bytes: int
    beyond_l2_bytes: int

    @property
    def total(self) -> Array:
        """The row of the whole call."""
        return np.asarray(self.sections.sum(axis=0))


def split_of(row: Array) -> Split:
    """The causes in one row of a replay, or in a sum of rows."""
    causes = {cause: round(float(cycles), 1) for cause, cycles in zip(_CAUSES, row, strict=False)}
    return Split(causes, int(row[Column.DDR_BYTES]))


def replay(recording: Recording, core: Core, clock_hz: int, threads: int, *, warm: bool = True) -> Replay:
    """Replay a recording on a core.

    With `warm`, the call is replayed twice, so that the second starts with the caches that the first left.
    """
    program = recording.program
    counts = {"machine": 1, "threads": threads, "jobs": threads * tables.MAX_NESTING}
    counts |= {"predictions": len(program.packets), "costs": len(program.packets) * 2 * COLUMNS}
    counts |= {"sections": _MOST_SECTIONS * COLUMNS, "section_packets": _MOST_SECTIONS}
    arrays = {name: np.zeros(count, ARGUMENTS[name]) for name, count in counts.items()}
    arrays |= {"packets": program.packets, "operands": program.operands, "accesses": program.accesses}
    machine, main = arrays["machine"][0], arrays["threads"][0]
    _set_up(machine, core, clock_hz, threads, recording)
    arrays["threads"]["number"] = range(threads)
    with recording.path.open("rb") as file:
        words = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    arrays["recording"] = np.frombuffer(words, np.int32)
    for _ in range(1 + warm):
        start = float(main["front"])
        _start_call(arrays)
        while machine["status"] == tables.PAUSED:
            check_cancelled()
            load_model()(arrays)
        _raise_for(machine, recording)
    cycles = float(main["front"]) - start
    costs = _averaged(arrays["costs"].reshape(-1, COLUMNS), cycles, threads)
    sections = machine["sections"] + 1
    firsts = np.flatnonzero(program.packets["flags"] & tables.STARTS_BLOCK)
    lengths = np.diff(firsts, append=len(program.packets))
    called = np.zeros((len(program.packets), COLUMNS))
    called[firsts + lengths - 1] = costs[2 * firsts + 1]
    return Replay(
        cycles,
        threads,
        own=np.repeat(costs[2 * firsts] / lengths[:, None], lengths, axis=0),
        called=called,
        sections=_averaged(arrays["sections"].reshape(-1, COLUMNS)[:sections], cycles, threads),
        section_functions=[program.functions[packet] for packet in arrays["section_packets"][1:sections]],
        unstalled_cycles=float(machine["unstalled"]) / threads,
        shared_loops=int(machine["shared_jobs"]),
        dropped_requests=int(machine["dropped_requests"]),
        vtcm_bytes=int(machine["vtcm_peak"]),
        beyond_l2_bytes=int(machine["bus_lines"]) << tables.LINE_SHIFT,
    )


def _set_up(machine: Any, core: Core, clock_hz: int, threads: int, recording: Recording) -> None:
    given, figures = core.figures, machine["figures"]
    cycles_per_ns, line_bytes = clock_hz / 1e9, 1 << tables.LINE_SHIFT
    for field in tables.FIGURES.names or ():
        for suffix, scale in {"": 1, "_cycles": 1, "_packets": 1, "_ns": cycles_per_ns}.items():
            if field + suffix in given:
                figures[field] = given[field + suffix] * scale
    figures["threads"], figures["l2_port"] = threads, given["l2_cycles_per_vector"]
    figures["bus"] = line_bytes / given["system_cache_gb_per_s"] * cycles_per_ns
    figures["ddr"] = line_bytes / given["ddr_gb_per_s"] * cycles_per_ns
    for cache, kib, ways, shift in [
        ("l1", given["l1_kib"], given["l1_ways"], tables.L1_LINE_SHIFT),
        ("instructions", given["instruction_cache_kib"], given["l1_ways"], tables.L1_LINE_SHIFT),
        ("l2", given["l2_kib"], given["l2_ways"], tables.LINE_SHIFT),
        ("system_cache", given["system_cache_kib"], _SYSTEM_CACHE_WAYS, tables.LINE_SHIFT),
    ]:
        # The sets are a power of two, so a size that is not one changes the ways.
        lines = int(kib) << 10 >> shift
        sets = 1 << (max(lines // int(ways), 1) - 1).bit_length()
        machine[cache]["sets"], machine[cache]["ways"] = sets, lines // sets
    machine["stack_bottom"] = STACK_TOP - STACK_BYTES
    figures["serial"] = recording.program.is_asynchronous


def _start_call(arrays: dict[str, Array]) -> None:
    machine, threads = arrays["machine"][0], arrays["threads"]
    if machine["sections"] or machine["unstalled"]:
        arrays["costs"][:] = arrays["sections"][: (machine["sections"] + 1) * COLUMNS] = 0
    for field in ("sections", "unstalled", "shared_jobs", "dropped_requests", "vtcm_bytes", "bus_lines"):
        machine[field] = 0
    machine["status"], machine["running"] = tables.PAUSED, 1
    threads["requests"] = threads["fetch_row"] = threads["fetch_offset"] = 0
    main = threads[0]
    main["time"] = main["front"]
    main["is_running"], main["packet"], main["position"], main["section"] = 1, -1, 0, 0
    main["regions"]["count"] = 0


def _averaged(rows: Array, cycles: float, threads: int) -> Array:
    """Add each row's idle time, and divide its cycles among the threads.

    Idle time is what is left of the threads' time. It is shared out by how many were idle while each row ran.
    """
    rows = rows.copy()
    busy, weights = rows[:, : Column.IDLE], rows[:, Column.IDLE]
    shares = weights if weights.any() else busy.sum(axis=1)
    weights[:] = shares / shares.sum() * max(cycles * threads - busy.sum(), 0)
    rows[:, : Column.IDLE + 1] /= threads
    return rows


def _raise_for(machine: Any, recording: Recording) -> None:
    def function_of(packet: int) -> str:
        return recording.program.functions[packet].removeprefix(f"{FUNCTION}_")

    status, address = machine["status"], int(machine["fault_address"])
    if status == tables.MISALIGNED:
        raise SiliconFaultError(
            f"The pipeline makes a misaligned scalar access in {function_of(machine['fault_packet'])}, at an address "
            f"that ends in {address & 0xFF:#04x}. QEMU allows that, but a real core faults. Align the data."
        )
    if status == tables.TOO_DEEP:
        raise UnsupportedError(f"Parallel loops that nest more than {tables.MAX_NESTING} deep cannot be followed.")
    if status != tables.FINISHED:
        raise DeviceError("The recording of the call is garbled.")
    for page in np.flatnonzero(machine["fetched_by"]):
        if not _is_mapped(int(page), machine["is_used"], recording.mapped):
            raise SiliconFaultError(
                f"An l2fetch starts in unmapped memory, in {function_of(machine['fetched_by'][page] - 1)}. "
                "QEMU ignores that, but a real core faults. Keep a prefetch's first address inside its buffer."
            )


def _is_mapped(page: int, is_used: Array, mapped: list[range]) -> bool:
    """Whether a device would have this page.

    The simulator's heap is one huge mapping, of which a device would have only the part that is in use.
    """
    for span in mapped:
        if page << tables.PAGE_SHIFT in span:
            above = is_used[max(page - _SPARE_PAGES, 0) : span.stop >> tables.PAGE_SHIFT]
            return len(span) < _HEAP_BYTES or bool(above.any())
    return False
