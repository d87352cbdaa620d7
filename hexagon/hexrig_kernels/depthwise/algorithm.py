"""The depthwise algorithm: dot products over the words, and requantisation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import halide as hl

from hexrig_kernels.depthwise.layout import QUARTERS
from hexrig_kernels.depthwise.packing import BIAS, MULTIPLIER, SHIFT
from hexrig_kernels.depthwise.tiling import Tiling
from hexrig_kernels.depthwise.words import first_input, first_output, lane, tile
from hexrig_kernels.hvx.opaque import not_carried
from hexrig_kernels.machine import WORD
from hexrig_kernels.requantize import Method, OutputRange, to_byte, to_wide
from hexrig_kernels.shape import Tensor, batch

# `part` is a quarter of a vector where values have 32 bits, and a half where they have 16. `row` is within a band.
part, row, period, band, column, word = hl.vars("part row period band column word")
AT = row, period, band, column, tile, batch
HERE = lane, part, *AT


class Operands(NamedTuple):
    """What a layer reads: its input, the tables of `Packed`, and the input's zero point."""

    source: Tensor
    weights: Tensor
    scales: Tensor
    input_zero: hl.Expr


@dataclass(frozen=True)
class Requantizing:
    """How shifted sums become the output. `method` is that of the `Rescale` which was packed."""

    clamp: OutputRange
    wide: bool = False
    method: Method = Method.PRODUCT

    def scale(self, shifted: hl.Expr, multiplier: hl.Expr, nothing: hl.Expr | int = 0) -> hl.Expr:
        """Apply a multiplier from the table of scales, and the zero point."""
        scaled = self.method.scaled(shifted, multiplier)
        # The zero point is added here, because LLVM's pipeliner can lose the loads of a pair that is added at once.
        # Not with +: Halide 21 takes a stored sum of a vector and a scalar for one whose lanes are dealt out.
        return hl.saturating_add(scaled, hl.i16(self.clamp.zero + nothing)) if self.clamp.zero else scaled

    def finish(self, scaled: hl.Expr, nothing: hl.Expr | int = 0) -> hl.Expr:
        """What is stored for a result of `scale`."""
        return (to_wide if self.wide else to_byte)(scaled, replace(self.clamp, zero=0), nothing=nothing)


def dot_products(
    index: Sequence[hl.Var],
    start: hl.Expr,
    product: Callable[[hl.Expr, hl.Expr, hl.Expr], hl.Expr],
    words: int,
    taps: int,
    apart: int,
    beside: Sequence[hl.Var],
    wanted: hl.Expr | None = None,
) -> list[hl.Func]:
    """The last Func is `start` plus each `product(byte, word, tap)`. The sums for `beside` are made side by side.

    A dot product that accumulates takes both of HVX's multipliers. The first `apart` have a separate addition instead,
    and take one: Halide keeps them apart in an unsigned sum.
    """
    totals = []
    for kind, dots in (hl.UInt(32), range(apart)), (hl.Int(32), range(apart, words * taps)):
        if dots:
            total, r = hl.Func("total"), hl.RDom([(0, WORD), (dots.start, len(dots))], "dot")
            if wanted is not None:
                r.where(wanted)
            total[*index] = hl.cast(kind, start)
            total[*index] += hl.cast(kind, product(r.x, r.y / taps, r.y % taps))
            stage = total.update().atomic().reorder(r.x, index[0], *beside, r.y).vectorize(r.x).vectorize(index[0])
            for loop in *beside, r.y:
                stage.unroll(loop)
            totals.append(total)
            start = total[*index]
    return totals


def first_pixel(tiling: Tiling, period: hl.Expr, tile: hl.Expr) -> hl.Expr:
    """The output pixel at which a period starts."""
    within = period * tiling.pixels
    if tiling.periods * tiling.pixels > tiling.tile:
        # Periods that are unrolled move back together, so that they still share loads.
        moved = tiling.unrolled if tiling.unrolled * tiling.pixels <= tiling.tile else 1
        within = hl.min(period / moved * moved * tiling.pixels, tiling.tile - moved * tiling.pixels)
        within += period % moved * tiling.pixels
    return first_output(tiling, tile) + within


def first_lane(tiling: Tiling, column: hl.Expr) -> hl.Expr:
    """Where a column starts in its period."""
    return hl.max(column * tiling.layout.lanes - tiling.overlap, 0)


class Filtering:
    """Filters the words into output bytes. `result` is indexed by a lane and `AT`.

    Where a vector's weights overflow the registers, its parts are summed first, into `kept`. `registers` are the Funcs
    that live for one turn of the last loop, and `kept_registers` for one turn of those before it.
    """

    def __init__(self, tiling: Tiling, words: hl.Func, operands: Operands, requantizing: Requantizing) -> None:
        self._tiling, self._layout, self._requantizing = tiling, tiling.layout, requantizing
        self._words, self._weights, self._scales = words, operands.weights, operands.scales
        self._table = batch / self._layout.input.batch * tiling.columns + column
        self.result, self.kept = hl.Func("filtered"), hl.Func("kept")
        self.passes = hl.RDom([(0, 1 if self._layout.together else self._layout.words)], "passes")
        self.kept_registers: list[hl.Func] = []
        self.registers: list[hl.Func] = []

        scaled, half = self._in_registers("scaled", self._halves()), self._layout.lanes // 2
        self.result[lane, *AT] = requantizing.finish(scaled[lane % half, lane / half, *AT], self._nothing())

    def _halves(self) -> hl.Expr:
        """The 16-bit results at `HERE`."""
        layout = self._layout
        if layout.together == QUARTERS:
            return self._scaled(self._quarters())
        if layout.together == 1:
            self._keep(self._quarters(), part)
            return self._scaled(self.kept[HERE])
        if layout.together == 0:
            start = hl.select(word == 0, self._scale(BIAS), 0)
            self._keep(hl.i32(self._sum(start, 1, word)[*HERE, self.passes.x]), part)
            return self._scaled(self._shifted(self.kept[HERE]))
        self._keep(self._scaled(self._quarters()), 2 * part)
        if not self._tiling.finishes_half:
            return self.kept[HERE]
        first = self._in_registers("first", self._scaled(self._quarters()))[lane, 0, *AT]
        return hl.mux(part, [first, hl.select(self._wanted(hl.Expr(2)), self.kept[lane, 1, *AT], first)])

    def _quarters(self) -> hl.Expr:
        """The whole sums at `HERE`, shifted."""
        return self._shifted(self._sum(self._scale(BIAS), self._layout.words)[HERE])

    def _shifted(self, total: hl.Expr) -> hl.Expr:
        return self._requantizing.method.shifted(total, self._scale(SHIFT))

    def _keep(self, value: hl.Expr, quarter: hl.Expr) -> None:
        """Define `kept` as the sum of `value` over the passes."""
        self.kept[HERE] = hl.undef(value.type())
        self.passes.where(self._wanted(quarter))
        self.kept[HERE] = hl.select(self.passes.x == 0, value, self.kept[HERE] + value)
        self.kept_registers, self.registers = self.registers, []

    def _in_registers(self, name: str, value: hl.Expr) -> hl.Func:
        func = hl.Func(name)
        func[HERE] = value
        self.registers.append(func)
        return func

    def _wanted(self, quarter: hl.Expr) -> hl.Expr:
        """False for a quarter of the first column that the second covers."""
        covered = self._tiling.overlap // self._layout.quarter
        return (quarter < QUARTERS - covered) | hl.likely(column > 0) if covered else hl.cast(hl.Bool(), 1)

    def _scale(self, which: int) -> hl.Expr:
        return self._scales[part % self._layout.distinct * self._layout.quarter + lane, which, self._table]

    def _scaled(self, quarters: hl.Expr) -> hl.Expr:
        """The 16-bit half at `part`, from two quarters."""
        quarter, shifted = self._layout.quarter, self._in_registers("shifted", quarters)
        multiplier = self._scales[2 * part % self._layout.distinct * quarter + lane, MULTIPLIER, self._table]
        joined = shifted[lane % quarter, 2 * part + lane / quarter, *AT]
        return self._requantizing.scale(joined, multiplier, self._nothing())

    def _sum(self, start: hl.Expr, words: int, *first_word: hl.Var) -> hl.Func:
        """`start` and the dot products with this many words, at `HERE` and `first_word`."""
        taps, index = self._layout.window.x.filter, (*HERE, *first_word)
        # A mix of both kinds of dot product fills the packets best, unless loads fill them already.
        loads_fill = self._layout.together == 2 and self._layout.band == 1
        apart = words * taps * 2 // 3 if self._layout.machine.hvx and not loads_fill else 0

        def product(byte: hl.Expr, own_word: hl.Expr, tap: hl.Expr) -> hl.Expr:
            return self._product(byte, sum(first_word, own_word), tap)

        totals = dot_products(index, start, product, words, taps, apart, [row], self._wanted(part))
        for total in totals:
            total.update().unroll(part)
        self.registers += totals
        return totals[-1]

    def _product(self, byte: hl.Expr, word: hl.Expr, tap: hl.Expr) -> hl.Expr:
        tiling, layout, across = self._tiling, self._layout, self._layout.window.x
        pixel = across.source(first_pixel(tiling, period, tile), tap) - first_input(tiling, tile)
        within = first_lane(tiling, column) + part * layout.quarter
        if tiling.pixels > 1:
            within += within / layout.pixel * layout.skipped
        first = tiling.origin + pixel * layout.source.channels + within
        first = self._hide_alignment(first)
        dot = part % layout.distinct * layout.dots + (word * layout.band + row) * across.filter + tap
        return hl.widening_mul(
            self._words[(first + lane) * WORD + byte, layout.word_row(band, word), tile, batch],
            self._weights[lane * WORD + byte, dot, self._table],
        )

    # Workarounds for Halide and LLVM.

    def _nothing(self) -> hl.Expr:
        """A 0 to add to the clamp's constants, which LLVM would otherwise set up again in every turn of a loop.

        Where a quarter's weights need all the registers, they are set up for each column, after its sums.
        """
        return self._scales[0, MULTIPLIER, self._table if self._layout.together < 2 else 0] >> 16

    def _hide_alignment(self, first: hl.Expr) -> hl.Expr:
        """A load that is not aligned is cheaper, and needs fewer registers, if Halide cannot tell by how much."""
        layout = self._layout
        if not layout.machine.hvx:
            return first
        hidden = not_carried(period if self._tiling.along_rows else band)
        return first + hl.select(first % layout.quarter == 0, hidden, hidden / layout.lanes)
