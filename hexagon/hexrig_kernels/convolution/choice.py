"""Chooses a tiling by a small cost model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter

import hexrig
from hexrig_kernels.convolution.costs import cost, least_cost
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.reduction import Reduction
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tasks import Tasks, cache_bytes, strip_bytes
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.hvx.tasks import task_count
from hexrig_kernels.machine import HVX_THREADS, STRIP_BYTES, WEIGHT_BYTES, WORD, ceil_div
from hexrig_kernels.requantize import Method
from hexrig_kernels.window import require_addressable, require_at_least

FOLDS = (1, 2, 4, 8)
LANES = ("auto", "channels", "pixels")
MOST_VECTORS = 8
# With more, LLVM has no registers left to pipeline the loop.
MOST_ACCUMULATORS = 25
# Each column of a tile holds a scalar register.
MOST_PIXELS = 14
# Small tiles leave registers for the constants.
FEWEST_PIXELS = 4
# A longer tile without a loop gains little, and is slow to compile.
MOST_UNROLLED_PRODUCTS = 400
MOST_PIPELINED_PRODUCTS = 200
# A pointwise row is at most this many tiles, or twice as many small ones, so that its window sums fit the stack.
MOST_TILES = 32
# A section is at least this many times as wide as the filter and the padding, so that most of it is its own.
SECTION_MARGINS = 2


@dataclass(frozen=True)
class Overrides:
    """Tile parameters that are fixed by hand. 0 leaves one to the cost model, and a tile is cut to what fits."""

    fold: int = 0
    tile_vectors: int = 0
    tile_pixels: int = 0
    strip: int = 0
    lanes: str = "auto"

    def __post_init__(self) -> None:
        require_at_least(0, **{name: value for name, value in vars(self).items() if name != "lanes"})
        if self.lanes not in LANES:
            raise hexrig.UsageError(f"lanes must be one of {', '.join(LANES)}, not '{self.lanes}'.")


BY_RULE = Overrides()
Rank = tuple[int, bool, float]


@cache
def choose_tiling(
    conv: Convolution,
    dot: DotProduct,
    overrides: Overrides = BY_RULE,
    *,
    crowded: bool = False,
    method: Method = Method.PRODUCT,
) -> Tiling:
    """Find the tiling with the fewest packets and waits, among those that fit the cache and busy the threads.

    `crowded` and `method` are as in `Tiling`.
    """
    tiles = [replace(tiling, crowded=crowded, method=method) for tiling in _tiles(conv, dot, overrides)]
    tiles += filter(_can_unroll, [replace(tiling, unrolled=True) for tiling in tiles if dot.machine.hvx])
    tiles = sorted((tiling for tiling in tiles if overrides.tile_pixels or _uses_registers(tiling)), key=least_cost)
    if not tiles:
        choices = ", ".join(map(str, folds(conv, dot)))
        raise hexrig.UsageError(f"fold={overrides.fold} does not suit this shape. Choose from: {choices}.")
    ranked: list[tuple[Rank, Tiling]] = []
    for whole in tiles:
        if ranked and ranked[0][0] <= (0, False, least_cost(whole)):
            break
        cut = (replace(whole, columns=length) for length in _row_lengths(whole))
        ranked = [min([*ranked, *((_rank(each), each) for each in cut)], key=itemgetter(0))]
    ((_, best),) = ranked
    require_addressable(filter=best.blocks * best.block_bytes)
    return best


def folds(conv: Convolution, dot: DotProduct) -> list[int]:
    """List the numbers of neighbouring pixels that this layer can fold into one column."""
    pixels = _row_pixels(conv)
    if conv.is_pointwise:
        # The last row moves back by whole pixels, and must still start on a word.
        most_uneven = max(FOLDS) if conv.source.channels % WORD == 0 else 0
    else:
        # Only a tile of whole columns can hang over the end of a row.
        most_uneven = MOST_VECTORS * dot.lanes // conv.result.channels
    fitting = [fold for fold in FOLDS if pixels % fold == 0 or fold <= min(most_uneven, pixels)]
    return fitting if conv.groups == 1 else [1]


def _row_pixels(conv: Convolution) -> int:
    return conv.output.pixels if conv.is_pointwise else conv.output.width


def _tiles(conv: Convolution, dot: DotProduct, overrides: Overrides) -> Iterator[Tiling]:
    """Every possible tile, each with rows that are not yet cut."""
    channels = conv.result.size // conv.output.pixels
    fills_words_and_lanes = conv.source.channels % WORD == 0 and conv.result.channels % dot.lanes == 0
    for fold in folds(conv, dot):
        if fold != (overrides.fold or (1 if fills_words_and_lanes else fold)):
            continue
        columns = _row_pixels(conv) // fold if conv.is_pointwise else ceil_div(_row_pixels(conv), fold)
        most_vectors = min(ceil_div(fold * channels, dot.lanes), MOST_VECTORS)
        widths = (Tiling(conv, dot, fold, vectors, 1, columns) for vectors in range(1, most_vectors + 1))
        counts = [tiling.vectors for tiling in widths if Stores(tiling).is_possible]
        for vectors in _nearest(overrides.tile_vectors, counts):
            most_pixels = max(min(_fitting_pixels(dot, vectors), columns), 1)
            fewest_pixels = 1 if overrides.tile_pixels else min(ceil_div(most_pixels, 2), FEWEST_PIXELS)
            for pixels in _nearest(overrides.tile_pixels, range(fewest_pixels, most_pixels + 1)):
                yield Tiling(conv, dot, fold, vectors, pixels, columns, overrides.strip)


def _uses_registers(tiling: Tiling) -> bool:
    """Whether the tile has at least half of the columns that would fit, or keeps its constants in their place."""
    most_pixels = min(_fitting_pixels(tiling.dot, tiling.vectors), tiling.columns)
    return 2 * tiling.pixels >= most_pixels or Reduction(tiling).holds_constants


def _can_unroll(tiling: Tiling) -> bool:
    """A tile that LLVM does not pipeline gains only if it is wide, and has registers left for its results."""
    stores = Stores(tiling)
    products, crowded = Reduction(tiling).weights * tiling.pixels, tiling.crowded or stores.closes_up
    if products <= MOST_PIPELINED_PRODUCTS:
        gains = tiling.has_spare_registers or not crowded
    else:
        has_room = tiling.has_spare_registers or tiling.method != Method.PRODUCT
        gains = products <= MOST_UNROLLED_PRODUCTS and tiling.vectors > 2 and has_room and not crowded
    return gains and not stores.needs_many_masks


def _nearest(override: int, possible: Sequence[int]) -> Sequence[int]:
    return sorted(possible, key=lambda count: abs(count - override))[:1] if override else possible


def _fitting_pixels(dot: DotProduct, vectors: int) -> int:
    """Beside the accumulators lie the weights, and on a CPU also the activations and any wide products."""
    spare = 0 if dot.machine.hvx else 2 if dot.width == WORD else 4
    return min((dot.registers - spare) // vectors - 1, MOST_ACCUMULATORS // vectors, MOST_PIXELS)


def _row_lengths(whole: Tiling) -> set[int]:
    """The lengths of row to try. A map is cut into sections only to fit the cache, or to busy all threads."""
    if whole.conv.is_pointwise:
        most = 2 * MOST_TILES if whole.pixels <= FEWEST_PIXELS else MOST_TILES
        return {min(tiles * whole.pixels, whole.columns) for tiles in range(1, most + 1)}
    across = whole.window.x
    fitting = ceil_div(strip_bytes(whole, 1), STRIP_BYTES)
    margins = across.span + across.before + across.after
    fewest_tiles = ceil_div(SECTION_MARGINS * margins, whole.pixels * whole.fold * across.stride)
    # Narrower sections make up for the columns that they share.
    rows = whole.rows * whole.images
    counts = (
        fitting,
        *[fitting + 1, 2 * fitting] * (fitting > 1),
        ceil_div(HVX_THREADS, rows),
        task_count(fitting, rows),
    )
    return {
        min(max(ceil_div(whole.tiles, sections), fewest_tiles) * whole.pixels, whole.columns) for sections in counts
    }


def _rank(tiling: Tiling) -> Rank:
    """What the hardware needs comes first. The waits are less sure than the packets, and so count half."""
    overflow = max(cache_bytes(tiling, 1) - WEIGHT_BYTES - HVX_THREADS * STRIP_BYTES, 0)
    tasks = Tasks.of(tiling)
    starved = tasks.parallel and tiling.rows * tiling.images * tiling.blocks < HVX_THREADS
    return overflow, starved, (cost(tiling) + tasks.time) / 2
