"""Dense tensors addressed by one offset, and hints that fetch them into the cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl

from hexrig_kernels.machine import HVX_BYTES
from hexrig_kernels.shape import Tensor

lane, column, row, image, block = hl.vars("lane column row image block")

# The width and the height of an l2fetch are 16-bit fields.
PREFETCH_EXTENT = 2**16 - 1


@dataclass(frozen=True)
class Flat:
    """A tensor with no gaps, of these extents."""

    tensor: Tensor
    extents: Sequence[int]

    def coordinates(self, offset: hl.Expr) -> tuple[hl.Expr, ...]:
        """Only the address that they form is right, which spares the divisions."""
        return hl.unsafe_promise_clamped(offset, 0, self.extents[0] - 1), *[hl.Expr(0)] * (len(self.extents) - 1)

    def true_coordinates(self, offset: hl.Expr) -> tuple[hl.Expr, ...]:
        return tuple(offset / math.prod(self.extents[:index]) % extent for index, extent in enumerate(self.extents))

    def __getitem__(self, offset: hl.Expr) -> hl.Expr:
        return self.tensor[self.coordinates(offset)]

    def fix_layout(self) -> None:
        """Have a Func computed whole, at the root. A buffer needs `require_dense` instead."""
        if isinstance(self.tensor, hl.Func):
            self.tensor.compute_root()
            for dimension, extent in zip(self.tensor.args(), self.extents, strict=True):
                self.tensor.bound(dimension, 0, extent)

    def prefetcher(self, name: str, offset: hl.Expr, size: int, where: Sequence[hl.Var], zero: hl.Expr) -> hl.Func:
        """A Func that is always 0, and fetches about `size` bytes from `offset` wherever it is computed.

        Halide prefetches the box that a loop reads, and cannot see that through flat offsets. So this Func reads two
        corners, under a condition that proves false only after the prefetch is in place. `zero` is 0 at run time.
        """
        hint = hl.Func(name)
        first, last = self._corners(offset, size)
        never = hl.unsafe_promise_clamped(zero, 0, 0) != zero
        hint[*where] = hl.select(never, hl.i32(self.tensor[*first] + self.tensor[*last]), 0)
        # Passed by position, an input buffer would be taken for its wrapper Func, which is never stored.
        named = {"image" if isinstance(self.tensor, hl.ImageParam) else "func": self.tensor}
        loop = {"at": where[0], "from": where[0]}
        return hint.prefetch(**named, **loop, offset=0, strategy=hl.PrefetchBoundStrategy.NonFaulting)

    def _corners(self, offset: hl.Expr, size: int) -> tuple[list[hl.Expr | int], list[hl.Expr | int]]:
        # Leaving out the last byte of each line keeps the box two-dimensional, and so lets it be larger.
        in_lines = HVX_BYTES <= self.extents[0] <= PREFETCH_EXTENT < size
        size = min(size, PREFETCH_EXTENT * (self.extents[0] if in_lines else 1))
        outer = max(index for index in range(len(self.extents)) if math.prod(self.extents[:index]) <= size)
        slices = min(size // math.prod(self.extents[:outer]), self.extents[outer])
        start, *beyond = self.true_coordinates(offset)[outer:]
        start = hl.min(start, self.extents[outer] - slices)
        ends = [extent - 1 - (in_lines and index == 0) for index, extent in enumerate(self.extents[:outer])]
        return [*[0] * outer, start, *beyond], [*ends, start + slices - 1, *beyond]
