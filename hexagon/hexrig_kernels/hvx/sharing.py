"""Shares a loop among threads without a guard, since LLVM 21 crashes on some guarded stores to unaligned places."""

from dataclasses import dataclass
from functools import cached_property

import halide as hl

from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.strips import scratch_memory
from hexrig_kernels.hvx.tasks import ANY_DSP, ONE_THREAD, Threads, balance, task_sizes
from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div

# In HVX packets: to start a task, and the least work that repays four threads, and tasks that suit six too.
_TASK_COST = 200
_FOR_FOUR, _FOR_SIX = 3_000, 24_000


def threads_for_packets(packets: float) -> Threads:
    """The numbers of threads to plan this much work for."""
    return ONE_THREAD if packets < _FOR_FOUR else (HVX_THREADS,) if packets < _FOR_SIX else ANY_DSP


@dataclass(frozen=True)
class Sharing:
    """Cuts `turns` of a loop, which take `packets` in all, into equal tasks. The last moves back to end with them."""

    turns: int
    packets: float
    machine: Machine

    @cached_property
    def extents(self) -> list[tuple[int, int]]:
        """The last two dimensions of the stage's RDom: the turns of a task, and the tasks."""
        threads, start = threads_for_packets(self.packets), _TASK_COST * self.turns / max(self.packets, 1)

        def merit(size: int) -> float:
            tasks = ceil_div(self.turns, size)
            return balance(tasks * size, size, 1, threads, start) * self.turns / (tasks * size)

        size = max(task_sizes(self.turns, self.turns, 1, threads), key=merit)
        return [(0, size), (0, ceil_div(self.turns, size))]

    def turn(self, r: hl.RDom) -> hl.Expr:
        """Which turn of the loop this is."""
        inner, task = _last_two(r)
        return start_of(task, self.extents[0][1], self.turns) + inner

    def schedule(self, stage: hl.Stage, r: hl.RDom) -> None:
        """Run the tasks in parallel, and on the DSP."""
        stage.allow_race_conditions().never_partition_all()
        if self.extents[1][1] > 1:
            stage.parallel(_last_two(r)[1])
        self.machine.place(stage)

    def keep(self, scratch: list[hl.Func], consumer: hl.Func, r: hl.RDom, size: int) -> None:
        """Compute these Funcs, of `size` bytes in all, for each turn."""
        inner, task = _last_two(r)
        for func in scratch:
            func.compute_at(consumer, inner).hoist_storage(consumer, task).store_in(scratch_memory(size, self.machine))


def _last_two(r: hl.RDom) -> tuple[hl.RVar, hl.RVar]:
    return r[r.dimensions() - 2], r[r.dimensions() - 1]
