"""Cuts rows that are too wide for the cache into sections, which an operator takes for more, narrower images."""

import math
from dataclasses import dataclass, replace

import halide as hl

from hexrig_kernels.hvx.tasks import (
    task_count,
)
from hexrig_kernels.machine import HVX_BYTES, SCRATCH_BYTES, ceil_div, round_up
from hexrig_kernels.shape import Shape, batch
from hexrig_kernels.window import Axis


@dataclass(frozen=True)
class Sections:
    """Each of `count` crops has `windows` places of the window, padded as if its edges were the image's.

    That makes the first `margin` wrong, and some at the end, except at a true edge. So crops overlap, and only `kept`
    windows of each are written, `spacing` apart.
    """

    whole: Shape
    stride: int
    outputs: int
    windows: int
    kept: int
    spacing: int
    margin: int = 0

    @classmethod
    def of(cls, shape: Shape, axis: Axis, outputs: int, pixel_bytes: int, rows: int) -> "Sections":
        """Cut `rows` rows of `outputs` windows. One of them needs `pixel_bytes` of the cache for each input pixel."""
        needed = axis.reach(outputs) * pixel_bytes
        # Half as wide as would fit, so that a strip has more than one row.
        spacing = ceil_div(outputs, task_count(ceil_div(2 * needed, SCRATCH_BYTES), rows))
        # Where that adds little, every offset is whole vectors.
        unit = HVX_BYTES // math.gcd(HVX_BYTES, shape.channels)
        unit = unit if 8 * unit <= spacing else 1
        at_end = max(ceil_div(axis.reach(outputs) - axis.before - shape.width, axis.stride), 0)
        spacing, margin, at_end = (
            round_up(each, unit) for each in (spacing, ceil_div(axis.before, axis.stride), at_end)
        )
        kept = spacing + outputs % unit
        if needed <= SCRATCH_BYTES or margin + kept + at_end >= outputs:
            return cls(shape, axis.stride, outputs, outputs, outputs, outputs)
        return cls(shape, axis.stride, outputs, margin + kept + at_end, kept, spacing, margin)

    @property
    def count(self) -> int:
        """How many sections a row has."""
        return ceil_div(self.outputs - self.kept, self.spacing) + 1

    @property
    def crop(self) -> Shape:
        """The shape of the input that one section reads."""
        return replace(self.whole, width=self.whole.width - (self.outputs - self.windows) * self.stride)

    def heights(self, output: Shape) -> Shape:
        """A shape with the output's height and one image for each crop, from which to choose strips."""
        return Shape(1, 1, output.height, output.batch * self.count)

    def first_kept(self, section: hl.Expr) -> hl.Expr:
        """The first window of the row that a section writes. The last section moves back to end with the row."""
        return hl.min(section * self.spacing, self.outputs - self.kept)

    def first_window(self, section: hl.Expr) -> hl.Expr:
        """The first window of the row that a section's crop covers."""
        return hl.clamp(self.first_kept(section) - self.margin, 0, self.outputs - self.windows)

    def skipped(self, section: hl.Expr) -> hl.Expr:
        """How many windows of a crop come before those that it keeps."""
        return hl.clamp(self.first_kept(section) - self.first_window(section), 0, self.windows - self.kept)

    def image(self, section: hl.Expr) -> hl.Expr:
        """The crop's place in the batch of all crops, by which scratch is indexed."""
        return batch * self.count + section

    def origin(self, image: hl.Expr | hl.Var) -> tuple[hl.Expr, hl.Expr]:
        """Where a crop starts in its rows, and the image that it is from."""
        return self.first_window(image % self.count) * self.stride * self.whole.channels, image / self.count
