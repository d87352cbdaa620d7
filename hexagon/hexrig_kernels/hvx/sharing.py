"""Shares a loop among threads, with no guard unless it is asked for: LLVM 21 crashes on some guarded stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import halide as hl

from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.strips import scratch_memory
from hexrig_kernels.hvx.tasks import ANY_DSP, ONE_THREAD, Threads, busy_share, task_sizes
from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div, round_up

# In HVX packets: to start a task, to allocate a buffer for it, and the least work that repays waking the threads.
_TASK_COST, _BUFFER_COST, _WAKE_COST = 100, 90, 3_000
# Tasks that suit six threads too are made where starting twelve takes under a twelfth of the work.
_FOR_SIX = 144


def threads_for_packets(packets: float, start: float = 2 * _TASK_COST) -> Threads:
    """The numbers of threads to plan this much work for, if each task takes so many packets to `start`."""
    return ONE_THREAD if packets < _WAKE_COST else (HVX_THREADS,) if packets < _FOR_SIX * start else ANY_DSP


@dataclass(frozen=True)
class Sharing:
    """Cuts `turns` of a loop, which take `packets` in all, into equal tasks. The last moves back to end with them."""

    turns: int
    packets: float
    machine: Machine
    buffers: int = 1
    """How many scratch buffers a task allocates."""
    guarded: bool = False
    """Whether the last task is cut short instead. That is safe where a turn has loops of its own."""

    @cached_property
    def extents(self) -> list[tuple[int, int]]:
        """The last two dimensions of the stage's RDom: the turns of a task, and the tasks."""
        size = max(task_sizes(self.turns, self.turns, 1, self._threads), key=self._busy)
        return [(0, size), (0, ceil_div(self.turns, size))]

    @property
    def time(self) -> float:
        """The packets, with those that start the tasks and those that the threads could have run while idle."""
        return self.packets / self._busy(self.extents[0][1])

    @property
    def starting(self) -> int:
        """The packets that starting all the tasks takes."""
        return self._start * self.extents[1][1]

    @property
    def _start(self) -> int:
        return _TASK_COST + _BUFFER_COST * self.buffers

    @property
    def _threads(self) -> Threads:
        return threads_for_packets(self.packets, self._start)

    def _busy(self, size: int) -> float:
        done, start = self.turns if self.guarded else round_up(self.turns, size), self._start * self.turns
        return busy_share(done, size, 1, self._threads, start / max(self.packets, 1)) * self.turns / done

    def turn(self, r: hl.RDom) -> hl.Expr:
        """Which turn of the loop this is."""
        turn = self.first_turn(r) + _last_two(r)[0]
        return hl.min(turn, self.turns - 1) if self.guarded else turn

    def first_turn(self, r: hl.RDom) -> hl.Expr:
        """The turn with which this task starts."""
        task, size = _last_two(r)[1], self.extents[0][1]
        return task * size if self.guarded else start_of(task, size, self.turns)

    def domain(self, extents: Sequence[int], name: str) -> hl.RDom:
        """The stage's RDom, with these extents inside the loop."""
        r = hl.RDom([*((0, extent) for extent in extents), *self.extents], name)
        (inner, task), size = _last_two(r), self.extents[0][1]
        if self.guarded and self.turns % size:
            r.where(task * size + inner < self.turns)
        return r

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
