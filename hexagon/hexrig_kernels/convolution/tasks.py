"""Shares a convolution among threads."""

from dataclasses import dataclass
from functools import lru_cache

from hexrig_kernels.convolution.costs import ROW_COST, cost, missed_cost, preparation_cost
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.hvx.tasks import ANY_DSP, ONE_THREAD, busy_share
from hexrig_kernels.machine import HVX_THREADS, MOST_HVX_THREADS, STRIP_BYTES, WEIGHT_BYTES, WORD, ceil_div

# Below this cost, waking the other threads takes longer than the work.
PARALLEL_COST = 8_000
# Waits are counted in the packets that the threads could have run instead.
WAKE_COST = 4_500  # to start a parallel loop and to end it
TASK_COST = 250
COPY_COST = 12  # of a vector that is fetched, copied and summed again
FIRST_BYTE_COST = 0.15  # of a task's input, since nothing runs while the first tasks wait for theirs
DRIFT = 1.0  # the threads drift apart, and so wait at the end for about this many tasks in all


def strip_bytes(tiling: Tiling, rows: int) -> int:
    """What a task of so many rows keeps in the cache: its input, or in passes a part of it and the sums so far."""
    passes, down = Passes(tiling).count, tiling.window.y
    sums = WORD * tiling.block * tiling.tiles * tiling.pixels if passes > 1 else 0
    return min(down.reach(rows), down.filter * rows) * tiling.row_bytes // passes + rows * sums


def cache_bytes(tiling: Tiling, rows: int) -> int:
    """What all threads together keep in the cache: the weights in use, and a strip of so many rows for each."""
    weights = tiling.blocks * tiling.block_bytes
    return (weights if weights <= WEIGHT_BYTES else Passes(tiling).size) + HVX_THREADS * strip_bytes(tiling, rows)


@dataclass(frozen=True)
class Tasks:
    """A task is a strip of `rows` rows of one section.

    With `by_block` a task computes one block of channels, and neighbouring tasks share its weights in the cache. The
    input is then prepared once, before all tasks. Otherwise a task prepares its own strip and computes every block.
    """

    parallel: bool
    by_block: bool
    rows: int
    time: float
    """The layer's cost, with the packets that the threads could have run while they waited."""

    @classmethod
    @lru_cache(maxsize=1024)
    def of(cls, tiling: Tiling) -> "Tasks":
        """Cut a tiled layer into the tasks that fit the cache and finish soonest."""
        work = cost(tiling)
        plans = (plan for by_block in _ways(tiling, work) for plan in _plans(tiling, work, by_block=by_block))
        return min(plans, key=lambda plan: plan.time)


def prepares_in_parallel(tiling: Tiling) -> bool:
    """Whether padding a shared input and summing its windows take long enough to share them too."""
    return tiling.rows > 1 and (tiling.is_copied or (HVX_THREADS - 1) * preparation_cost(tiling) > WAKE_COST)


def _ways(tiling: Tiling, work: float) -> list[bool]:
    """The possible values of `by_block`."""
    # Under a dilated filter, a task would copy far more rows than it reads.
    down = tiling.window.y
    sparse = tiling.is_copied and down.dilation > 1 and down.span * tiling.row_bytes > STRIP_BYTES
    if sparse or tiling.blocks * tiling.block_bytes > WEIGHT_BYTES:
        return [True]
    # Every block reads the input again, so it should stay in the cache.
    rows = tiling.rows * tiling.images
    may_share = rows * tiling.row_bytes <= HVX_THREADS * STRIP_BYTES or rows < MOST_HVX_THREADS
    return [False, True] if may_share and tiling.blocks > 1 and work >= PARALLEL_COST else [False]


def _plans(tiling: Tiling, work: float, *, by_block: bool) -> list[Tasks]:
    parallel, first = work >= PARALLEL_COST, strip_bytes(tiling, 1)
    most = max(STRIP_BYTES - first, 0) // max(strip_bytes(tiling, 2) - first, 1) + 1
    copies, waits = tiling.images * (tiling.blocks if by_block else 1), 0.0
    if by_block and parallel:
        # With a strip for each thread, they all read one block of weights at a time.
        most = min(most, ceil_div(tiling.rows * tiling.images, HVX_THREADS))
        alone = (HVX_THREADS - 1) * preparation_cost(tiling)
        waits = WAKE_COST * (1 + tiling.is_copied) if prepares_in_parallel(tiling) else alone
    work += missed_cost(tiling, by_block=by_block) + ROW_COST * tiling.rows * (copies - tiling.images)
    # A strip prepares again the rows that it shares with the one before.
    shared_rows = 0 if by_block else max(tiling.window.y.span / tiling.window.y.stride - 1, 0)
    again = COPY_COST * tiling.is_copied * shared_rows * tiling.row_bytes / tiling.dot.machine.vector_bytes
    start = (TASK_COST + again) * tiling.rows * copies / work

    def plan(rows: int) -> Tasks:
        busy = busy_share(tiling.rows, rows, copies, ANY_DSP if parallel else ONE_THREAD, start)
        first_wait = FIRST_BYTE_COST * strip_bytes(tiling, rows) * (parallel and not by_block)
        last_wait = DRIFT * work * rows / (tiling.rows * copies) * parallel
        return Tasks(parallel, by_block, rows, work / busy + waits + first_wait + last_wait)

    even = {ceil_div(tiling.rows, ceil_div(tiling.rows, rows)) for rows in range(1, min(most, tiling.rows) + 1)}
    return [plan(rows) for rows in ([min(tiling.strip, tiling.rows)] if tiling.strip else sorted(even))]
