"""From a tile's accumulators to its scaled results, in the order of the output."""

import halide as hl

from hexrig_kernels.convolution.accumulator import COUNTER, reloading, tile
from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.packing import SHIFT
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.views import block, image, lane, row
from hexrig_kernels.hvx.funcs import choose
from hexrig_kernels.machine import ceil_div

member, vector = hl.vars("member vector")
TILE = tile, row, image, block


class Scaled:
    """A tile's sums, scaled to int16. Index it by a position in the tile's runs of output, and then by `TILE`.

    Compute `funcs` for each tile.
    """

    def __init__(self, name: str, accumulator: hl.Func, constants: Constants, stores: Stores) -> None:
        tiling, order = stores.tiling, stores.order
        lanes, together = tiling.dot.lanes, order.shape[1]
        self._stores, self._lanes = stores, together * tiling.dot.lanes
        self.funcs: list[hl.Func] = []
        own_block = block + reloading(constants, tiling)

        index = choose(vector * together + member, order.ravel().tolist())
        channel = index % tiling.vectors * lanes + lane
        shifted = hl.Func(f"{name}_shifted")
        total = accumulator[hl.unsafe_promise_clamped(channel, 0, tiling.block - 1), index // tiling.vectors, *TILE, 0]
        shifted[lane, member, vector, *TILE] = constants.method.shifted(
            total, constants.offsets[channel, SHIFT, own_block]
        )
        shifted.bound(lane, 0, lanes).bound(member, 0, together).vectorize(lane).unroll(member)

        scaled = hl.Func(f"{name}_scaled")
        joined = shifted[hl.unsafe_promise_clamped(lane, 0, lanes - 1), 0, vector, *TILE]
        mix = choose(vector, stores.mixes[1].tolist())
        scaled[lane, vector, *TILE] = constants.method.scaled(joined, constants.multipliers[lane, mix, own_block])
        self._keep(scaled.align_storage(lane, 2 * lanes), len(order))
        shifted.compute_at(scaled, vector).store_in(hl.MemoryType.Register)
        if stores.closes_up:
            self._close_up(name, constants.nothing(COUNTER))

    def __getitem__(self, index: tuple[hl.Expr, ...]) -> hl.Expr:
        position, *where = index
        return self.funcs[-1][hl.unsafe_promise_clamped(position, 0, self._lanes - 1), 0, *where]

    def _keep(self, func: hl.Func, vectors: int) -> None:
        func.bound(lane, 0, self._lanes).bound(vector, 0, vectors).vectorize(lane).unroll(vector)
        self.funcs.append(func)

    def _close_up(self, name: str, nothing: hl.Expr) -> None:
        """Drop the lanes that hold no channel. A vector is put together from the columns that it spans."""
        tiling, lanes, length = self._stores.tiling, self._lanes, self._stores.length
        # With `nothing`, each mask is made where it is needed. LLVM would make them all first, and spill them.
        vectors = []
        for start in range(0, length, lanes):
            columns = range(start // tiling.stored, ceil_div(min(start + lanes, length), tiling.stored))
            first, *others = (self[start + column * (tiling.block - tiling.stored) + lane, *TILE] for column in columns)
            for column, other in zip(columns[1:], others, strict=True):
                first = hl.select(hl.i16(lane) < hl.i16(column * tiling.stored - start + nothing), first, other)
            vectors.append(first)
        # The last of those loads reaches into the next vector.
        self.funcs[-1].bound_storage(vector, len(self._stores.order) + 1)
        closed = hl.Func(f"{name}_closed_up")
        closed[lane, vector, *TILE] = choose(vector, vectors)
        self._keep(closed, len(vectors))
