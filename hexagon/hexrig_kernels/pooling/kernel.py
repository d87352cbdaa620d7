"""Pooling's algorithm and schedules: reduce down the window's rows, then along them, and keep each stride's pixel."""

from collections.abc import Callable
from dataclasses import replace

import halide as hl

from hexrig_kernels.gather_plan import Runs, needs_partial_vectors
from hexrig_kernels.generating import Windowed
from hexrig_kernels.machine import Machine, require_dense
from hexrig_kernels.pooling.arithmetic import Averaging, Division, window_counts
from hexrig_kernels.pooling.reductions import Average, Maximum, Reduction
from hexrig_kernels.pooling.whole_image import pool_whole_image
from hexrig_kernels.rows import PaddedRows, write_rows
from hexrig_kernels.shape import Shape, Tensor, batch, y
from hexrig_kernels.strips import (
    keep_for_strip,
    prefetch_strip,
    split_into_strips,
    strip_height,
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
    covering = (counts_across[0], counts_down[0]) == (shape.width, shape.height)
    if covering and result.width == result.height == 1 and shape.row * shape.height >= 2 * machine.vector_bytes:
        pool_whole_image(source, output, shape, reduction, machine)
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
