"""Shares an operator's rows among threads, in strips whose scratch stays in the cache."""

import halide as hl

from hexrig_kernels.hvx.funcs import prefetch_region
from hexrig_kernels.hvx.tasks import (
    PARALLEL_BYTES,
    task_size,
    threads_for,
)
from hexrig_kernels.machine import ALL_STACK_BYTES, PREFETCH_BYTES, SCRATCH_BYTES, STACK_BYTES, Machine
from hexrig_kernels.shape import Shape, Tensor, batch, y

# Starting a strip takes about a hundred packets: the call, its scratch and its prefetch.
START_BYTES = 12 * 1024

strip, task = hl.vars("strip task")


def strip_height(
    output: Shape, work: int, scratch_per_row: int, shared_scratch: int = 0, share: int = PARALLEL_BYTES
) -> int:
    """Choose the output rows to a strip, so that it fits the cache and the threads are equally busy.

    `shared_scratch` holds the rows that a strip has in common with the next, and which each reads and writes again.
    `share` is that of `threads_for`.
    """
    start = (START_BYTES + 2 * shared_scratch) * output.height * output.batch / max(work, 1)
    return task_size(
        output.height, rows_in_scratch(scratch_per_row, shared_scratch), output.batch, threads_for(work, share), start
    )


def rows_in_scratch(scratch_per_row: int, shared_scratch: int) -> int:
    """The most output rows whose scratch fits a task's share of the cache."""
    return (SCRATCH_BYTES - shared_scratch) // scratch_per_row


def images_in_strip(output: Shape, rows: int, work: int, image_bytes: int) -> int:
    """How many small images share the cost of starting a task, if each needs `image_bytes` of the cache."""
    if rows < output.height:
        return 1
    return task_size(output.batch, PREFETCH_BYTES // image_bytes, threads=threads_for(work))


def split_into_strips(
    stage: hl.Stage, rows: int, work: int, machine: Machine, images: int = 1, sections: hl.RVar | None = None
) -> None:
    """Make `task` the stage's outermost loop: one strip of some `images`, or of one turn of a loop over `sections`."""
    outer: hl.Var | hl.RVar = task
    group = hl.Var("images")
    stage.split(y, strip, y, rows, hl.TailStrategy.GuardWithIf)
    stage.split(batch, group, batch, images, hl.TailStrategy.GuardWithIf).reorder(batch, strip)
    if sections is None:
        stage.fuse(strip, group, task)
    else:
        outer = hl.RVar(task.name())
        stage.reorder(y, batch, strip, sections).fuse(strip, sections, outer).fuse(outer, group, outer)
    stage.never_partition([y, batch, outer])
    if work >= PARALLEL_BYTES:
        stage.parallel(outer)
    machine.place(stage)


def share(
    stage: hl.Func | hl.Stage,
    loop: hl.Var | hl.RVar,
    turns: int,
    size: int,
    sources: list[Tensor],
    machine: Machine,
    work: int,
) -> hl.Var | hl.RVar:
    """Split an outermost `loop`, whose turns each read `size` bytes, into tasks that one prefetch covers."""
    outer = task if isinstance(loop, hl.Var) else hl.RVar(task.name())
    together = task_size(turns, PREFETCH_BYTES // size, threads=threads_for(work))
    stage.split(loop, outer, loop, together, hl.TailStrategy.GuardWithIf).never_partition([outer, loop])
    if work >= PARALLEL_BYTES and turns > 1:
        stage.parallel(outer)
    for source in sources if size <= PREFETCH_BYTES else []:
        prefetch(stage, source, outer, 0, machine)
    machine.place(stage)
    return outer


def scratch_memory(size: int, machine: Machine) -> hl.MemoryType:
    """Choose between the stack and the heap for `size` bytes of a task's scratch."""
    return hl.MemoryType.Stack if size <= (STACK_BYTES if machine.hvx else 2 * SCRATCH_BYTES) else hl.MemoryType.Heap


def keep_for_strip(scratch: hl.Func, consumer: hl.Func, size: int, machine: Machine, *, alone: bool = False) -> None:
    """Compute `scratch`, of at most `size` bytes, once for each of the consumer's tasks.

    It is `alone` if the layer has no other scratch, and runs on one thread.
    """
    fits = alone and size <= ALL_STACK_BYTES
    scratch.compute_at(consumer, task).store_in(hl.MemoryType.Stack if fits else scratch_memory(size, machine))


def prefetch(stage: hl.Stage, source: Tensor, loop: hl.Var | hl.RVar, ahead: int, machine: Machine) -> None:
    """Start to fetch what `loop` reads `ahead` turns from now. A CPU sees such streams by itself."""
    if machine.hvx:
        prefetch_region(stage, source, loop, ahead)


def prefetch_strip(
    stage: hl.Stage, readers: list[hl.Stage], source: Tensor, rows: int, row_bytes: int, machine: Machine
) -> None:
    """Fetch all the `rows` of a task as it starts, or each next row where they are too much for one fetch."""
    if rows * row_bytes <= PREFETCH_BYTES:
        prefetch(stage, source, task, 0, machine)
    elif row_bytes <= PREFETCH_BYTES and readers:
        prefetch(readers[0], source, y, 1, machine)
