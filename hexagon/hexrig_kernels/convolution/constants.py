"""A convolution's packed constants, as a pipeline sees them."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.packing import ZERO
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.machine import require_dense, round_up
from hexrig_kernels.requantize import Method


@dataclass(frozen=True)
class Constants:
    """The arrays of `packing.Packed`, and the input's zero point."""

    weights: hl.ImageParam
    offsets: hl.ImageParam
    multipliers: hl.ImageParam
    input_zero: hl.Expr
    method: Method = Method.PRODUCT
    """That of the `Rescale` which was packed."""

    def require_layout(self, tiling: Tiling) -> None:
        """Fix the buffers' shapes to those that `packing.pack` gives for this tiling."""
        mixes, together = Stores(tiling).mixes[0].shape
        multipliers = round_up(together, 2) * tiling.dot.lanes, mixes, tiling.blocks
        self.require_extents(tiling.weights_extents, tiling.offsets_extents, multipliers)

    def require_extents(self, *extents: tuple[int, ...]) -> None:
        """Fix the shapes of the weights, the offsets and the multipliers."""
        for buffer, each in zip((self.weights, self.offsets, self.multipliers), extents, strict=True):
            require_dense(buffer, each)

    @property
    def zero(self) -> hl.Expr:
        """A 0 that is read from memory, so that no compiler knows its value."""
        return self.offsets[0, ZERO, 0]

    def nothing(self, counter: hl.Expr) -> hl.Expr:
        """A 0 that seems to vary with `counter`. LLVM would load constants before the tile loop, and spill them."""
        return hl.unsafe_promise_clamped(self.zero & counter, 0, 0)
