"""Chooses a tiling by a small cost model, and shares it among threads. Costs are in HVX packets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import hexrig
from hexrig_kernels.convolution.problem import WORD, Convolution, DotProduct
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.machine import HVX_THREADS, ceil_div
from hexrig_kernels.window import require_addressable, require_at_least

FOLDS = (1, 2, 4, 8)
MOST_VECTORS = 8
# With more, LLVM has no registers left to pipeline the loop.
MOST_ACCUMULATORS = 24
# Each column of a tile holds a scalar register.
MOST_PIXELS = 14
# A pointwise row is at most this many tiles, so that its window sums fit the stack.
MOST_TILES = 32

# Shares of a 512 KiB L2 cache: the weights that all four threads read, and each thread's strip of input.
WEIGHT_BYTES = 300 * 1024
STRIP_BYTES = 52 * 1024
# Below this cost, waking the other threads takes longer than the work.
PARALLEL_COST = 8_000

GAP_COST = 0.7  # the chance that a small tile's loop has an empty packet
TILE_COST = 9
RUN_COST = 3
ROW_COST = 25
ACCUMULATOR_COST = 1.5  # to start it, and to requantise it
PARTIAL_STORE_COST = 3
UNALIGNED_TABLE_COST = 5


@dataclass(frozen=True)
class Overrides:
    """Tile parameters that are fixed by hand. 0 leaves one to the cost model, and a tile is cut to what fits."""

    fold: int = 0
    tile_vectors: int = 0
    tile_pixels: int = 0
    strip: int = 0

    def __post_init__(self) -> None:
        require_at_least(0, **vars(self))


BY_RULE = Overrides()


@cache
def choose_tiling(conv: Convolution, dot: DotProduct, overrides: Overrides = BY_RULE) -> Tiling:
    best = min(_candidates(conv, dot, overrides), key=_rank, default=None)
    if best is None:
        choices = ", ".join(map(str, folds(conv)))
        raise hexrig.UsageError(f"fold={overrides.fold} does not suit this shape. Choose from: {choices}.")
    require_addressable(filter=best.blocks * best.block * best.depth)
    return best


def folds(conv: Convolution) -> list[int]:
    """Those that suit the shape."""
    pixels = _row_pixels(conv)
    # The last pointwise row moves back by whole pixels, and must still start on a word.
    may_overlap = conv.is_pointwise and conv.input.channels % WORD == 0
    fitting = [fold for fold in FOLDS if pixels % fold == 0 or (may_overlap and fold < pixels)]
    return fitting if conv.groups == 1 else [1]


def _row_pixels(conv: Convolution) -> int:
    return conv.output_pixels if conv.is_pointwise else conv.output.width


def _candidates(conv: Convolution, dot: DotProduct, overrides: Overrides) -> Iterator[Tiling]:
    for fold in folds(conv):
        if overrides.fold not in (0, fold):
            continue
        columns = _row_pixels(conv) // fold
        most_vectors = min(ceil_div(fold * conv.out_channels, dot.lanes), MOST_VECTORS)
        for vectors in _wanted(overrides.tile_vectors, 1, most_vectors):
            most_pixels = max(min(_fitting_pixels(dot, vectors), columns), 1)
            for pixels in _wanted(overrides.tile_pixels, ceil_div(most_pixels, 2), most_pixels):
                for length in _row_lengths(columns, pixels) if conv.is_pointwise else [columns]:
                    yield Tiling(conv, dot, fold, vectors, pixels, length, overrides.strip)


def _wanted(override: int, least: int, most: int) -> Iterable[int]:
    return [min(override, most)] if override else range(least, most + 1)


def _fitting_pixels(dot: DotProduct, vectors: int) -> int:
    """Beside the accumulators lie the weights, and on a CPU also the activations and any wide products."""
    spare = 0 if dot.machine.hvx else 2 if dot.width == WORD else 4
    return min((dot.registers - spare) // vectors - 1, MOST_ACCUMULATORS // vectors, MOST_PIXELS)


def _row_lengths(columns: int, pixels: int) -> set[int]:
    return {min(tiles * pixels, columns) for tiles in range(1, MOST_TILES + 1)}


def _rank(tiling: Tiling) -> tuple[int, bool, float]:
    """What the hardware needs comes before the count of packets."""
    overflow = max(tiling.block * tiling.depth - WEIGHT_BYTES, 0)
    if tiling.conv.is_pointwise and tiling.conv.out_channels * tiling.conv.depth <= WEIGHT_BYTES:
        overflow += max(tiling.source_row - STRIP_BYTES, 0)
    tasks = tiling.rows * tiling.input.batch * tiling.blocks
    starved = tiling.conv.is_pointwise and tasks < HVX_THREADS and cost(tiling) >= PARALLEL_COST
    return overflow, starved, cost(tiling)


def cost(tiling: Tiling) -> float:
    """A packet holds two multiplies and two loads, of which one may be a vector."""
    vectors, pixels, vector = tiling.vectors, tiling.pixels, tiling.dot.machine.vector_bytes
    taps_down = tiling.window.y.filter
    # Loads that fill every slot leave none for the addresses, and L2 delivers a vector every other packet.
    step = max(vectors * pixels / 2, (vectors + pixels + 2) / 2, 2 * vectors)
    has_gaps = vectors * pixels < 18 or tiling.unrolling == 1
    multiply = tiling.depth // WORD * (step + GAP_COST * has_gaps / tiling.unrolling)
    tile = multiply + TILE_COST + RUN_COST * taps_down * tiling.runs + ACCUMULATOR_COST * vectors * pixels
    # Part of a vector is stored in masked pieces, one for each power of two, whose masks crowd the registers.
    tile += tiling.pieces * (tiling.piece % vector).bit_count() ** 2 * PARTIAL_STORE_COST
    if (pixels * tiling.stored if tiling.is_dense else tiling.channels) % vector:
        tile += tiling.pieces * ceil_div(tiling.piece, vector)
    if tiling.closes_up:
        tile += vectors * pixels + tiling.pieces * UNALIGNED_TABLE_COST

    sums = min(tiling.sum_costs.values())
    row = ROW_COST + tiling.tiles * tiling.blocks * tile + sums
    if tiling.copies_pixels:
        row += tiling.input.width * (3 + 2 * ceil_div(tiling.pixel_bytes, vector)) * tiling.window.y.stride
    return row * tiling.rows * tiling.input.batch


@dataclass(frozen=True)
class Tasks:
    """A task is a strip of `rows` rows, or one of `segments` parts of such a strip.

    With `by_block` a task computes one block of channels, and neighbouring tasks share its weights in the cache. The
    input is then prepared once, before all tasks. Otherwise a task prepares its own strip and computes every block.
    """

    parallel: bool
    by_block: bool
    rows: int
    segments: int

    @classmethod
    def of(cls, tiling: Tiling) -> "Tasks":
        parallel = cost(tiling) >= PARALLEL_COST
        images, down = tiling.input.batch, tiling.window.y
        few_rows = parallel and tiling.rows * images < HVX_THREADS
        by_block = few_rows or tiling.blocks * tiling.block * tiling.depth > WEIGHT_BYTES
        fitting = max((STRIP_BYTES // max(tiling.reach, tiling.source_row) - down.span) // down.stride + 1, 1)
        least = ceil_div(HVX_THREADS, images) if parallel else 1
        strips = ceil_div(ceil_div(tiling.rows, fitting), least) * least
        rows = ceil_div(tiling.rows, strips)
        if ceil_div(tiling.rows, rows) < least:
            rows = max(tiling.rows // least, 1)
        segments = ceil_div(HVX_THREADS, tiling.rows * images * tiling.blocks) if few_rows else 1
        return cls(parallel, by_block, min(tiling.strip or rows, tiling.rows), min(segments, tiling.tiles))
