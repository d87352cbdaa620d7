"""A tensor as flat rows of channels x width values, in which a vector is full whatever the number of channels."""

from collections.abc import Callable
from dataclasses import replace

import halide as hl

from hexrig_kernels.hvx.funcs import choose, last_update
from hexrig_kernels.hvx.gather import gather
from hexrig_kernels.hvx.gather_plan import Runs
from hexrig_kernels.hvx.sections import Sections
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div, round_up
from hexrig_kernels.shape import Shape, batch, channel, position, x, y
from hexrig_kernels.window import Axis

RowLoad = Callable[[hl.Expr, hl.Expr], hl.Expr]  # (position in a source row, which run) -> value
CropLoad = Callable[[hl.Expr, hl.Expr, hl.Expr], hl.Expr]  # (position in a crop's row, which run, which crop) -> value


def keep_in_order(func: hl.Func, machine: Machine) -> None:
    """Call before filling a scratch of widened values that is read at any offset.

    Halide 21 would keep its lanes in even-odd order on HVX, and then misread them. A scalar store prevents that.
    """
    if machine.hvx and func.type().bits() > 8:
        func[0, *func.args()[1:]] = hl.cast(func.type(), 0)
        last_update(func).unscheduled()


def write_rows(
    output: hl.Func, shape: Shape, runs: Runs, load: RowLoad, machine: Machine, *, start: int = 0, exact: bool = False
) -> hl.Stage:
    """Define each row of `output` from pixel `start` on, as `gather` does. `load` may use `y` and `batch`."""

    def store(along_row: hl.Expr, value: hl.Expr, _: hl.RDom) -> hl.Stage:
        return _store_in_row(output, shape, start * shape.channels + along_row, value)

    return gather(runs, lambda along_row, run, _: load(along_row, run), store, machine, exact=exact)


def write_sections(
    output: hl.Func, shape: Shape, sections: Sections, runs: Runs, load: CropLoad, machine: Machine, start: int = 0
) -> tuple[hl.Stage, hl.RVar | None]:
    """Define the rows of `output` section by section, where `runs` has the windows that one section keeps.

    Returns the update, and its loop over the sections if there are several.
    """
    loops = []

    def load_crop(along_row: hl.Expr, run: hl.Expr, r: hl.RDom) -> hl.Expr:
        section = hl.Expr(r[r.dimensions() - 1])
        return load(sections.skipped(section) * runs.pitch + along_row, run, sections.image(section))

    def store(along_row: hl.Expr, value: hl.Expr, r: hl.RDom) -> hl.Stage:
        loops.append(r[r.dimensions() - 1])
        first = start + sections.first_kept(hl.Expr(loops[0]))
        return _store_in_row(output, shape, first * shape.channels + along_row, value)

    stage = gather(replace(runs, sections=sections.count), load_crop, store, machine)
    return stage, loops[0] if sections.count > 1 else None


def _store_in_row(output: hl.Func, shape: Shape, along_row: hl.Expr, value: hl.Expr) -> hl.Stage:
    if not output.defined():
        output[channel, x, y, batch] = hl.undef((value + 0).type())  # a bare load has no `type`
    output[*shape.locate(along_row), y, batch] = value
    return last_update(output)


class PaddedRows:
    """A scratch copy of some rows, padded along x and indexed (position, y, batch).

    With a stride, the pixels are dealt into one plane for each phase. One tap of neighbouring windows then reads
    neighbouring pixels, so that `tap` is a dense vector load.
    """

    def __init__(self, name: str, shape: Shape, axis: Axis, outputs: int, machine: Machine) -> None:
        self.func = hl.Func(name)
        self.copies: list[hl.Stage] = []
        self._shape, self._axis, self._machine = shape, axis, machine
        self._pixels = outputs + (axis.span - 1) // axis.stride
        # Each plane's first real pixel is aligned. The vector at each end takes the loads that overshoot.
        vector = machine.vector_bytes
        self._origins: dict[int, int] = {}
        end = vector
        for phase in sorted({tap * axis.dilation % axis.stride for tap in range(axis.filter)}):
            margin = self._inside(phase).start * shape.channels
            self._origins[phase] = round_up(end + margin, vector) - margin
            end = round_up(self._origins[phase] + self._pixels * shape.channels, vector)
        self.pitch = end + vector

    def tap(self, index: int | hl.Expr) -> hl.Expr:
        """Where in a row the first window finds this tap."""
        places = (divmod(tap * self._axis.dilation, self._axis.stride) for tap in range(self._axis.filter))
        return choose(index, [self._origins[phase] + pixel * self._shape.channels for pixel, phase in places])

    def define(
        self, load: Callable[[hl.Expr], hl.Expr], fill: hl.Expr, present: hl.Expr | None = None, loads: int = 1
    ) -> None:
        """Copy each row from `load(position)`, which reads `loads` rows. Rows not `present` hold only `fill`.

        On HVX, `load` may be asked for up to a vector past the end of the row.
        """
        self.func[position, y, batch] = hl.undef(fill.type())
        self.func.bound(position, 0, self.pitch)
        keep_in_order(self.func, self._machine)
        if present is not None:
            self._fill(0, self.pitch, fill, ~present)
        # From left to right, each update mends what the one before wrote too far.
        vector, channels = self._machine.vector_bytes, self._shape.channels
        for phase, origin in self._origins.items():
            inside = self._inside(phase)
            self._fill(origin // vector * vector, origin + inside.start * channels, fill, present)
            if inside:
                self.copies.append(self._copy(phase, load, present, loads))
            self._fill(origin + inside.stop * channels, origin + self._pixels * channels, fill, present)

    def _inside(self, phase: int) -> range:
        """The pixels of a plane that are not padding."""
        axis = self._axis
        start = min(max(ceil_div(axis.before - phase, axis.stride), 0), self._pixels)
        return range(
            start, max(min(ceil_div(axis.before + self._shape.width - phase, axis.stride), self._pixels), start)
        )

    def _fill(self, start: int, end: int, fill: hl.Expr, condition: hl.Expr | None) -> None:
        lanes = self._machine.vector_bytes
        if not (vectors := ceil_div(end - start, lanes)):
            return
        r = hl.RDom([(0, lanes), (0, vectors)], "fill")
        if condition is not None:
            r.where(condition)
        self.func[start + r.y * lanes + r.x, y, batch] = fill
        stage = last_update(self.func).allow_race_conditions().vectorize(r.x)
        if vectors <= 16:
            stage.unroll(r.y)

    def _copy(self, phase: int, load: Callable[[hl.Expr], hl.Expr], condition: hl.Expr | None, loads: int) -> hl.Stage:
        channels, axis, inside = self._shape.channels, self._axis, self._inside(phase)
        source = (inside.start * axis.stride + phase - axis.before) * channels
        destination = self._origins[phase] + inside.start * channels

        def store(along_row: hl.Expr, value: hl.Expr, r: hl.RDom) -> hl.Stage:
            if condition is not None:
                r.where(condition)
            self.func[destination + along_row, y, batch] = value
            return last_update(self.func)

        runs = Runs(len(inside), 1, channels, axis.stride * channels, loads, self._shape.row % HVX_BYTES == 0)
        return gather(
            runs, lambda along_row, *_: load(source + along_row), store, self._machine, overshoot=self._machine.hvx
        )
