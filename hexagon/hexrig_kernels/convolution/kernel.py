"""Puts a convolution together: first what it computes, then its schedule, then the workarounds."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.accumulator import Sums
from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.loops import Loops
from hexrig_kernels.convolution.prefetching import prefetch
from hexrig_kernels.convolution.rows import Rows
from hexrig_kernels.convolution.scaling import Scaled
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tasks import Tasks, prepares_in_parallel
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.machine import ALL_STACK_BYTES, HVX_BYTES, HVX_THREADS, STACK_BYTES, ceil_div
from hexrig_kernels.requantize import OutputRange, ResidualTerm, to_byte, to_wide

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
    wide: bool = False,
) -> None:
    """Define and schedule `result`'s Func as the convolution of `source`.

    When `traced`, each value is stored by its true coordinates, which a trace needs and which is slower.
    A `wide` result has 16 bits, and takes no residual.
    """
    output, name, tasks, stores = result.tensor, result.tensor.name(), Tasks.of(tiling), Stores(tiling)

    # The algebra: pad the rows, sum the products of each tile, scale the sums and store them as bytes.
    rows = Rows(f"{name}_padded", source, tiling, constants.input_zero)
    sums = WindowSums(name, rows, tiling, constants.zero) if tiling.dot.unsigned_weights else None
    totals = Sums(name, rows, sums, constants, tiling)
    results = Scaled(name, totals.func, constants, stores)

    loops = Loops(stores, tasks)
    where = loops["tile"], loops.row, loops["image"], loops["block"]
    within = stores.start_in_run(loops["store"], loops["tile"], loops["image"]) + loops["lane"]
    offset = stores.offset(loops["run"], *where) + within
    # Small work lies in the cache already, or would not wait for long.
    if tiling.dot.machine.hvx and tasks.parallel:
        added = residual.values if residual else None
        offset += prefetch(output, loops, source, added, constants, tiling, tasks) * HVX_BYTES
    nothing = (
        hl.Expr(0) if tiling.has_spare_registers else constants.nothing(loops["tile"] + loops.row + loops["block"])
    )
    scaled = results[_past_registers(loops["run"] * stores.scaled_length + within, nothing, residual, tiling), *where]
    value = finished(output_range, residual, scaled, offset, nothing, wide=wide)
    output[*(hl.Var(f"d{index}") for index in range(len(result.extents)))] = hl.undef(value.type())
    output[result.true_coordinates(offset) if traced else result.coordinates(offset)] = value

    # The schedule: a tile is summed in registers and stored at once.
    _schedule_tasks(output.update(), loops, tiling, tasks)
    for func in totals.func, *results.funcs:
        func.compute_at(output, loops[loops.innermost])
    if tiling.is_deep:
        totals.func.compute_at(output, loops["task"])
    if _can_unroll(stores, residual):
        output.update().unroll(loops["store"]).unroll(loops["run"])
    _schedule_preparation(output, loops, rows, sums, tiling, tasks)
    for operand in [source, residual.values] if residual else [source]:
        operand.fix_layout()


def finished(
    output_range: OutputRange,
    residual: ResidualInput | None,
    scaled: hl.Expr,
    offset: hl.Expr,
    nothing: hl.Expr | int = 0,
    *,
    wide: bool,
) -> hl.Expr:
    """What is stored for a scaled result, at this offset of the output."""
    if wide:
        return to_wide(scaled, output_range, nothing=nothing)
    term = ResidualTerm(residual.values[offset], residual.multiplier, residual.offset) if residual else None
    return to_byte(scaled, output_range, term, nothing=nothing)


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
    in_parallel = shared and tasks.parallel and prepares_in_parallel(tiling)
    copy_bytes = tiling.window.y.reach(tasks.rows) * tiling.all_slabs * rows.pitch * tiling.is_copied
    # The sums of rows that have one tile each are made together, in a loop that LLVM can pipeline.
    together = tiling.tiles == tiling.blocks == 1 and not tasks.parallel
    sums_bytes = sums.row_bytes * (tasks.rows if together else 1) if sums else 0

    def store(func: hl.Func, size: int) -> None:
        fits = size <= STACK_BYTES or (not tasks.parallel and copy_bytes + sums_bytes <= ALL_STACK_BYTES)
        func.store_in(hl.MemoryType.Stack if fits and not shared else hl.MemoryType.Heap)

    def share_rows(stage: hl.Func | hl.Stage, count: int) -> None:
        # Not one row to a task: LLVM would then copy it with memcpy, which is scalar.
        stage.split(row, part, row, ceil_div(count, HVX_THREADS), hl.TailStrategy.GuardWithIf).parallel(part)

    if rows.copy is not None:
        rows.copy.compute_at(output, loops["whole" if shared else "task"])
        store(rows.copy, copy_bytes)
        if in_parallel and rows.pixel_copy:
            share_rows(rows.pixel_copy, tiling.window.y.reach(tiling.rows))
    if sums:
        sums.func.compute_at(output, loops["whole" if shared else "task" if together else "row"])
        store(sums.func, sums_bytes)
        if in_parallel:
            share_rows(sums.func, tiling.rows)


# Workarounds for Halide and LLVM.


def _past_registers(place: hl.Expr, nothing: hl.Expr, residual: ResidualInput | None, tiling: Tiling) -> hl.Expr:
    """Send the scaled results through memory where a residual is added: too few registers are left for that."""
    return place + nothing * HVX_BYTES if residual and tiling.dot.machine.hvx else place


def _can_unroll(stores: Stores, residual: ResidualInput | None) -> bool:
    """Unrolled, a residual's unaligned loads, or a different mask for each store, would spill registers."""
    return not stores.needs_many_masks and (stores.is_aligned or not residual)
