"""Puts a convolution together: its loops, its tasks and its prefetches."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.accumulator import Sums
from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.loops import Loops
from hexrig_kernels.convolution.prefetching import prefetch
from hexrig_kernels.convolution.scaling import Scaled
from hexrig_kernels.convolution.staging import Rows
from hexrig_kernels.convolution.stretches import Stretches
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.hvx.strips import STACK_BYTES
from hexrig_kernels.machine import HVX_BYTES, HVX_THREADS, ceil_div
from hexrig_kernels.requantize import OutputRange, ResidualTerm, to_byte

part = hl.Var("part")


@dataclass(frozen=True)
class ResidualInput:
    """A tensor of the output's shape to add, with `Residual.multiplier` and `Residual.offset` as int16."""

    values: Flat
    multiplier: hl.Expr
    offset: hl.Expr


def convolve(
    source: Flat,
    result: Flat,
    tiling: Tiling,
    constants: Constants,
    output_range: OutputRange,
    residual: ResidualInput | None = None,
    *,
    traced: bool = False,
) -> None:
    """Define and schedule `result`'s Func. When `traced`, it is stored by its true coordinates, which is slower."""
    output, name, tasks = result.tensor, result.tensor.name(), Tasks.of(tiling)
    rows = Rows(f"{name}_padded", source, tiling, constants.input_zero)
    sums = WindowSums(name, rows, tiling, constants.zero) if tiling.dot.unsigned_weights else None
    totals = Sums(name, rows, sums, constants, tiling)
    stretches = Stretches(tiling)
    results = Scaled(name, totals.func, constants, stretches)

    loops = Loops(stretches, tasks)
    where = loops["tile"], loops.row, loops["image"], loops["block"]
    within = stretches.piece_start(loops["piece"], loops["tile"], loops["image"]) + loops["lane"]
    offset = stretches.offset(loops["stretch"], *where) + within
    counter = loops["tile"] + loops.row + loops["block"]
    # Small work lies in the cache already, or would not wait for long.
    if tiling.dot.machine.hvx and tasks.parallel:
        counter += prefetch(output, loops, source, residual.values if residual else None, constants, tiling, tasks)
    place = loops["stretch"] * stretches.scaled_length + within
    if residual and tiling.dot.machine.hvx:
        # Through memory: beside the accumulators, a residual's arithmetic would need more registers than are left.
        place += constants.nothing(counter) * HVX_BYTES
    scaled = results[place, *where]
    term = ResidualTerm(residual.values[offset], residual.multiplier, residual.offset) if residual else None
    value = to_byte(scaled, output_range, term, nothing=constants.nothing(counter))
    output[*(hl.Var(f"d{index}") for index in range(len(result.extents)))] = hl.undef(hl.UInt(8))
    output[result.true_coordinates(offset) if traced else result.coordinates(offset)] = value

    _schedule_tasks(output.update(), loops, tiling, tasks)
    for func in totals.func, *results.funcs:
        func.compute_at(output, loops["tile" if tasks.by_block else "block"])
    if tiling.is_deep:
        totals.func.compute_at(output, loops["task"])
    # Unrolled, a residual's unaligned loads, or a different mask for each store, would spill registers.
    if not stretches.needs_many_masks and (stretches.is_aligned or not residual):
        output.update().unroll(loops["piece"]).unroll(loops["stretch"])
    _schedule_preparation(output, loops, rows, sums, tiling, tasks)
    for operand in [source, residual.values] if residual else [source]:
        operand.fix_layout()


def _schedule_tasks(stage: hl.Stage, loops: Loops, tiling: Tiling, tasks: Tasks) -> None:
    task = loops["task"]
    stage.allow_race_conditions().vectorize(loops["lane"])
    stage.fuse(loops["strip"], loops["image"], task)
    if tasks.by_block:
        stage.fuse(task, loops["block"], task)
    if tasks.parallel:
        stage.parallel(task)
    if tiling.dot.machine.offload:
        stage.hexagon(loops["whole"])
    stage.never_partition_all()


def _schedule_preparation(
    output: hl.Func, loops: Loops, rows: Rows, sums: WindowSums | None, tiling: Tiling, tasks: Tasks
) -> None:
    """Pad the input and sum its windows: once for all tasks if they share it, else in each."""
    shared = tasks.by_block
    in_parallel = shared and tasks.parallel and tiling.rows > 1

    def store(func: hl.Func, size: int) -> None:
        func.store_in(hl.MemoryType.Stack if size <= STACK_BYTES and not shared else hl.MemoryType.Heap)

    def share_rows(stage: hl.Func | hl.Stage, count: int) -> None:
        stage.split(row, part, row, ceil_div(count, HVX_THREADS), hl.TailStrategy.GuardWithIf).parallel(part)

    if rows.copy is not None:
        rows.copy.compute_at(output, loops["whole" if shared else "task"])
        store(rows.copy, tiling.window.y.reach(tasks.rows) * tiling.all_slabs * rows.pitch)
        if in_parallel and rows.pixel_copy:
            share_rows(rows.pixel_copy, tiling.window.y.reach(tiling.rows))
    if sums:
        sums.func.compute_at(output, loops["whole" if shared else "row"])
        store(sums.func, sums.row_bytes)
        if in_parallel:
            share_rows(sums.func, tiling.rows)
