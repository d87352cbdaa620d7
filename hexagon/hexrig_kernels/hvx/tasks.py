"""Cuts work into tasks that keep the threads equally busy, whether the DSP has four HVX units or six.

A kernel is compiled before its device is known. The threads take its tasks in order, each the next one as it comes
free, so 4 equal tasks leave two of six threads idle and 6 take two rounds on four, but 12 suit both.
"""

import heapq
import itertools
from functools import cache

from hexrig_kernels.machine import HVX_THREADS, MOST_HVX_THREADS, ceil_div

Threads = tuple[int, ...]  # the numbers of threads that a split should suit

ONE_THREAD: Threads = (1,)
ANY_DSP: Threads = (HVX_THREADS, MOST_HVX_THREADS)
# Work is counted in bytes streamed in the same time. Below a thousand HVX packets, waking threads takes longer.
PARALLEL_BYTES = 128 * 1024
# By the estimate, tasks that each rearrange a part of the input need this much before six threads gain.
COSTLY_SHARE = 192 * 1024
# Tasks are made no smaller once the threads are busy for this share of the time, since each takes packets to start.
BALANCED = 0.85
# With this many tasks, the order in which the last are taken hardly matters.
_MANY_TASKS = 128


def threads_for(work: int, share: int = PARALLEL_BYTES) -> Threads:
    """The numbers of threads to plan for. The extra tasks for six pay once each thread has this `share` of work."""
    if work < PARALLEL_BYTES:
        return ONE_THREAD
    return ANY_DSP if work >= MOST_HVX_THREADS * share else (HVX_THREADS,)


@cache
def balance(extent: int, size: int, copies: int = 1, threads: Threads = ANY_DSP, start: float = 0) -> float:
    """The share of the time in which the threads do useful work, with the worst of their numbers.

    Each of `copies`, such as the images of a batch, has `extent` units of work and is cut into tasks of `size`. A task
    takes as long to `start` as so many units do.
    """
    total, count = extent * copies, ceil_div(extent, size) * copies
    if count >= _MANY_TASKS:
        return total / (total + count * start + (max(threads) - 1) * (size + start))
    tasks = [start + min(size, extent - first) for first in range(0, extent, size)] * copies
    return min(total / (each * _finish(tasks, each)) for each in threads)


def task_sizes(extent: int, most: int, copies: int = 1, threads: Threads = ANY_DSP) -> list[int]:
    """The sizes that are worth trying: those that cut `extent` evenly, from `most` down to the first `BALANCED` one."""
    sizes = [ceil_div(extent, ceil_div(extent, max(most, 1)))]
    while sizes[-1] > 1 and balance(extent, sizes[-1], copies, threads) < BALANCED:
        sizes.append(ceil_div(extent, ceil_div(extent, sizes[-1] - 1)))
    return sizes


@cache
def task_size(extent: int, most: int, copies: int = 1, threads: Threads = ANY_DSP, start: float = 0) -> int:
    """Choose the units to a task, up to `most`: a task for every thread if there can be, and then the best balance."""

    def merit(size: int) -> tuple[int, float]:
        return min(ceil_div(extent, size) * copies, max(threads)), balance(extent, size, copies, threads, start)

    return max(task_sizes(extent, most, copies, threads), key=merit)


def task_count(least: int, copies: int = 1, threads: Threads = ANY_DSP) -> int:
    """The fewest equal tasks for each of `copies`, from `least` up, that are `BALANCED`."""
    return next(tasks for tasks in itertools.count(least) if balance(tasks, 1, copies, threads) >= BALANCED)


@cache
def busy_share(extent: int, size: int, copies: int = 1, threads: Threads = ANY_DSP, start: float = 0) -> float:
    """The `balance` on the fewest threads, or less if that on the others falls short of `BALANCED`."""
    fewest, every = (balance(extent, size, copies, each, start) for each in (threads[:1], threads))
    return min(fewest, every / BALANCED)


def with_idle_time(cost: float, busy: float) -> float:
    """Weigh a cost by how far its tasks' `balance` falls short, so that a cost model can trade one for the other."""
    return cost * max(BALANCED / busy, 1)


def _finish(tasks: list[float], threads: int) -> float:
    """When the last task ends."""
    free = [0.0] * threads
    for task in tasks:
        heapq.heapreplace(free, free[0] + task)
    return max(free)
