"""Estimates the call that a runner counts, and says what bounds it."""

from dataclasses import dataclass, replace

from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.model.estimate import Estimate
from hexrig.model.power import DEFAULT_MODE
from hexrig.platforms.qemu import Qemu
from hexrig.protocol.job_file import Call, Settings
from hexrig.timing.cores import Core
from hexrig.timing.programs import Program
from hexrig.timing.recordings import record
from hexrig.timing.replaying import Replay, replay, split_of
from hexrig.timing.tables import Column
from hexrig_toolchain.errors import DeviceError, UsageError
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.progress import progress

# Its recording would take about 5 GB of the temporary folder.
MOST_PACKETS = 1_000_000_000
# Code such as memmove chooses its path by address, and the recorded call has a stack of its own.
_MOST_DIFFERENCE = 0.1
_ADVICE = {
    "issue": "Issuing packets takes {share}, so mainly fewer packets would speed it up.",
    "operands": "Packets wait for earlier results for {share}: unroll, so that independent work lies between them.",
    "branches": "Branches take {share}: unroll short loops, and vectorise scalar ones.",
    "store_to_load": "Loads wait for vectors that were just stored for {share}: keep those in registers instead.",
    "l1_misses": "Scalar loads miss L1 for {share}: reuse their data sooner, or ask for it ahead with dcfetch.",
    "instruction_misses": "Code is fetched for {share}: unroll less, so that the loops fit the instruction cache.",
    "l2_bandwidth": "The threads queue for L2 for {share}: load each vector fewer times, or keep it in VTCM.",
    "memory_latency": "It waits for data that is not in L2 for {share}: prefetch it, or work in smaller tiles.",
    "memory_bandwidth": "The bandwidth beyond L2 holds it up for {share}: fuse stages, so that less leaves L2.",
    "thread_start": "Starting threads and tasks takes {share}: use fewer and larger tasks.",
    "idle_threads": "Threads are idle for {share}: make more of the work parallel, in tasks of equal size.",
}
_ONE_THREAD = "It runs on one thread of {threads}: make an outer loop parallel, with at least {threads} tasks."
# Packets must issue whatever else happens, so another cause is named even when it is somewhat smaller.
_ISSUE_WEIGHT = 0.5
# A call that is not this much longer than starting and joining threads would gain little from them.
_WORTH_THREADS = 2


@dataclass(frozen=True)
class Modelled:
    """An estimate, with the details that a profile draws on."""

    estimate: Estimate
    notes: list[str]
    program: Program
    replay: Replay


def qemu_runner(runner: Runner, sources: Sources) -> Runner:
    """The runner itself if it is QEMU's, and otherwise one for the same code on this computer."""
    return runner if isinstance(runner.platform, Qemu) else Runner(sources, runner.target, open_device())


def model_call(
    runner: Runner, sources: Sources, call: Call, settings: Settings, core: Core, packets: int | None
) -> Modelled:
    """Record one call, and replay it on the core.

    `packets` is the runner's count. Where the runner is not QEMU's, the same code is counted on this computer.
    """
    threads = round(min(settings.threads or core.figures["hvx_units"], core.figures["hvx_units"]))
    settings = replace(settings, threads=None, timed=False)
    packets = packets if isinstance(runner.platform, Qemu) else None
    runner = qemu_runner(runner, sources)
    packets = packets or runner.measure(runner.run(call, settings), settings).packets or 0
    if packets > MOST_PACKETS:
        raise UsageError(
            f"The call takes {packets:,} packets, and at most {MOST_PACKETS:,} can be followed. "
            "Use a smaller input, or do without the estimate."
        )
    clock_hz = core.clock_hz(settings.power or DEFAULT_MODE)
    with progress("Following every packet"), record(runner, call, settings, sources.parts.keys()) as recording:
        program = recording.program
        replayed = replay(recording, core, clock_hz, 1 if program.is_asynchronous else threads)
    notes = _warnings(replayed, core)
    if program.is_asynchronous:
        notes.append(
            "The estimate runs this pipeline on one thread, since it has async() stages. A device may be faster."
        )
    elif (followed := round(replayed.total[Column.PACKETS])) != packets:
        difference = f"The call took {packets:,} packets, and {followed:,} when it was followed on another stack"
        if abs(followed - packets) > _MOST_DIFFERENCE * packets:
            raise DeviceError(f"{difference}, so there is no estimate. Does its work depend on addresses?")
        notes.append(f"{difference}.")
    return Modelled(summarise(replayed, core, clock_hz), notes, program, replayed)


def summarise(replayed: Replay, core: Core, clock_hz: int) -> Estimate:
    """The estimate of the whole call."""
    split, cycles = split_of(replayed.total), round(replayed.cycles)
    start_up = (core.figures["wake_ns"] + core.figures["join_ns"]) * clock_hz / 1e9
    if replayed.shared_loops or replayed.threads == 1:
        bound = _explain(split.causes, "the time")
    elif cycles > _WORTH_THREADS * start_up:
        bound = _ONE_THREAD.format(threads=replayed.threads)
    else:
        bound = _explain(split.causes | {"idle_threads": 0}, "its one thread's time")
    unstalled = round(replayed.unstalled_cycles)
    moved, peaks = replayed.beyond_l2_bytes, core.figures
    moving_ns = max(moved / peaks["system_cache_gb_per_s"], split.ddr_bytes / peaks["ddr_gb_per_s"])
    seconds, moving = cycles / clock_hz, round(moving_ns * clock_hz / 1e9)
    return Estimate(core.name, clock_hz, replayed.threads, cycles, seconds, split, unstalled, bound, moved, moving)


def _explain(causes: dict[str, float], whole: str) -> str:
    """A sentence on the cause that matters most, with its share of `whole`."""
    cause = max(causes, key=lambda name: causes[name] * (_ISSUE_WEIGHT if name == "issue" else 1))
    return _ADVICE[cause].format(share=f"{causes[cause] / sum(causes.values()):.0%} of {whole}")


def _warnings(replayed: Replay, core: Core) -> list[str]:
    """What the replay shows that a device would do differently from the simulator."""
    notes = []
    if replayed.vtcm_bytes > core.figures["vtcm_kib"] * 1024:
        notes.append(
            f"The threads hold {replayed.vtcm_bytes / 1024:,.0f} KiB of VTCM at once, and {core.name} has "
            f"{core.figures['vtcm_kib']:,.0f} KiB. On that core the request would fail."
        )
    if replayed.dropped_requests:
        notes.append(
            f"In the estimate, {replayed.dropped_requests:,} l2fetch requests were dropped unfinished, since only "
            f"{core.figures['l2fetch_requests']:.0f} can wait. Prefetch less often."
        )
    return notes
