"""The rows that a convolution reads: the input's own, or padded copies of them."""

import halide as hl

from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, image, row, slab
from hexrig_kernels.hvx.funcs import last_update
from hexrig_kernels.machine import ceil_div, round_up
from hexrig_kernels.shape import position


class Rows:
    """The input with its padding, indexed by the byte in a section's row, the slab, the padded row and the image."""

    def __init__(self, name: str, source: Flat, tiling: Tiling, fill: hl.Expr) -> None:
        self._source, self._tiling, self._fill = source, tiling, fill
        self._vector = tiling.dot.machine.vector_bytes
        self.copy: hl.Func | None = None
        self.pixel_copy: hl.Stage | None = None
        # In pixels of the padded row: what a section reads, where it starts, and where the last section does.
        column = tiling.fold * tiling.window.x.stride
        self._pixels = ceil_div(tiling.reach, tiling.pixel_bytes)
        self._start, self._last_start = (
            tiling.section_start(image) * column,
            (tiling.all_columns - tiling.columns) * column,
        )
        # Whole vectors are stored from any byte of the row, and so may overshoot its end.
        self.pitch = round_up(self._pixels * tiling.pixel_bytes, self._vector) + self._vector
        if tiling.is_copied:
            self.copy = hl.Func(name)
            self._define_copy(self.copy)

    def __getitem__(self, index: tuple[hl.Expr, hl.Expr, hl.Expr, hl.Expr]) -> hl.Expr:
        along, which, down, batch = index
        if self.copy is None:
            start = (
                self._tiling.input_offset(down, which, batch)
                + self._tiling.section_start(batch) * self._tiling.column_pitch
            )
            return self._source[start + along]
        return self.copy[hl.unsafe_promise_clamped(along, 0, self.pitch - 1), which, down, batch]

    def _define_copy(self, copy: hl.Func) -> None:
        tiling, shape, window = self._tiling, self._tiling.input, self._tiling.window
        size, before, end = tiling.pixel_bytes, window.x.before, window.x.before + shape.width
        down = row - window.y.before
        inside = (down >= 0) & (down < shape.height)

        copy[position, slab, row, image] = hl.undef(hl.UInt(8))
        copy.bound(position, 0, self.pitch).bound(slab, 0, tiling.all_slabs)
        # Padded channels may hold any value, since their weights are zero, but LLVM needs them to hold one.
        has_gaps = size != shape.channels and not tiling.dot.machine.hvx
        self._pad(copy, 0, tiling.reach if has_gaps else min(before * size, tiling.reach))
        if before < self._pixels:
            self._copy_pixels(copy, hl.clamp(down, 0, shape.height - 1), inside)
        most, start = tiling.reach - (end - self._last_start) * size, end - self._start
        self._pad(copy, start * size, most, start < self._pixels)
        if window.y.before or window.y.reach(tiling.rows) > shape.height:
            self._pad(copy, 0, tiling.reach, ~inside)

    def _pad(self, copy: hl.Func, start: hl.Expr | int, length: int, condition: hl.Expr | None = None) -> None:
        if length <= 0:
            return
        r = hl.RDom([(0, self._vector), (0, ceil_div(length, self._vector))], "fill")
        if condition is not None:
            r.where(condition)
        at = hl.min(start + r.y * self._vector, self.pitch - self._vector) + r.x
        copy[hl.unsafe_promise_clamped(at, 0, self.pitch - 1), slab, row, image] = self._fill
        last_update(copy).allow_race_conditions().vectorize(r.x).never_partition_all()

    def _copy_pixels(self, copy: hl.Func, down: hl.Expr, inside: hl.Expr) -> None:
        tiling, channels, before = self._tiling, self._tiling.input.channels, self._tiling.window.x.before
        left, end = hl.max(before - self._start, 0), before + tiling.input.width
        # The pixels that this section copies, and the fewest and the most that any does.
        count = hl.min(end - self._start, self._pixels) - left
        fewest = min(self._pixels - before, end - max(self._last_start, before))
        most = fewest if tiling.sections == 1 else self._pixels
        copies, length = (most, hl.Expr(channels)) if tiling.copies_pixels else (1, count * channels)
        if tiling.dot.machine.hvx:
            # What a vector takes from beyond its pixels is overwritten next. HVX may read one vector past a buffer.
            lanes, last = self._vector, length
        else:
            lanes = tiling.dot.machine.lanes_within(channels if tiling.copies_pixels else fewest * channels)
            last = length - lanes
        r = hl.RDom([(0, lanes), (0, ceil_div(most // copies * channels, lanes)), (0, copies)], "copy")
        r.where(inside)
        within, pixel = hl.min(r.y * lanes, last) + r.x, left + hl.min(r.z, count - 1)
        destination = hl.unsafe_promise_clamped(pixel * tiling.pixel_bytes + within, 0, self.pitch - 1)
        source = tiling.input_offset(down, slab, image, self._start + pixel - before) + within
        copy[destination, slab, row, image] = self._source[source]
        self.pixel_copy = last_update(copy).allow_race_conditions().vectorize(r.x).never_partition_all()
