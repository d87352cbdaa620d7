"""Pooling's algorithm and schedules: reduce down the window's rows, then along them, and keep each stride's pixel."""

from collections.abc import Callable
from dataclasses import replace

import halide as hl

from hexrig_kernels.gather_plan import Runs, needs_partial_vectors
from hexrig_kernels.generating import Windowed
from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div, require_dense
from hexrig_kernels.pooling.arithmetic import Averaging, Division, window_counts
from hexrig_kernels.pooling.reductions import Average, Maximum, Reduction
from hexrig_kernels.rows import PaddedRows, write_rows
from hexrig_kernels.shape import Shape, Tensor, batch, channel, x, y
from hexrig_kernels.strips import (
    PARALLEL_BYTES,
    PREFETCH_BYTES,
    keep_for_strip,
    prefetch,
    prefetch_strip,
    split_into_strips,
    strip_height,
    task,
)
from hexrig_kernels.window import Axis, Window

# Longer sides of a window become loops.
UNROLLED_TAPS = 8
# Where a vector spans more strided pixels than this, every window is computed and the wanted ones are picked after.
MOST_PIXELS = 4

Row = Callable[[hl.Expr], hl.Expr]  # position -> value


def pool(
    source: Tensor, output: hl.Func, shape: Shape, window: Window, reduction: Reduction, machine: Machine, rows: int = 0
) -> None:
    """Define and schedule `output`. `rows` overrides the height of a strip."""
    result, (counts_across, counts_down) = shape.after(window), window_counts(shape, window)
    across, down = window.x, window.y
    padded_across, padded_down = counts_across.min() < across.filter, counts_down.min() < down.filter
    whole_image = result.width == result.height == 1 and not (padded_across or padded_down)
    if whole_image and shape.channels >= machine.vector_bytes:
        _pool_whole_image(source, output, shape, window, reduction, machine)
        return

    def read(along: hl.Expr, tap: int | hl.RVar) -> hl.Expr:
        row = down.source(y, tap)
        value = source[*shape.locate(along, overshoot=machine.hvx), hl.clamp(row, 0, shape.height - 1), batch]
        masked = padded_down and not (reduction.idempotent and down.dilation == 1)
        return reduction.take(value, (row >= 0) & (row < shape.height) if masked else None)

    def reduce_down(along: hl.Expr) -> hl.Expr:
        unrolled = down.filter <= UNROLLED_TAPS
        return reduction.combine(lambda tap: read(along, tap), down.filter, down.filter, unrolled=unrolled)

    scratch: list[PaddedRows] = []

    def keep(name: str, load: Row, width: int, before: int, pixels: int) -> Row:
        rows = PaddedRows(name, Shape(shape.channels, width, result.height), Axis(before=before), pixels, machine)
        rows.define(load, hl.cast(load(hl.Expr(0)).type(), 0))
        scratch.append(rows)
        return lambda along: rows.func[rows.tap(0) + along, y, batch]

    # Windows that neither overlap nor need padding along x are read where they lie.
    column: Row = reduce_down
    loads = window.taps
    if padded_across or across.stride < across.span or window.taps > 2 * UNROLLED_TAPS:
        column, loads = keep("columns", column, shape.width, across.before, across.reach(result.width)), across.filter

    def reduce_across(along: hl.Expr) -> hl.Expr:
        step, unrolled = across.dilation * shape.channels, across.filter <= UNROLLED_TAPS
        combined = reduction.combine(
            lambda tap: column(along + tap * step), across.filter, window.taps, unrolled=unrolled
        )
        return reduction.finish(combined, along)

    pooled: Row = reduce_across
    aligned = bool(scratch) or shape.row % machine.vector_bytes == 0
    runs = Runs(result.width, 1, shape.channels, across.stride * shape.channels, loads, aligned)
    many_pixels = across.stride > 1 and shape.channels * MOST_PIXELS < machine.vector_bytes
    if many_pixels or needs_partial_vectors(runs, machine):
        places = (result.width - 1) * across.stride + 1
        pooled, runs = keep("windows", pooled, places, 0, places), replace(runs, loads=1, aligned=True)
    stage = write_rows(output, result, runs, lambda along, _: pooled(along), machine)

    row_bytes = [each.pitch * each.func.type().bytes() for each in scratch]
    work = 3 * shape.size  # read, kept and read again
    rows = rows or strip_height(result, work, sum(row_bytes) + down.stride * shape.row)
    split_into_strips(stage, rows, work, machine)
    for each, size in zip(scratch, row_bytes, strict=True):
        keep_for_strip(each.func, output, rows * size, machine)
    prefetch_strip(stage, scratch[0].copies if scratch else [stage], source, down.reach(rows), shape.row, machine)


def _pool_whole_image(
    source: Tensor, output: hl.Func, shape: Shape, window: Window, reduction: Reduction, machine: Machine
) -> None:
    """One window covers the image, so a vector holds channels and the threads share those."""
    across, down = window.x, window.y
    parallel = shape.size >= PARALLEL_BYTES
    pieces = ceil_div(HVX_THREADS, shape.batch) if parallel else 1
    lanes = machine.vector_bytes
    # LLVM makes unaligned loads twice as costly when it sees several at once.
    unrolled = across.filter <= 2 * UNROLLED_TAPS and shape.channels % machine.vector_bytes == 0

    def reduce_row(tap_y: int | hl.RVar) -> hl.Expr:
        def read(tap_x: int | hl.RVar) -> hl.Expr:
            return reduction.take(source[channel, across.source(0, tap_x), down.source(0, tap_y), batch])

        return reduction.combine(read, across.filter, across.filter, unrolled=unrolled)

    combined = reduction.combine(
        reduce_row, down.filter, window.taps, unrolled=unrolled and down.filter <= UNROLLED_TAPS
    )
    output[channel, x, y, batch] = reduction.finish(combined, hl.Expr(0))

    vector, lane, piece = hl.vars("vector lane piece")
    output.split(channel, vector, lane, lanes, hl.TailStrategy.ShiftInwards).vectorize(lane)
    output.split(vector, piece, vector, max(shape.channels // lanes // pieces, 1), hl.TailStrategy.GuardWithIf)
    output.reorder(lane, vector, x, y, piece, batch).fuse(piece, batch, task).never_partition_all()
    if parallel:
        output.parallel(task)
    if max(shape.channels, shape.width * shape.height) <= PREFETCH_BYTES:
        prefetch(output, source, task, 0, machine)
    machine.place(output)


class _Pool(Windowed):
    input = hl.InputBuffer(hl.UInt(8), 4)
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def pool_with(g: hl.Generator, reduction: Reduction) -> None:
        shape, window = g.shape(), g.window()
        pool(g.input, g.output, shape, window, reduction, Machine.of(g.target()), g.strip)
        require_dense(g.input, shape.extents)
        require_dense(g.output.output_buffer(), shape.after(window).extents)


@hl.generator(name="max_pool")
class MaxPool(_Pool):
    def generate(g: hl.Generator) -> None:
        g.pool_with(Maximum())


@hl.generator(name="average_pool")
class AveragePool(_Pool):
    ratio = hl.GeneratorParam(1.0)
    input_zero = hl.GeneratorParam(0)
    output_zero = hl.GeneratorParam(0)

    def generate(g: hl.Generator) -> None:
        shape, window = g.shape(), g.window()
        division = Division.of(shape, window, Averaging(g.ratio, g.input_zero, g.output_zero))
        g.pool_with(Average(shape, window, division))
