"""How a depthwise layer is cut into strips, tiles and vectors, and the cost model that chooses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from hexrig_kernels.depthwise.layout import HELD_WEIGHTS, QUARTERS, Layout
from hexrig_kernels.hvx.strips import rows_in_scratch
from hexrig_kernels.hvx.tasks import (
    BALANCED,
    COSTLY_SHARE,
    PARALLEL_BYTES,
    Threads,
    balance,
    task_sizes,
    threads_for,
    with_idle_time,
)
from hexrig_kernels.machine import SCRATCH_BYTES, WORD, ceil_div, round_up

# Costs are in HVX packets.
TASK_COST = 250
TILE_COST = 60
WORD_ROW_COST = 12
INTERLEAVE_COST = 6  # for a vector of each of four rows
LOOP_COST = 10
DOT_COST = 0.6
REQUANTIZE_COST = 6
# Two periods in one turn of a loop share its address arithmetic, and fill its packets better.
PAIRED = 0.88
# Where the last period moves back, every turn works out its addresses afresh.
MOVED_BACK_COST = 3
# The multiply-adds from which idle threads cost more than narrow tiles do.
STARVED_WORK = 3 * PARALLEL_BYTES


@dataclass(frozen=True)
class Tiling:
    """The words of `strip` bands by `tile` output pixels are in scratch at once.

    A tile's row is cut into periods of `pixels`, and a period into columns of one vector each. A column has the same
    channels in every period, so its weights stay in registers. The last tile and the last period move back to end with
    the row. The columns end with their period, and the first computes only the quarters that the second leaves out.
    """

    layout: Layout
    tile: int
    strip: int
    pixels: int
    unrolled: int = 1  # periods

    @property
    def tiles(self) -> int:
        """How many tiles cover a row."""
        return ceil_div(self.layout.result.width, self.tile)

    @property
    def strips(self) -> int:
        """How many strips cover an image."""
        return ceil_div(self.layout.bands, self.strip)

    @property
    def shares_tiles(self) -> bool:
        """Whether each tile is a task, because strips alone cannot keep the threads equally busy."""
        layout = self.layout
        return layout.direct and balance(layout.bands, 1, layout.result.batch, self.threads) < BALANCED

    @property
    def images(self) -> int:
        """How many images are cut into strips. Where each tile is a task, it counts as one."""
        return self.layout.result.batch * (self.tiles if self.shares_tiles else 1)

    @property
    def tasks(self) -> int:
        """How many units of work the threads can share."""
        return self.strips * self.images

    @property
    def periods(self) -> int:
        """How many periods cover a tile's row."""
        return round_up(ceil_div(self.tile, self.pixels), self.unrolled)

    @property
    def columns(self) -> int:
        """How many vectors cover a period."""
        return ceil_div(self.pixels * self.layout.pixel, self.layout.lanes)

    @property
    def overlap(self) -> int:
        """The lanes that the first two columns have in common."""
        return -self.pixels * self.layout.pixel % self.layout.lanes

    @property
    def along_rows(self) -> bool:
        """Whether the innermost loop runs along a row. The longer way has fewer starts."""
        return self.periods // self.unrolled >= self.strip

    @property
    def copied(self) -> int:
        """The input pixels in a row of words."""
        return min(self.layout.window.x.reach(self.tile), self.layout.source.width)

    @property
    def origin(self) -> int:
        """The word at which the first copied pixel lies, after the padding."""
        return round_up(self.layout.window.x.before * self.layout.source.channels, self.layout.quarter)

    @property
    def margin(self) -> int:
        """The words of padding after the last copied pixel."""
        across, source = self.layout.window.x, self.layout.source
        reach = across.reach(max(self.layout.result.width, self.tile))
        return max(reach - across.before - source.width, 0) * source.channels

    @property
    def pitch(self) -> int:
        """The words in a row, with room for whole vectors to run past its end."""
        layout, length = self.layout, self.copied * self.layout.source.channels
        end = max(round_up(length, layout.lanes), length + self.margin + layout.quarter)
        return self.origin + round_up(end, layout.quarter)

    @property
    def finishes_half(self) -> bool:
        """Whether the last loop has the registers to sum half of each vector itself."""
        return self.layout.together == 2 and self.layout.band * self.unrolled <= 2

    @property
    def loops(self) -> int:
        """How many loops a column takes."""
        together = self.layout.together
        if together == QUARTERS or self.finishes_half:
            return QUARTERS // together
        return 1 + (QUARTERS // together if together else QUARTERS * self.layout.words)

    @property
    def kept_bytes(self) -> int:
        """What one column of a band leaves in scratch between its loops."""
        layout = self.layout
        each = 1 if self.finishes_half else {QUARTERS: 0, 2: 2}.get(layout.together, 4)
        return each * layout.lanes * layout.band * self.periods

    @property
    def computed_pitch(self) -> int:
        """The bytes of a row that is computed into scratch. The vector at each end takes the loads that overshoot."""
        layout = self.layout
        row = round_up(max(layout.result.width, self.tile) * layout.pixel, layout.lanes) + 2 * layout.lanes
        return 0 if layout.direct else row

    @property
    def scratch_bytes(self) -> int:
        """All the scratch that one task keeps in the cache."""
        # Narrower tiles cannot shrink the rows that are computed into scratch.
        computed = min(self.strip * self.layout.band * self.computed_pitch, SCRATCH_BYTES // 2)
        return self.layout.word_rows(self.strip) * self.pitch * WORD + self.strip * self.kept_bytes + computed

    @property
    def work(self) -> int:
        """The multiply-adds of the whole layer."""
        return self.layout.result.size * self.layout.window.taps

    @property
    def threads(self) -> Threads:
        """The numbers of threads that the tasks should suit."""
        return threads_for(self.work, COSTLY_SHARE)

    def cost(self) -> float:
        """Estimate the packets that one image takes."""
        layout = self.layout
        rows = layout.word_rows(layout.bands) + (self.strips - 1) * max(layout.word_rows(0), 0)
        words = rows * (WORD_ROW_COST + INTERLEAVE_COST * ceil_div(self.copied * layout.source.channels, layout.lanes))
        columns = self.columns - self.overlap // layout.quarter / (QUARTERS + 1)
        vector = layout.band * REQUANTIZE_COST + QUARTERS * layout.dots * DOT_COST
        vectors = columns * self.periods * layout.bands * vector * (PAIRED if self.unrolled > 1 else 1)
        if self.along_rows and self.periods > self.unrolled and self.periods * self.pixels > self.tile:
            vectors += columns * self.periods * layout.bands * MOVED_BACK_COST
        runs = layout.bands if self.along_rows else self.strips * self.periods // self.unrolled
        constants = self.strips * (layout.distinct * (layout.dots + 3) + self.loops * LOOP_COST)
        starts = self.columns * (constants + runs * self.loops * LOOP_COST)
        return self.tiles * (self.strips * TILE_COST + words + vectors + starts)


@cache
def choose_tiling(layout: Layout) -> Tiling:
    """Find the cheapest tiling that fits the cache and busies every thread, or else the nearest to that."""
    tilings = (each for tile in _tiles(layout) for each in _with_any_period(layout, tile))
    return min((tall for each in tilings for tall in _with_any_strip(each)), key=_rank)


def _rank(tiling: Tiling) -> tuple[int, int, float]:
    layout, threads = tiling.layout, tiling.threads
    idle = max(max(threads) - tiling.tasks, 0) if tiling.work >= STARVED_WORK else 0
    cost = tiling.cost() * layout.result.batch + TASK_COST * tiling.tasks
    busy = balance(layout.bands, tiling.strip, tiling.images, threads)
    return max(tiling.scratch_bytes, SCRATCH_BYTES), idle, with_idle_time(cost, busy)


def _tiles(layout: Layout) -> set[int]:
    """Widths that share a row evenly, and fill a vector."""
    width, least = layout.result.width, ceil_div(layout.lanes, layout.pixel)
    counts = {factor << power for power in range(width.bit_length()) for factor in (1, 3)}
    return {max(ceil_div(width, count), least) for count in counts}


def _with_any_period(layout: Layout, tile: int) -> Iterator[Tiling]:
    one_pixel = layout.skipped and layout.pixel % layout.quarter
    most = 1 if one_pixel else min(tile, layout.lanes)
    for pixels in range(ceil_div(layout.lanes, layout.pixel), most + 1):
        yield Tiling(layout, tile, 1, pixels)
        if _can_pair(layout, tile, pixels):
            yield Tiling(layout, tile, 1, pixels, unrolled=2)


def _can_pair(layout: Layout, tile: int, pixels: int) -> bool:
    """Whether two periods in a turn fit the registers."""
    if not layout.machine.hvx or layout.together < 2 or 2 * layout.dots > HELD_WEIGHTS:
        return False
    shares_whole_vectors = pixels == 1 and tile % 2 == 0 and layout.pixel % layout.lanes == 0
    return layout.band == 1 or layout.distinct == 1 or shares_whole_vectors


def _with_any_strip(tiling: Tiling) -> Iterator[Tiling]:
    layout, row = tiling.layout, tiling.pitch * WORD
    each = layout.word_row(1, 0) * row + tiling.kept_bytes + layout.band * tiling.computed_pitch
    most = rows_in_scratch(each, layout.word_rows(0) * row)
    for strip in task_sizes(layout.bands, most, tiling.images, tiling.threads):
        yield replace(tiling, strip=strip)
