"""The depthwise algorithm, the same for every target."""

from dataclasses import dataclass, field, replace

import halide as hl

from hexrig_kernels.depthwise.arithmetic import FRACTION_BITS, SIGN_OFFSET, halving_sum
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.opaque import not_carried, unrelated
from hexrig_kernels.requantize import OutputRange, requantize
from hexrig_kernels.rows import PaddedRows
from hexrig_kernels.shape import Tensor, batch, y

# A large filter is summed in passes, so that each one's weights and addresses stay in registers.
PASS_TAPS = 16
LAST_PASS_TAPS = 12

lane, step, column = hl.vars("lane step column")
AT = lane, step, column, y, batch


def pad_and_sign(source: Tensor, input_zero: hl.Expr, layout: Layout) -> PaddedRows:
    shape, machine = layout.source, layout.machine

    def load(along: hl.Expr) -> hl.Expr:
        value = source[*shape.locate(along, overshoot=machine.hvx), hl.clamp(y, 0, shape.height - 1), batch]
        return hl.i8(value ^ SIGN_OFFSET)

    across = replace(layout.window.x, stride=layout.window.x.stride // layout.skip)
    padded = PaddedRows("padded", shape, across, (layout.result.width - 1) * layout.skip + 1, machine)
    padded.define(load, hl.i8(input_zero ^ SIGN_OFFSET), present=(y >= 0) & (y < shape.height))
    return padded


def place(layout: Layout, lane: hl.Expr, step: hl.Expr, column: hl.Expr, skip: int = 1) -> hl.Expr:
    """The position in an output row, or with `Layout.skip` in a padded row."""
    within = hl.min(column * layout.lanes, layout.last_column)
    return hl.min(step * layout.step, layout.result.row - layout.step) * skip + within + lane


@dataclass(frozen=True)
class Filtering:
    """Results at `AT`, from the tables of `Packed`. They read the sums in `passes`, each with its own weights."""

    layout: Layout
    padded: PaddedRows
    weights: Tensor
    scales: Tensor
    clamp: OutputRange
    passes: list[hl.Func] = field(default_factory=list)

    @property
    def _table(self) -> hl.Expr:
        return batch / self.layout.input.batch * self.layout.columns + column

    def in_16_bits(self) -> hl.Expr:
        # HVX widens bytes into even and odd lanes. Constants that are widened from bytes too need no shuffle to match.
        multiplier, offset = (
            hl.i16(self.scales[lane, low, self._table]) | hl.i16(self.scales[lane, low + 1, self._table]) << 8
            for low in (0, 2)
        )
        window = self.layout.window
        products = [self._product(*divmod(tap, window.x.filter)) for tap in range(window.taps)]
        scaled = hl.rounding_mul_shift_right(halving_sum(products, hl.halving_add, self._keep), multiplier, 15)
        return hl.clamp(hl.u8_sat(hl.saturating_add(scaled, offset) >> FRACTION_BITS), self.clamp.low, self.clamp.high)

    def in_32_bits(self) -> hl.Expr:
        """Halide makes each four products one dot product, where the target has those."""
        window, total = self.layout.window, hl.Func("total")
        width, bias = window.x.filter, self.scales[lane, 1, self._table]
        if window.taps <= LAST_PASS_TAPS:
            total[AT] = sum((hl.i32(self._product(*divmod(tap, width))) for tap in range(window.taps)), bias)
        else:
            r = hl.RDom([(0, window.y.filter)], "filter_rows")
            total[AT] = bias
            total[AT] += sum(hl.i32(self._product(r.x, tap)) for tap in range(width))
            total.update().reorder(lane, step, y, r.x).vectorize(lane).never_partition_all()
        self.passes.append(total)
        return requantize(
            total[AT], self.scales[lane, 2, self._table], hl.i16(self.scales[lane, 0, self._table]), self.clamp
        )

    def _keep(self, partial: hl.Expr, taps: int) -> hl.Expr:
        # Each unaligned tap needs an address register of its own.
        most = PASS_TAPS if self.layout.is_aligned(self.layout.step) else PASS_TAPS // 2
        left = self.layout.window.taps - most * len(self.passes)
        if not most // 2 < taps <= most or left <= LAST_PASS_TAPS:
            return partial
        kept = hl.Func("partial")
        kept[AT] = partial
        self.passes.append(kept)
        return kept[AT]

    def _product(self, tap_y: int | hl.Expr, tap_x: int) -> hl.Expr:
        layout, across, down = self.layout, self.layout.window.x, self.layout.window.y
        along, tap = (
            place(layout, lane, step, column, layout.skip) + self.padded.tap(tap_x),
            tap_y * across.filter + tap_x,
        )
        if layout.machine.hvx:
            along += not_carried(step if layout.steps > 1 else y)
            if not layout.is_aligned(layout.step):
                along += unrelated(tap)
        return hl.widening_mul(
            self.padded.func[along, down.source(y, tap_y), batch], self.weights[lane, tap, self._table]
        )
