"""The depthwise kernel for slabs on HVX, whose words never leave the registers.

A pixel of a slab is one vector of words, so a filter's taps along x are other registers. Up to 64 pixels of a band are
unrolled, which spares the scratch and the start of a loop for every row.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import halide as hl

from hexrig_kernels.blocked import SLAB
from hexrig_kernels.convolution import views
from hexrig_kernels.convolution.prefetching import Fetch, fetcher, kept_alive
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.depthwise.algorithm import Operands, Requantizing, dot_products
from hexrig_kernels.depthwise.layout import QUARTERS, Layout
from hexrig_kernels.depthwise.packing import BIAS, MULTIPLIER, SHIFT
from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.opaque import keep_loads_after_stores, not_carried, running_on
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.machine import HVX_BYTES, PREFETCH_BYTES, WORD, ceil_div, round_up

# A column is four pixels of the output, and so one vector of each `row` of a band. A tile is what is unrolled.
lane, part, vector, word, row, pixel, column = hl.vars("lane part vector word row pixel column")
tile, band, strip = hl.vars("tile band strip")
AT = column, tile, band, strip

# In HVX packets: a dot product, the interleaving of a vector of four rows, a vector of results, a tile and a strip.
_DOT_COST, _INTERLEAVE_COST, _RESULT_COST, _TILE_COST, _STRIP_COST = 0.65, 3.2, 2, 8, 30
# In a longer tile, LLVM spills.
_MOST_PIXELS, _MOST_DOTS = 64, 640
# A strip is fetched while the one before it is computed, and the first of a task is waited for.
_MOST_STRIP_BYTES = PREFETCH_BYTES // 3


@dataclass(frozen=True)
class Strips:
    """Cuts every image into strips of so many `bands`. The last of an image moves back to end with it."""

    layout: Layout
    bands: int

    @property
    def per_image(self) -> int:
        """How many strips cover an image."""
        return ceil_div(self.layout.bands, self.bands)

    @property
    def tiles(self) -> int:
        """How many tiles cover a row."""
        return ceil_div(
            self.layout.result.width, min(_MOST_PIXELS, _MOST_DOTS // self.layout.dots // QUARTERS * QUARTERS)
        )

    @property
    def pixels(self) -> int:
        """The output pixels in a row of a tile."""
        width = self.layout.result.width
        return min(round_up(ceil_div(width, self.tiles), QUARTERS), width)

    def left(self, own_tile: hl.Expr | hl.Var | hl.RVar) -> hl.Expr:
        """A tile's first output pixel."""
        return start_of(own_tile, self.pixels, self.layout.result.width) if self.tiles > 1 else hl.Expr(0)

    @property
    def bytes(self) -> int:
        """The input that a strip reads."""
        source = self.layout.source
        return min(self.layout.window.y.reach(self.bands * self.layout.band), source.height) * source.row

    @cached_property
    def sharing(self) -> Sharing:
        """How the strips are shared among the threads, and the packets that they take."""
        layout, count = self.layout, self.per_image * self.layout.result.batch
        read = min(layout.window.x.reach(self.pixels), layout.source.width)
        words = layout.words * ceil_div(read, QUARTERS) * _INTERLEAVE_COST
        results = layout.band * ceil_div(self.pixels, QUARTERS) * _RESULT_COST
        each = self.tiles * (_TILE_COST + words + self.pixels * layout.dots * _DOT_COST + results)
        return Sharing(count, count * (_STRIP_COST + self.bands * each), layout.machine, buffers=0, guarded=True)

    def place(self, which: hl.Expr | hl.Var, own_band: hl.Expr | hl.Var | int) -> tuple[hl.Expr, hl.Expr]:
        """The image of a band of a strip, and its first output row."""
        layout = self.layout
        first = start_of(which % self.per_image, self.bands, layout.bands)
        return which / self.per_image, start_of(first + own_band, layout.band, layout.result.height)


@cache
def choose_strips(layout: Layout) -> Strips:
    """Find the strips that finish soonest."""
    possible = (Strips(layout, bands) for bands in range(1, min(layout.bands, _MOST_STRIP_BYTES // HVX_BYTES) + 1))
    return min(possible, key=lambda strips: (max(strips.bytes, _MOST_STRIP_BYTES), strips.sharing.time))


def filter_in_registers(operands: Operands, output: hl.Func, strips: Strips, requantizing: Requantizing) -> None:
    """Define and schedule `output`."""
    layout, result, zero = strips.layout, strips.layout.result, operands.scales[0, MULTIPLIER, 0] >> 16
    source, sharing, done = Flat(operands.source, layout.source.extents), strips.sharing, hl.Func("filtered")
    registers = _words(source, operands.input_zero, strips)
    registers += _scaled(registers[-1], operands, strips, requantizing, zero)
    done[lane, row, *AT] = requantizing.finish(registers[-1][running_on(lane), 0, row, *AT])

    r = sharing.domain([HVX_BYTES, layout.band, ceil_div(strips.pixels, QUARTERS), strips.tiles, strips.bands], "out")
    image, top = strips.place(sharing.turn(r), hl.Expr(r[4]))
    left = strips.left(r.w) + start_of(r.z, QUARTERS, strips.pixels)
    offset = ((image * result.height + top + r.y) * result.width + left) * SLAB + r.x
    offset += kept_alive(_prefetch(source, output, r, strips, zero), zero) * HVX_BYTES
    # Seeming to read the next column has it computed before this one is stored, so that the two overlap.
    here, following = (done[r.x, r.y, r.z + step, r.w, r[4], sharing.turn(r)] for step in (0, 1))
    value = here | following & hl.cast(done.type(), not_carried(zero & 1))
    output[*(hl.Var(f"d{index}") for index in range(len(result.extents)))] = hl.undef(done.type())
    output[Flat(output, result.extents).coordinates(offset)] = value

    sharing.schedule(output.update().allow_race_conditions().vectorize(r.x).unroll(r.y).unroll(r.z), r)
    done.store_at(output, r.w).compute_at(output, r.z).store_in(hl.MemoryType.Stack)
    done.bound(lane, 0, HVX_BYTES).bound(row, 0, layout.band).vectorize(lane).unroll(row)
    for func in registers:
        func.compute_at(done, column).store_in(hl.MemoryType.Register)
    source.fix_layout()
    keep_loads_after_stores()


def _words(source: Flat, fill: hl.Expr, strips: Strips) -> list[hl.Func]:
    """The last Func holds the padded words that a column reads, indexed (byte, pixel, word, *AT)."""
    layout, (image, top) = strips.layout, strips.place(strip, band)
    shape, across, down = layout.source, layout.window.x, layout.window.y
    # `first` counts from the tile's `origin`, and is a constant. So are the first halves of the conditions below, which
    # rule out the second halves for most rows and pixels.
    origin, last_origin = strips.left(tile) * across.stride, (layout.result.width - strips.pixels) * across.stride
    first = across.source(start_of(column, QUARTERS, strips.pixels), 0)

    def is_beside(own: hl.Expr) -> hl.Expr:
        is_left = (own < 0) & (origin + own < 0)
        return is_left | ((last_origin + own >= shape.width) & (origin + own >= shape.width))

    # A row under no weight repeats the one before.
    tap = hl.min(word * WORD + part, down.filter + (layout.band - 1) * down.stride - 1)
    wanted, lowest = down.source(top, tap), down.source(layout.result.height - layout.band, tap)
    outside = ((down.source(0, tap) < 0) & (wanted < 0)) | ((lowest >= shape.height) & (wanted >= shape.height))
    start = (image * shape.height + hl.clamp(wanted, 0, shape.height - 1)) * shape.row + not_carried(
        tile + band + strip
    )
    own = (first / QUARTERS + vector) * QUARTERS
    along = hl.select(is_beside(own), 0, origin + own) * SLAB + lane
    loaded, words, padded = hl.Func("loaded"), hl.Func("words"), hl.Func("padded")
    loaded[lane, part, vector, word, *AT] = hl.select(outside, fill, source[start + along])

    # Neighbouring columns interleave some of the same vectors, and LLVM keeps one of each.
    r = hl.RDom([(0, WORD), (0, HVX_BYTES)], "interleave")
    words[lane, vector, word, *AT] = hl.undef(hl.UInt(8))
    words[r.y * WORD + r.x, vector, word, *AT] = loaded[r.y, r.x, vector, word, *AT]
    words.bound(lane, 0, WORD * HVX_BYTES).bound(word, 0, layout.words)
    words.bound(vector, 0, ceil_div(across.reach(QUARTERS) + QUARTERS - 1, QUARTERS))
    words.update().allow_race_conditions().unroll(r.x).vectorize(r.y).unroll(vector).unroll(word)
    loaded.compute_at(words, vector).store_in(hl.MemoryType.Register).vectorize(lane).unroll(part)

    at = (first % QUARTERS + pixel) * HVX_BYTES + lane
    padded[lane, pixel, word, *AT] = hl.select(is_beside(first + pixel), fill, words[running_on(at), 0, word, *AT])
    return [words, padded.vectorize(lane).unroll(pixel).unroll(word)]


def _scaled(
    words: hl.Func, operands: Operands, strips: Strips, requantizing: Requantizing, zero: hl.Expr
) -> list[hl.Func]:
    """The last Func holds a column's results in 16 bits, indexed (lane, half, row, *AT)."""
    layout, scales = strips.layout, operands.scales
    across, table = layout.window.x, strip / strips.per_image / layout.input.batch
    # Too many weights for the registers are loaded again for each column.
    again = running_on(zero & tile + band + strip + column + 1) if layout.words > 1 else 0

    def product(byte: hl.Expr, own_word: hl.Expr, tap: hl.Expr) -> hl.Expr:
        return hl.widening_mul(
            words[lane * WORD + byte, pixel * across.stride + tap * across.dilation, own_word, *AT],
            operands.weights[lane * WORD + byte, (own_word * layout.band + row) * across.filter + tap, table + again],
        )

    count, here = layout.words * across.filter, (lane, row, pixel, *AT)
    apart = count if layout.words == 1 else count * 2 // 3
    totals = dot_products(here, scales[lane, BIAS, table], product, layout.words, across.filter, apart, [row, pixel])
    shifted, scaled = hl.Func("shifted"), hl.Func("scaled")
    shifted[lane, part, row, *AT] = requantizing.method.shifted(
        totals[-1][lane, row, part, *AT], scales[lane, SHIFT, table]
    )
    joined = shifted[running_on(part * 2 * SLAB + lane), 0, row, *AT]
    scaled[lane, part, row, *AT] = requantizing.scale(joined, scales[lane, MULTIPLIER, table])
    for func in totals:
        func.vectorize(lane).unroll(row).unroll(pixel)
    for func, parts in (shifted, QUARTERS), (scaled, 2):
        func.bound(lane, 0, HVX_BYTES // parts).bound(part, 0, parts).vectorize(lane).unroll(part).unroll(row)
    return [*totals, shifted, scaled]


def _prefetch(source: Flat, output: hl.Func, r: hl.RDom, strips: Strips, zero: hl.Expr) -> hl.Expr:
    """Fetch a task's first strip as it starts, and with each strip the next. Returns the values of the `fetcher`s."""
    shape, sharing, (image, top) = strips.layout.source, strips.sharing, strips.place(views.row, 0)
    fetch = Fetch(
        source, (image * shape.height + hl.max(strips.layout.window.y.source(top, 0), 0)) * shape.row, strips.bytes
    )
    hints = fetcher("fetch_first", fetch, zero).compute_at(output, r[6])[0, 0, sharing.first_turn(r), 0, 0]
    if sharing.extents[0][1] > 1:
        hints += fetcher("fetch_next", fetch, zero).compute_at(output, r[5])[0, 0, sharing.turn(r) + 1, 0, 0]
    return hl.i32(hints)
