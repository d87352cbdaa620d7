"""Shares a convolution among threads."""

from dataclasses import dataclass

from hexrig_kernels.convolution.costs import cost
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.hvx.tasks import (
    ANY_DSP,
    BALANCED,
    ONE_THREAD,
    Threads,
    balance,
    task_size,
)
from hexrig_kernels.machine import HVX_THREADS, MOST_HVX_THREADS, STRIP_BYTES, WEIGHT_BYTES, WORD

# Below this cost, waking the other threads takes longer than the work.
PARALLEL_COST = 8_000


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
    balance: float
    """The share of the time for which the tasks keep the threads busy."""

    @classmethod
    def of(cls, tiling: Tiling) -> "Tasks":
        """Cut a tiled layer into tasks that fit the cache and busy every thread."""
        parallel = cost(tiling) >= PARALLEL_COST
        threads = ANY_DSP if parallel else ONE_THREAD
        by_block = _goes_by_block(tiling, threads)
        first = strip_bytes(tiling, 1)
        most = max(STRIP_BYTES - first, 0) // max(strip_bytes(tiling, 2) - first, 1) + 1
        if by_block and parallel:
            # With a strip for each thread, they all read one block of weights at a time.
            most = min(most, task_size(tiling.rows, most, tiling.images, (HVX_THREADS,)))
        copies = tiling.images * (tiling.blocks if by_block else 1)
        rows = min(tiling.strip, tiling.rows) or task_size(tiling.rows, most, copies, threads)
        return cls(parallel, by_block, rows, balance(tiling.rows, rows, copies, threads))


def _goes_by_block(tiling: Tiling, threads: Threads) -> bool:
    alone, with_blocks = (balance(tiling.rows, 1, tiling.images * each, threads) for each in (1, tiling.blocks))
    # Every block reads the input again, so it should stay in the cache.
    rows = tiling.rows * tiling.images
    is_cached = rows * tiling.row_bytes <= HVX_THREADS * STRIP_BYTES
    few_rows = alone < min(BALANCED, with_blocks) and (is_cached or rows < MOST_HVX_THREADS)
    # Under a dilated filter, a task would copy far more rows than it reads.
    down = tiling.window.y
    sparse = tiling.is_copied and down.dilation > 1 and down.span * tiling.row_bytes > STRIP_BYTES
    return few_rows or sparse or tiling.blocks * tiling.block_bytes > WEIGHT_BYTES
