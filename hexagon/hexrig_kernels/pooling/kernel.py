"""Pooling's algorithm and schedules: reduce down the window's rows, then along them, and keep each stride's pixel."""

from collections.abc import Callable
from dataclasses import replace

import halide as hl

from hexrig_kernels.hvx.gather_plan import Runs, best_plan, needs_partial_vectors
from hexrig_kernels.hvx.generating import Strip, read_params, with_params
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.hvx.rows import PaddedRows, write_sections
from hexrig_kernels.hvx.sections import Sections
from hexrig_kernels.hvx.strips import (
    images_in_strip,
    keep_for_strip,
    prefetch_strip,
    split_into_strips,
    strip_height,
)
from hexrig_kernels.hvx.tasks import PARALLEL_BYTES
from hexrig_kernels.machine import Machine, require_dense
from hexrig_kernels.pooling.arithmetic import Averaging, Division, window_counts
from hexrig_kernels.pooling.reductions import Average, Maximum, Reduction
from hexrig_kernels.pooling.whole_image import pool_whole_image
from hexrig_kernels.shape import Shape, Tensor, batch, y
from hexrig_kernels.window import Axis, Window

# Longer sides of a window become loops.
UNROLLED_TAPS = 8
# Where a vector spans more strided pixels than this, every window is computed and the wanted ones are picked after.
MOST_PIXELS = 4

Row = Callable[[hl.Expr, hl.Expr], hl.Expr]  # (position, which crop) -> value


def pool(
    source: Tensor, output: hl.Func, shape: Shape, window: Window, reduction: Reduction, machine: Machine, rows: int = 0
) -> None:
    """Define and schedule `output` as the `Maximum` or `Average` of each window. `rows` overrides a strip's height."""
    result, (counts_across, counts_down) = shape.after(window), window_counts(shape, window)
    across, down, channels = window.x, window.y, shape.channels
    covering = (counts_across[0], counts_down[0]) == (shape.width, shape.height)
    if covering and result.width == result.height == 1 and shape.row * shape.height >= 2 * machine.vector_bytes:
        pool_whole_image(source, output, shape, reduction, machine)
        return

    padded_across, padded_down = counts_across.min() < across.filter, counts_down.min() < down.filter
    pixel_bytes = channels * (reduction.bytes(down.filter) + down.stride)
    sections = Sections.of(shape, across, result.width, pixel_bytes, result.height * result.batch)
    crop, reduction = sections.crop, reduction.cropped(sections.crop)

    # The algebra. Each of these gives the value at a position of a row of one section.
    def read(along: hl.Expr, image: hl.Expr, tap: int | hl.RVar) -> hl.Expr:
        row, (start, whole) = down.source(y, tap), sections.origin(image)
        value = source[*shape.locate(start + along, overshoot=machine.hvx), hl.clamp(row, 0, shape.height - 1), whole]
        masked = padded_down and not (reduction.idempotent and down.dilation == 1)
        return reduction.take(value, (row >= 0) & (row < shape.height) if masked else None)

    def reduce_down(along: hl.Expr, image: hl.Expr) -> hl.Expr:
        unrolled = down.filter <= UNROLLED_TAPS
        return reduction.combine(lambda tap: read(along, image, tap), down.filter, down.filter, unrolled=unrolled)

    scratch: list[PaddedRows] = []

    def keep(name: str, load: Row, width: int, before: int, pixels: int) -> Row:
        rows = PaddedRows(name, Shape(channels, width, result.height), Axis(before=before), pixels, machine)
        fill = hl.cast(load(hl.Expr(0), hl.Expr(0)).type(), unseen_zero())
        rows.define(lambda along: load(along, hl.Expr(batch)), fill)
        scratch.append(rows)
        return lambda along, image: rows.func[rows.tap(0) + along, y, image]

    # Down the window first. Windows that neither overlap nor need padding along x are read where they lie.
    column: Row = reduce_down
    loads = window.taps
    if padded_across or across.stride < across.span or window.taps > 2 * UNROLLED_TAPS:
        column = keep("columns", column, crop.width, across.before, across.reach(sections.windows))
        loads = across.filter

    def reduce_across(along: hl.Expr, image: hl.Expr) -> hl.Expr:
        tap_pitch, unrolled = across.dilation * channels, across.filter <= UNROLLED_TAPS
        combined = reduction.combine(
            lambda tap: column(along + tap * tap_pitch, image), across.filter, window.taps, unrolled=unrolled
        )
        return reduction.finish(combined, along)

    pooled: Row = reduce_across
    aligned = bool(scratch) or shape.row % machine.vector_bytes == 0
    runs = Runs(sections.kept, 1, channels, across.stride * channels, loads, aligned)
    many_pixels = across.stride > 1 and channels * MOST_PIXELS < machine.vector_bytes
    # A vector made of pieces would repeat an average's arithmetic for each, and run out of registers.
    repeats_sums = reduction.bytes(1) > 1 and best_plan(runs, machine).group > 0
    if many_pixels or repeats_sums or needs_partial_vectors(runs, machine):
        places = (sections.windows - 1) * across.stride + 1
        pooled, runs = keep("windows", pooled, places, 0, places), replace(runs, loads=1, aligned=True)
    stage, loop = write_sections(output, result, sections, runs, lambda along, _, image: pooled(along, image), machine)

    # The schedule: each task is a strip of rows, with its own scratch.
    row_bytes = [each.pitch * each.func.type().bytes() for each in scratch]
    work, held = 3 * shape.size, sum(row_bytes) + down.stride * crop.row  # read, kept and read again
    rows = rows or strip_height(sections.heights(result), work, held)
    images = images_in_strip(result, rows, work, result.height * held) if loop is None else 1
    split_into_strips(stage, rows, work, machine, images, loop)
    for each, size in zip(scratch, row_bytes, strict=True):
        keep_for_strip(
            each.func, output, images * rows * size, machine, alone=len(scratch) == 1 and work < PARALLEL_BYTES
        )
    prefetch_strip(stage, scratch[0].copies if scratch else [stage], source, down.reach(rows), shape.row, machine)


@with_params(Shape, Window, Strip)
class _Pool:
    input = hl.InputBuffer(hl.UInt(8), 4)
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def pool_with(g: hl.Generator, reduction: Reduction) -> None:
        """Generate the pipeline, for either kind of pool."""
        shape, window = read_params(g, Shape), read_params(g, Window)
        pool(g.input, g.output, shape, window, reduction, Machine.of(g.target()), g.strip)
        require_dense(g.input, shape.extents)
        require_dense(g.output.output_buffer(), shape.after(window).extents)


@hl.generator(name="max_pool")
class MaxPool(_Pool):
    """The generator of `max_pool`."""

    def generate(g: hl.Generator) -> None:
        g.pool_with(Maximum())


@hl.generator(name="average_pool")
@with_params(Averaging)
class AveragePool(_Pool):
    """The generator of `average_pool`."""

    def generate(g: hl.Generator) -> None:
        shape, window = read_params(g, Shape), read_params(g, Window)
        division = Division.of(shape, window, read_params(g, Averaging))
        g.pool_with(Average(shape, window, division))
