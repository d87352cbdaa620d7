"""The rows that a convolution reads: the input's own, or padded copies of them."""

import halide as hl

from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, image, row
from hexrig_kernels.machine import ceil_div, round_up
from hexrig_kernels.rows import last_update
from hexrig_kernels.shape import position


class Rows:
    """Indexed by the byte in a padded row, the padded row and the image."""

    def __init__(self, name: str, source: Flat, tiling: Tiling, fill: hl.Expr) -> None:
        self._source, self._tiling = source, tiling
        self._vector = tiling.dot.machine.vector_bytes
        self.copy: hl.Func | None = None
        self.pixel_copy: hl.Stage | None = None
        # Whole vectors are stored from any byte of the row, and so may overshoot its end.
        self.pitch = round_up(tiling.reach, self._vector) + self._vector
        if tiling.is_staged:
            self.copy = hl.Func(name)
            self._define_copy(self.copy, fill)

    def __getitem__(self, index: tuple[hl.Expr, hl.Expr, hl.Expr]) -> hl.Expr:
        along, down, batch = index
        if self.copy is None:
            return self._source[self._tiling.input_offset(down, batch) + along]
        return self.copy[hl.unsafe_promise_clamped(along, 0, self.pitch - 1), down, batch]

    def _define_copy(self, copy: hl.Func, fill: hl.Expr) -> None:
        tiling, shape, window = self._tiling, self._tiling.input, self._tiling.window
        left = min(window.x.before * tiling.pixel_bytes, tiling.reach)
        pixels = min(shape.width, ceil_div(tiling.reach - left, tiling.pixel_bytes))
        down = row - window.y.before
        inside = (down >= 0) & (down < shape.height)

        copy[position, row, image] = hl.undef(hl.UInt(8))
        copy.bound(position, 0, self.pitch)
        # Padded channels may hold any value, since their weights are zero, but LLVM needs them to hold one.
        has_gaps = tiling.pixel_bytes != shape.channels and not tiling.dot.machine.hvx
        self._fill(copy, 0, tiling.reach if has_gaps else left, fill, None)
        if pixels:
            self._copy_pixels(copy, left, pixels, hl.clamp(down, 0, shape.height - 1), inside)
        self._fill(copy, left + pixels * tiling.pixel_bytes, tiling.reach, fill, None)
        if window.y.before or window.y.reach(tiling.rows) > shape.height:
            self._fill(copy, 0, tiling.reach, fill, ~inside)

    def _fill(self, copy: hl.Func, start: int, end: int, fill: hl.Expr, condition: hl.Expr | None) -> None:
        if start >= end:
            return
        r = hl.RDom([(0, self._vector), (0, ceil_div(end - start, self._vector))], "fill")
        if condition is not None:
            r.where(condition)
        copy[start + r.y * self._vector + r.x, row, image] = fill
        last_update(copy).allow_race_conditions().vectorize(r.x).never_partition_all()

    def _copy_pixels(self, copy: hl.Func, left: int, pixels: int, down: hl.Expr, inside: hl.Expr) -> None:
        tiling, channels = self._tiling, self._tiling.input.channels
        pieces, length = (pixels, channels) if tiling.copies_pixels else (1, pixels * channels)
        if tiling.dot.machine.hvx:
            # What a vector takes from beyond its piece is overwritten next. HVX may read one vector past a buffer.
            lanes, last = self._vector, length
        else:
            lanes = tiling.dot.machine.lanes_within(length)
            last = length - lanes
        r = hl.RDom([(0, lanes), (0, ceil_div(length, lanes)), (0, pieces)], "copy")
        r.where(inside)
        within = hl.min(r.y * lanes, last) + r.x
        destination = hl.unsafe_promise_clamped(left + r.z * tiling.pixel_bytes + within, 0, self.pitch - 1)
        copy[destination, row, image] = self._source[tiling.input_offset(down, image, r.z) + within]
        self.pixel_copy = last_update(copy).allow_race_conditions().vectorize(r.x).never_partition_all()
