"""Dense tensors addressed by one offset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl

from hexrig_kernels.shape import Tensor

lane, column, slab, row, image, block = hl.vars("lane column slab row image block")


@dataclass(frozen=True)
class Flat:
    """A tensor with no gaps, of these extents. Offsets count from `start`."""

    tensor: Tensor
    extents: Sequence[int]
    start: int = 0

    def coordinates(self, offset: hl.Expr) -> tuple[hl.Expr, ...]:
        """Coordinates with the address of this offset. They are out of range, but they spare the divisions."""
        first = hl.unsafe_promise_clamped(self.start + offset, 0, self.extents[0] - 1)
        return first, *[hl.Expr(0)] * (len(self.extents) - 1)

    def true_coordinates(self, offset: hl.Expr) -> tuple[hl.Expr, ...]:
        """The real coordinates of the value at this offset."""
        at = self.start + offset
        return tuple(at / math.prod(self.extents[:index]) % extent for index, extent in enumerate(self.extents))

    def __getitem__(self, offset: hl.Expr) -> hl.Expr:
        return self.tensor[self.coordinates(offset)]

    def fix_layout(self) -> None:
        """Have a Func computed whole, at the root. A buffer needs `require_dense` instead."""
        if isinstance(self.tensor, hl.Func):
            self.tensor.compute_root()
            for dimension, extent in zip(self.tensor.args(), self.extents, strict=True):
                self.tensor.bound(dimension, 0, extent)
