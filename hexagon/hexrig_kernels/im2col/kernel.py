"""im2col: each output pixel holds a whole window of the input, ordered (channel, filter x, filter y)."""

from dataclasses import dataclass, replace

import halide as hl

from hexrig_kernels.hvx.gather_plan import Runs, best_plan, copying_cost
from hexrig_kernels.hvx.generating import Strip, read_params, with_params
from hexrig_kernels.hvx.rows import PaddedRows, write_rows, write_sections
from hexrig_kernels.hvx.sections import Sections
from hexrig_kernels.hvx.strips import (
    images_in_strip,
    keep_for_strip,
    prefetch,
    prefetch_strip,
    split_into_strips,
    strip_height,
)
from hexrig_kernels.hvx.tasks import COSTLY_SHARE
from hexrig_kernels.machine import HVX_BYTES, PREFETCH_BYTES, Machine, ceil_div, require_dense
from hexrig_kernels.shape import Shape, Tensor, batch, y
from hexrig_kernels.window import Axis, Window, require_at_least

# The packets that padding the windows at one edge of an output row takes, besides copying them.
EDGE_COST = 20


@dataclass(frozen=True)
class Patch:
    """The window that becomes one output pixel, in the parameters of Halide's nn_ops."""

    stride: int = 1
    pad_width: int = 0
    pad_height: int = 0
    filter_width: int = 1
    filter_height: int = 1

    def __post_init__(self) -> None:
        require_at_least(1, filter_width=self.filter_width, filter_height=self.filter_height)
        require_at_least(0, pad_width=self.pad_width, pad_height=self.pad_height)

    @property
    def window(self) -> Window:
        """The same as a `Window`. A last patch that hangs over the padding is kept, as if there were more padding."""

        def axis(filter: int, pad: int) -> Axis:
            return replace(Axis(filter, self.stride, pad), after=pad + self.stride - 1)

        return Window(axis(self.filter_width, self.pad_width), axis(self.filter_height, self.pad_height))


def im2col_shape(shape: Shape, window: Window) -> Shape:
    """The shape of the output, whose pixels each hold one window."""
    return Shape(shape.channels * window.taps, *window.outputs(shape.width, shape.height), shape.batch)


def im2col(
    source: Tensor, output: hl.Func, shape: Shape, window: Window, fill: hl.Expr, machine: Machine, rows: int = 0
) -> None:
    """Define and schedule `output`, for a window with no dilation. `rows` overrides the height of a strip."""
    unfolding = _Unfolding(source, output, shape, window, fill, machine, rows)
    inner, width = unfolding.inner_windows, unfolding.result.width
    if not unfolding.reading_in_place_pays:
        unfolding.through_padded_rows(range(width))
        return
    unfolding.in_place(inner)
    for edge in range(inner.start), range(inner.stop, width):
        if edge:
            unfolding.through_padded_rows(edge)


@dataclass(frozen=True)
class _Unfolding:
    """Each row of a window is one run of the input's row. Each method writes the windows at some values of x."""

    source: Tensor
    output: hl.Func
    shape: Shape
    window: Window
    fill: hl.Expr
    machine: Machine
    rows: int

    @property
    def result(self) -> Shape:
        """The output's shape."""
        return im2col_shape(self.shape, self.window)

    @property
    def inner_windows(self) -> range:
        """The windows that need no padding along x."""
        across = self.window.x
        last = (across.before + self.shape.width - across.filter) // across.stride
        return range(ceil_div(across.before, across.stride), last + 1)

    @property
    def reading_in_place_pays(self) -> bool:
        """Whether it takes fewer packets to read the inner windows from the input than from padded copies."""
        inner, result, machine = self.inner_windows, self.result, self.machine
        across, down = self.window.x, self.window.y
        if not machine.hvx or not inner or self._runs_in_place(inner).joined().length < HVX_BYTES:
            return False
        if inner.stop < result.width and across.source(inner.stop, 0) >= self.shape.width:
            return False
        whole_row = Runs(1, 1, self.shape.row, 0)
        copy = min(down.stride, down.filter) * copying_cost(whole_row, HVX_BYTES)
        padded = best_plan(self._runs(result.width, across.stride), machine).cost + copy
        edges = (inner.start > 0) + (inner.stop < result.width)
        at_edges = edges * EDGE_COST + 2 * padded * (result.width - len(inner)) / result.width
        return copying_cost(self._runs_in_place(inner), HVX_BYTES) + at_edges < padded

    def in_place(self, windows: range) -> None:
        """Write these windows straight from the input."""
        shape, down = self.shape, self.window.y
        start = self.window.x.source(windows.start, 0) * shape.channels

        def load(along: hl.Expr, run: hl.Expr) -> hl.Expr:
            row = down.source(y, run)
            value = self.source[*shape.locate(start + along), hl.clamp(row, 0, shape.height - 1), batch]
            # A select would be a branch.
            present = hl.select((row >= 0) & (row < shape.height), hl.u8(255), hl.u8(0))
            return value & present | self.fill & ~present

        runs = self._runs_in_place(windows)
        stage = write_rows(self.output, self.result, runs, load, self.machine, start=windows.start, exact=True)
        overlap = max(down.filter - down.stride, 0) * shape.row
        rows, _ = self._split(stage, self.result, windows, down.stride * shape.row, overlap)
        prefetch_strip(stage, [stage], self.source, down.reach(rows), shape.row, self.machine)

    def through_padded_rows(self, windows: range) -> None:
        """Write these windows from padded copies of the input's rows."""
        shape, machine, across, down = self.shape, self.machine, self.window.x, self.window.y
        first = across.source(windows.start, 0)
        skipped, before = max(first, 0), max(-first, 0)
        # Rows that a long stride skips are never copied, nor are the pixels between windows that are one wide.
        kept = min(down.stride, down.filter)
        rest, across = replace(shape, width=shape.width - skipped), replace(across, before=before)
        sections = Sections.of(
            rest, across, len(windows), shape.channels * down.filter, self.result.height * shape.batch
        )
        if across.filter == 1:
            padded, pixels_apart = PaddedRows("padded", sections.crop, across, sections.windows, machine), 1
        else:
            padded = PaddedRows("padded", sections.crop, Axis(before=before), across.reach(sections.windows), machine)
            pixels_apart = across.stride
        row = y / kept * down.stride + y % kept - down.before

        def copy(along: hl.Expr) -> hl.Expr:
            start, image = sections.origin(batch)
            at = shape.locate(skipped * shape.channels + start + along, overshoot=machine.hvx)
            return self.source[*at, hl.clamp(row, 0, shape.height - 1), image]

        def load(along: hl.Expr, run: hl.Expr, image: hl.Expr) -> hl.Expr:
            return padded.func[padded.tap(0) + along, y * kept + run, image]

        padded.define(copy, self.fill, present=(row >= 0) & (row < shape.height))
        runs = self._runs(sections.kept, pixels_apart)
        stage, loop = write_sections(self.output, self.result, sections, runs, load, machine, windows.start)
        overlap = (down.filter - kept) * padded.pitch
        rows, images = self._split(stage, sections.heights(self.result), windows, kept * padded.pitch, overlap, loop)
        keep_for_strip(padded.func, self.output, images * (rows * kept * padded.pitch + overlap), machine)
        if shape.row > PREFETCH_BYTES >= sections.crop.row and padded.copies:
            prefetch(padded.copies[0], self.source, y, 1, machine)
        else:
            prefetch_strip(stage, padded.copies, self.source, down.reach(rows), shape.row, machine)

    def _runs(self, windows: int, pixels_apart: int) -> Runs:
        channels = self.shape.channels
        return Runs(windows, self.window.y.filter, self.window.x.filter * channels, pixels_apart * channels)

    def _runs_in_place(self, windows: range) -> Runs:
        return replace(self._runs(len(windows), self.window.x.stride), aligned=self.shape.row % HVX_BYTES == 0)

    def _split(
        self, stage: hl.Stage, tiled: Shape, windows: range, per_row: int, overlap: int, sections: hl.RVar | None = None
    ) -> tuple[int, int]:
        """Returns the rows and the images of a task."""
        work = (self.shape.size + self.result.size) * len(windows) // self.result.width
        rows = self.rows or strip_height(tiled, work, per_row, overlap, COSTLY_SHARE)
        image = max(tiled.height * per_row + overlap, self.shape.row * self.shape.height)
        images = images_in_strip(tiled, rows, work, image) if sections is None else 1
        split_into_strips(stage, rows, work, self.machine, images, sections)
        return rows, images


@hl.generator(name="im2col")
@with_params(Shape, Patch, Strip)
class Im2col:
    """The generator of `im2col`. `byte_zero` is the value of the padding."""

    input = hl.InputBuffer(hl.UInt(8), 4)
    byte_zero = hl.InputScalar(hl.UInt(8))
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def generate(g: hl.Generator) -> None:
        shape, window = read_params(g, Shape), read_params(g, Patch).window
        im2col(g.input, g.output, shape, window, hl.Expr(g.byte_zero), Machine.of(g.target()), g.strip)
        require_dense(g.input, shape.extents)
        require_dense(g.output.output_buffer(), im2col_shape(shape, window).extents)
