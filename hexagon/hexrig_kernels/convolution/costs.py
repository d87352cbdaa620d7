"""A small model of what a tiling costs, in HVX packets."""

from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.reduction import Reduction
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.machine import HVX_THREADS, L1_LINE_BYTES, L1_SHARE_BYTES, WORD, ceil_div

GAP_COST = 0.7  # the chance that a small tile's loop has an empty packet
TILE_COST = 9
RUN_COST = 3
ROW_COST = 25
ACCUMULATOR_COST = 1.5  # to start it, and to requantise it
OVERLAP_COST = 25  # to start a loop over unrolled tiles, and to end it
MOST_PAIRED_INSTRUCTIONS = 800  # in a longer block, LLVM no longer loads two words at once
PARTIAL_STORE_COST = 3
MOVED_STORE_COST = 4  # the last of a run, whose values are packed again
UNALIGNED_RESIDUAL_COST = 6  # its stores then stay a loop
CLOSING_COST = 2
L1_MISS_COST = 5
# Passes send the sums through memory and repay their weights less often, which no count of packets shows.
DEEP_FACTOR = 1.05


def cost(tiling: Tiling) -> float:
    """Estimate the packets of the whole layer."""
    stores = Stores(tiling)
    unaligned = 0 if stores.is_aligned else UNALIGNED_RESIDUAL_COST if tiling.crowded else 1
    tile = _tile_cost(tiling) + stores.runs * stores.per_run * unaligned
    row = ROW_COST + tiling.blocks * (tiling.tiles * tile + OVERLAP_COST * tiling.unrolled)
    return row * tiling.rows * tiling.images + preparation_cost(tiling)


def preparation_cost(tiling: Tiling) -> float:
    """The part of `cost` that copies the rows and sums their windows."""
    row = min(Reduction(tiling).sum_costs.values())
    if tiling.copies_pixels:
        copied = tiling.input.width / tiling.sections * tiling.window.y.stride
        row += copied * (3 + 2 * ceil_div(tiling.pixel_bytes, tiling.dot.machine.vector_bytes))
    return row * tiling.rows * tiling.images


def missed_cost(tiling: Tiling, *, by_block: bool) -> float:
    """The packets that could have run while activations came into L1. Once a run has begun, L1 reads ahead."""
    if not tiling.dot.machine.hvx:
        return 0
    runs = tiling.window.y.filter * tiling.slabs * tiling.runs
    lines = min(tiling.run, tiling.column_pitch, 2 * L1_LINE_BYTES) / L1_LINE_BYTES
    # The blocks share what stays in L1: a tile's columns, or a row's if the loop over the tiles is the inner one.
    shared = tiling.columns if tiling.unrolled else tiling.pixels
    is_kept = not by_block and tiling.conv.groups == 1 and shared * tiling.depth <= L1_SHARE_BYTES
    # Tasks that are each a block all read one input, which stays if it takes half of L1.
    is_kept |= by_block and tiling.conv.source.size <= HVX_THREADS * L1_SHARE_BYTES // 2
    columns = tiling.tiles * tiling.pixels * tiling.rows * tiling.images
    return L1_MISS_COST * runs * lines * columns * (1 if is_kept else tiling.blocks)


def least_cost(whole: Tiling) -> float:
    """A lower bound on `cost` for this tile, however the rows are cut."""
    return _tile_cost(whole) * whole.blocks * whole.conv.output.pixels / (whole.fold * whole.pixels)


def _tile_cost(tiling: Tiling) -> float:
    """A packet holds two multiplies and two loads, of which one may be a vector."""
    pixels, vector = tiling.pixels, tiling.dot.machine.vector_bytes
    runs, stores = tiling.window.y.filter * tiling.slabs * tiling.runs, Stores(tiling)
    if tiling.unrolled:
        tile = _unrolled_cost(tiling, runs)
    else:
        tile = (TILE_COST + ACCUMULATOR_COST * tiling.vectors * pixels) * Passes(tiling).count
        for dots, unrolling, vectors in Reduction(tiling).dot_loops:
            # With one vector, every product waits for a load of its own. L2 delivers a vector every other packet.
            dot = max(vectors * pixels / 2, (pixels + 1.5) / 2, 2 * vectors)
            dot += GAP_COST * (vectors * pixels < 18 or unrolling == 1) / unrolling
            tile += runs * (RUN_COST + len(dots) * tiling.dot.width / WORD * dot)
    # Part of a vector is stored in masked parts, one for each power of two, whose masks crowd the registers.
    count = stores.runs * stores.per_run
    tile += count * (stores.size % vector).bit_count() ** 2 * PARTIAL_STORE_COST
    tile += MOVED_STORE_COST * stores.runs * (stores.length % stores.size > 0) * tiling.dot.machine.hvx
    tile += CLOSING_COST * (pixels + count) * stores.closes_up
    return tile * DEEP_FACTOR if tiling.is_deep else tile


def _unrolled_cost(tiling: Tiling, runs: int) -> float:
    """The multipliers or the packets' slots run out, whichever is first. The factors are fitted to LLVM 21's code."""
    reduction, pixels, accumulators = Reduction(tiling), tiling.pixels, tiling.vectors * tiling.pixels
    weights, words = reduction.weights, runs * tiling.run // WORD * pixels
    if reduction.holds_constants:
        return (weights * pixels + pixels * len(set(reduction.spans)) + accumulators) / 2 + 2 * runs - 3
    instructions = weights * (pixels + 1.5) + words + 3.5 * accumulators + 2 * pixels * len(set(reduction.spans))
    if tiling.column_pitch % (2 * WORD) == 0 and instructions < MOST_PAIRED_INSTRUCTIONS:
        instructions -= words / 2
    return max(8 + weights * (max(pixels / 2, 2) + 0.15) + 0.8 * accumulators, instructions / 3.3)
