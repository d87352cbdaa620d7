"""Interleaves a tile of the input into words, and pads it."""

import halide as hl

from hexrig_kernels.depthwise.arithmetic import MIDDLE
from hexrig_kernels.depthwise.tiling import Tiling
from hexrig_kernels.hvx.funcs import last_update
from hexrig_kernels.machine import WORD, ceil_div, round_up
from hexrig_kernels.shape import Tensor, batch, position, y

# Rows of up to this many vectors are interleaved, and padding is stored, without a loop.
UNROLLED_VECTORS = 4
UNROLLED_PADDING = 16

tile, lane, word_row, vector = hl.vars("tile lane word_row vector")


def first_output(tiling: Tiling, tile: hl.Expr) -> hl.Expr:
    """The first output pixel of a tile."""
    return hl.min(tile * tiling.tile, max(tiling.layout.result.width - tiling.tile, 0))


def first_input(tiling: Tiling, tile: hl.Expr) -> hl.Expr:
    """The input pixel at `Tiling.origin`. Every tile is padded on both sides, but only those at the ends read it."""
    first = tiling.layout.window.x.source(first_output(tiling, tile), 0)
    return hl.clamp(first, 0, tiling.layout.source.width - tiling.copied)


def make_words(source: Tensor, input_zero: hl.Expr, tiling: Tiling) -> hl.Func:
    """Define the Func that holds a tile's padded words, indexed (byte, row of words, tile, batch)."""
    words, fill = hl.Func("words"), _as_stored(input_zero, tiling)
    words[position, y, tile, batch] = hl.undef(fill.type())
    words.bound(position, 0, tiling.pitch * WORD)
    # From left to right, each update mends what the one before wrote too far.
    _pad(words, 0, tiling.origin, fill, tiling)
    _interleave(words, source, input_zero, tiling)
    _pad(words, tiling.origin + tiling.copied * tiling.layout.source.channels, tiling.margin, fill, tiling)
    return words


def _as_stored(value: hl.Expr, tiling: Tiling) -> hl.Expr:
    return hl.i8(value ^ MIDDLE) if tiling.layout.signed else value


def _pad(words: hl.Func, start: int, length: int, fill: hl.Expr, tiling: Tiling) -> None:
    lanes = tiling.layout.lanes
    if vectors := ceil_div(length * WORD, lanes):
        r = hl.RDom([(0, lanes), (0, vectors)], "pad")
        words[start * WORD + r.y * lanes + r.x, y, tile, batch] = fill
        stage = last_update(words).allow_race_conditions().vectorize(r.x)
        if vectors <= UNROLLED_PADDING:
            stage.unroll(r.y)


def _interleave(words: hl.Func, source: Tensor, input_zero: hl.Expr, tiling: Tiling) -> None:
    layout, shape, hvx = tiling.layout, tiling.layout.source, tiling.layout.machine.hvx
    length = tiling.copied * shape.channels
    lanes = layout.lanes if hvx else layout.machine.lanes_within(length)
    if hvx and length <= UNROLLED_VECTORS * lanes:
        lanes = round_up(length, lanes)

    def start(vector: hl.Expr) -> hl.Expr:
        return vector * lanes if hvx else hl.min(vector * lanes, length - lanes)

    place = shape.locate(first_input(tiling, tile) * shape.channels + start(vector) + lane, overshoot=hvx)

    def load(row: int) -> hl.Expr:
        top = layout.window.y.source(0, row)
        bottom = top + (layout.word_rows(layout.bands) - 1) * layout.spacing
        wanted = top + y * layout.spacing
        if top >= 0 and bottom < shape.height:
            return source[*place, wanted, batch]
        value = source[*place, hl.clamp(wanted, 0, shape.height - 1), batch]
        above, below = wanted < 0, wanted >= shape.height
        return hl.select(below if top >= 0 else above if bottom < shape.height else above | below, input_zero, value)

    # A row under no weight repeats the one before.
    weighted = min(layout.window.y.filter + (layout.band - 1) * layout.window.y.stride, WORD)
    # Halide would not merge the four stores below if the promise in `place` stood between them.
    rows = hl.Func("rows")
    loaded = [load(min(row, weighted - 1)) for row in range(WORD)]
    rows[lane, word_row, vector, y, tile, batch] = _as_stored(hl.mux(word_row, loaded), tiling)
    r = hl.RDom([(0, WORD), (0, lanes), (0, ceil_div(length, lanes))], "interleave")
    words[(tiling.origin + start(r.z) + r.y) * WORD + r.x, y, tile, batch] = rows[r.y, r.x, r.z, y, tile, batch]
    last_update(words).allow_race_conditions().unroll(r.x).vectorize(r.y).never_partition_all()
    rows.compute_at(words, r.z).store_in(hl.MemoryType.Register).vectorize(lane).unroll(word_row)
