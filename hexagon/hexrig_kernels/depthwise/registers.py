"""The depthwise kernel for narrow slabs on HVX, whose words never leave the registers.

A pixel of a slab is one vector of words, so a filter's taps along x are other registers. A whole band is unrolled,
which spares the scratch and the start of a loop for every row, and makes the padding along x a constant.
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
from hexrig_kernels.machine import HVX_BYTES, PREFETCH_BYTES, WORD, ceil_div

# A column is four pixels of the output, and so one vector of each `row` of a band.
lane, part, vector, word, row, pixel, column, band, strip = hl.vars("lane part vector word row pixel column band strip")
AT = column, band, strip

# In HVX packets: a dot product, the interleaving of a vector of four rows, a vector of results, a band and a strip.
_DOT_COST, _INTERLEAVE_COST, _RESULT_COST, _BAND_COST, _STRIP_COST = 0.65, 3.2, 2, 8, 30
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
    def bytes(self) -> int:
        """The input that a strip reads."""
        source = self.layout.source
        return min(self.layout.window.y.reach(self.bands * self.layout.band), source.height) * source.row

    @cached_property
    def sharing(self) -> Sharing:
        """How the strips are shared among the threads, and the packets that they take."""
        layout, count = self.layout, self.per_image * self.layout.result.batch
        words = layout.words * ceil_div(layout.source.width, QUARTERS) * _INTERLEAVE_COST
        results = layout.band * ceil_div(layout.result.width, QUARTERS) * _RESULT_COST
        each = _BAND_COST + words + layout.result.width * layout.dots * _DOT_COST + results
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


def filter_in_registers(operands: Operands, output: hl.Func, layout: Layout, requantizing: Requantizing) -> None:
    """Define and schedule `output`."""
    result, strips, zero = layout.result, choose_strips(layout), operands.scales[0, MULTIPLIER, 0] >> 16
    source, sharing, done = Flat(operands.source, layout.source.extents), strips.sharing, hl.Func("filtered")
    registers = _words(source, operands.input_zero, strips)
    registers += _scaled(registers[-1], operands, strips, requantizing, zero)
    done[lane, row, *AT] = requantizing.finish(registers[-1][running_on(lane), 0, row, *AT])

    r = sharing.domain([HVX_BYTES, layout.band, ceil_div(result.width, QUARTERS), strips.bands], "out")
    image, top = strips.place(sharing.turn(r), hl.Expr(r.w))
    offset = ((image * result.height + top + r.y) * result.width + start_of(r.z, QUARTERS, result.width)) * SLAB + r.x
    offset += kept_alive(_prefetch(source, output, r, strips, zero), zero) * HVX_BYTES
    # Seeming to read the next column has it computed before this one is stored, so that the two overlap.
    here, following = (done[r.x, r.y, r.z + step, r.w, sharing.turn(r)] for step in (0, 1))
    value = here | following & hl.cast(done.type(), not_carried(zero & 1))
    output[*(hl.Var(f"d{index}") for index in range(len(result.extents)))] = hl.undef(done.type())
    output[Flat(output, result.extents).coordinates(offset)] = value

    sharing.schedule(output.update().allow_race_conditions().vectorize(r.x).unroll(r.y).unroll(r.z), r)
    done.store_at(output, r.w).compute_at(output, r.z).store_in(hl.MemoryType.Stack)
    done.bound(lane, 0, HVX_BYTES).bound(row, 0, layout.band).vectorize(lane).unroll(row)
    for func in registers:
        func.compute_at(done, column).store_in(hl.MemoryType.Register)
    keep_loads_after_stores()


def _words(source: Flat, fill: hl.Expr, strips: Strips) -> list[hl.Func]:
    """The last Func holds the padded words that a column reads, indexed (byte, pixel, word, *AT)."""
    layout, (image, top) = strips.layout, strips.place(strip, band)
    shape, across, down = layout.source, layout.window.x, layout.window.y
    first = across.source(start_of(column, QUARTERS, layout.result.width), 0)

    # A row under no weight repeats the one before.
    tap = hl.min(word * WORD + part, down.filter + (layout.band - 1) * down.stride - 1)
    wanted, lowest = down.source(top, tap), down.source(layout.result.height - layout.band, tap)
    # The first half of each condition is a constant, which rules out the second for most rows.
    outside = ((down.source(0, tap) < 0) & (wanted < 0)) | ((lowest >= shape.height) & (wanted >= shape.height))
    start = (image * shape.height + hl.clamp(wanted, 0, shape.height - 1)) * shape.row + not_carried(band + strip)
    along = hl.clamp(first / QUARTERS + vector, 0, (shape.width - 1) // QUARTERS) * HVX_BYTES + lane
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

    inside, at = (first + pixel >= 0) & (first + pixel < shape.width), (first % QUARTERS + pixel) * HVX_BYTES + lane
    padded[lane, pixel, word, *AT] = hl.select(inside, words[running_on(at), 0, word, *AT], fill)
    return [words, padded.vectorize(lane).unroll(pixel).unroll(word)]


def _scaled(
    words: hl.Func, operands: Operands, strips: Strips, requantizing: Requantizing, zero: hl.Expr
) -> list[hl.Func]:
    """The last Func holds a column's results in 16 bits, indexed (lane, half, row, *AT)."""
    layout, scales = strips.layout, operands.scales
    across, table = layout.window.x, strip / strips.per_image / layout.input.batch
    # Too many weights for the registers are loaded again for each column.
    again = running_on(zero & band + strip + column + 1) if layout.words > 1 else 0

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
    hints = fetcher("fetch_first", fetch, zero).compute_at(output, r[5])[0, 0, sharing.first_turn(r), 0, 0]
    if sharing.extents[0][1] > 1:
        hints += fetcher("fetch_next", fetch, zero).compute_at(output, r[4])[0, 0, sharing.turn(r) + 1, 0, 0]
    return hl.i32(hints)
