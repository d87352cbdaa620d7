"""im2col: each output pixel holds a whole window of the input, ordered (channel, filter x, filter y)."""

from dataclasses import replace

import halide as hl

from hexrig_kernels.gather import Runs
from hexrig_kernels.generating import Shaped
from hexrig_kernels.machine import Machine, require_dense
from hexrig_kernels.rows import PaddedRows, write_rows
from hexrig_kernels.shape import Shape, Tensor, batch, y
from hexrig_kernels.strips import keep_for_strip, prefetch_strip, split_into_strips, strip_height
from hexrig_kernels.window import Axis, Window


def im2col_window(stride: int, pad_width: int, pad_height: int, filter_width: int, filter_height: int) -> Window:
    """A last window that hangs over the padding is kept, as if there were more padding."""

    def axis(filter: int, pad: int) -> Axis:
        return replace(Axis(filter, stride, pad), after=pad + stride - 1)

    return Window(axis(filter_width, pad_width), axis(filter_height, pad_height))


def im2col_shape(shape: Shape, window: Window) -> Shape:
    return Shape(shape.channels * window.taps, *window.outputs(shape.width, shape.height), shape.batch)


def im2col(
    source: Tensor, output: hl.Func, shape: Shape, window: Window, fill: hl.Expr, machine: Machine, rows: int = 0
) -> None:
    """Define and schedule `output`, for a window with no dilation. `rows` overrides the height of a strip."""
    result = im2col_shape(shape, window)
    across, down = window.x, window.y

    # Rows that a long stride steps over are never copied.
    kept = min(down.stride, down.filter)
    row = y / kept * down.stride + y % kept - down.before
    if across.filter == 1:
        padded, step = PaddedRows("padded", shape, across, result.width, machine), 1
    else:
        every_pixel = Axis(before=across.before)
        padded, step = PaddedRows("padded", shape, every_pixel, across.reach(result.width), machine), across.stride
    padded.define(
        lambda along: source[*shape.locate(along, overshoot=machine.hvx), hl.clamp(row, 0, shape.height - 1), batch],
        fill,
        present=(row >= 0) & (row < shape.height),
    )

    # One row of a window is one run of a padded row.
    runs = Runs(result.width, down.filter, across.filter * shape.channels, step * shape.channels)
    stage = write_rows(
        output, result, runs, lambda along, run: padded.func[padded.tap(0) + along, y * kept + run, batch], machine
    )

    overlap = (down.filter - kept) * padded.pitch
    work = shape.size + result.size
    rows = rows or strip_height(result, work, kept * padded.pitch, overlap)
    split_into_strips(stage, rows, work, machine)
    keep_for_strip(padded.func, output, rows * kept * padded.pitch + overlap, machine)
    prefetch_strip(stage, padded.copies, source, down.reach(rows), shape.row, machine)


@hl.generator(name="im2col")
class Im2col(Shaped):
    stride = hl.GeneratorParam(1)
    pad_width = hl.GeneratorParam(0)
    pad_height = hl.GeneratorParam(0)
    filter_width = hl.GeneratorParam(1)
    filter_height = hl.GeneratorParam(1)
    strip = hl.GeneratorParam(0)

    input = hl.InputBuffer(hl.UInt(8), 4)
    byte_zero = hl.InputScalar(hl.UInt(8))
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def generate(g: hl.Generator) -> None:
        shape = g.shape()
        window = im2col_window(g.stride, g.pad_width, g.pad_height, g.filter_width, g.filter_height)
        im2col(g.input, g.output, shape, window, hl.Expr(g.byte_zero), Machine.of(g.target()), g.strip)
        require_dense(g.input, shape.extents)
        require_dense(g.output.output_buffer(), im2col_shape(shape, window).extents)
