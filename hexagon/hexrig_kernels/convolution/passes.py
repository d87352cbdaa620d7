"""A filter too deep for the cache is taken in passes. Each goes over all tiles of a task, with its own weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import halide as hl

from hexrig_kernels.convolution.reduction import Reduction
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.machine import WEIGHT_BYTES, ceil_div


@dataclass(frozen=True)
class Passes:
    """Cuts a tile's nest of loops. A pass has the inner ones whole, a chunk of the next, and one turn of the others."""

    tiling: Tiling

    @cached_property
    def loops(self) -> tuple[int, ...]:
        """The turns of the nest's loops before it is cut, from the innermost."""
        reduction = Reduction(self.tiling)
        return reduction.turns(reduction.dot_loops[0])

    @cached_property
    def _turn_bytes(self) -> list[int]:
        """The weights in one turn of each loop."""
        return [self.tiling.block_bytes // math.prod(self.loops[index:]) for index in range(len(self.loops))]

    @cached_property
    def _cut(self) -> int:
        return max(index for index, size in enumerate(self._turn_bytes) if size <= WEIGHT_BYTES)

    @property
    def _chunks(self) -> int:
        return ceil_div(self.loops[self._cut], WEIGHT_BYTES // self._turn_bytes[self._cut])

    @property
    def _chunk(self) -> int:
        return ceil_div(self.loops[self._cut], self._chunks)

    @property
    def count(self) -> int:
        """How many passes there are: one, unless the filter is too deep for the cache."""
        return self._chunks * math.prod(self.loops[self._cut + 1 :]) if self.tiling.is_deep else 1

    @property
    def size(self) -> int:
        """The bytes of a pass's weights, which are adjacent."""
        return self._chunk * self._turn_bytes[self._cut] if self.tiling.is_deep else self.tiling.block_bytes

    @property
    def extents(self) -> tuple[int, ...]:
        """The turns of the loops within one pass."""
        return *self.loops[: self._cut], self._chunk, *[1] * len(self.loops[self._cut + 1 :])

    def indices(self, which: hl.Expr, within: Sequence[hl.Expr], domain: hl.RDom) -> list[hl.Expr]:
        """Turn the indices within a pass into those of the whole nest. `domain` ends where the last chunk does."""
        indices = [first + index for first, index in zip(self._firsts(which), within, strict=True)]
        domain.where(indices[self._cut] < self.loops[self._cut])
        indices[self._cut] = hl.unsafe_promise_clamped(indices[self._cut], 0, self.loops[self._cut] - 1)
        return indices

    def start(self, which: hl.Expr) -> hl.Expr:
        """Where the weights of pass `which` start among the block's, in bytes."""
        return sum(first * size for first, size in zip(self._firsts(which), self._turn_bytes, strict=True))

    def _firsts(self, which: hl.Expr) -> list[hl.Expr]:
        outer = self.loops[self._cut + 1 :]
        turns = [which // (self._chunks * math.prod(outer[:index])) % extent for index, extent in enumerate(outer)]
        return [*[hl.Expr(0)] * self._cut, which % self._chunks * self._chunk, *turns]
