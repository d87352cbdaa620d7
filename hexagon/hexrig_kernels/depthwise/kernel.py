"""The depthwise algorithm and its schedule."""

from collections.abc import Callable

import halide as hl

from hexrig_kernels.depthwise.arithmetic import FRACTION_BITS, SIGN_OFFSET, halving_sum
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.gather import Runs, hidden_zero
from hexrig_kernels.generating import Windowed
from hexrig_kernels.machine import Machine, ceil_div, require_dense
from hexrig_kernels.requantize import OutputRange, requantize
from hexrig_kernels.rows import PaddedRows, last_update, write_rows
from hexrig_kernels.shape import Tensor, batch, channel, x, y
from hexrig_kernels.strips import keep_for_strip, prefetch_strip, split_into_strips, strip_height

# The most vectors of weights that stay in registers beside everything else.
RESIDENT_TAPS = 12

lane, step, column, twin = hl.vars("lane step column twin")


def depthwise(
    source: Tensor,
    weights: Tensor,
    scales: Tensor,
    input_zero: hl.Expr,
    output: hl.Func,
    layout: Layout,
    clamp: OutputRange,
    *,
    narrow: bool,
    rows: int = 0,
) -> None:
    """Define and schedule `output`, from the tables of `Packed`. `rows` overrides the height of a strip."""
    shape, result, machine = layout.input, layout.output, layout.machine
    across, down = layout.window.x, layout.window.y

    def signed(value: hl.Expr) -> hl.Expr:
        return hl.i8(value ^ SIGN_OFFSET)

    padded = PaddedRows("padded", shape, layout.window.x, result.width, machine)
    padded.define(
        lambda along: signed(
            source[*shape.locate(along, overshoot=machine.hvx), hl.clamp(y, 0, shape.height - 1), batch]
        ),
        signed(input_zero),
        present=(y >= 0) & (y < shape.height),
    )

    def place(lane: hl.Expr, step: hl.Expr, column: hl.Expr) -> hl.Expr:
        within = hl.min(column * layout.lanes, layout.last_column)
        return hl.min(step * layout.step, result.row - layout.step) + within + lane

    # Two rows share each load of the weights that do not fit in registers.
    streamed = layout.window.taps > RESIDENT_TAPS
    block = 2 if narrow and streamed and result.height > 1 and result.row >= layout.lanes else 1

    def operands(tap_x: int, tap_y: int | hl.Expr) -> tuple[hl.Expr, hl.Expr]:
        along, tap = place(lane, step, column) + padded.tap(tap_x), tap_y * across.filter + tap_x
        if machine.hvx and not layout.is_aligned(layout.step):
            along += hidden_zero(y / block) * ((tap_y + y % block * down.stride) * across.filter + tap_x)
        if machine.hvx and streamed:
            # LLVM would load them before the loop all the same, and spill them.
            tap += hidden_zero(y / block + step)
        return padded.func[along, down.source(y, tap_y), batch], weights[lane, tap, column]

    requantized, total = hl.Func("requantized"), None
    at = lane, step, column, y, batch
    if narrow:
        requantized[at] = _in_16_bits(operands, scales, layout, clamp)
    else:
        total = _sum_in_32_bits(operands, scales, layout)
        requantized[at] = requantize(total[at], scales[lane, 2, column], hl.i16(scales[lane, 0, column]), clamp)

    if result.row < layout.lanes:
        whole_row = Runs(1, 1, result.row, 0)
        stage = write_rows(output, result, whole_row, lambda along, _: requantized[along, 0, 0, y, batch], machine)
        requantized.compute_at(output, y).bound(lane, 0, layout.lanes).vectorize(lane)
        each_vector = requantized, step
    else:
        r = hl.RDom([(0, layout.lanes), (0, ceil_div(result.row, layout.step)), (0, layout.columns)], "vectors")
        output[channel, x, y, batch] = hl.undef(hl.UInt(8))
        output[*result.locate(place(r.x, r.y, r.z)), y, batch] = requantized[r.x, r.y, r.z, y, batch]
        stage = last_update(output).allow_race_conditions().vectorize(r.x).never_partition([r.y, r.z])
        each_vector = output, r.y
    if total is not None:
        total.compute_at(*each_vector)

    work, overlap = result.size * layout.window.taps, max(down.span - down.stride, 0) * padded.pitch
    rows = rows or strip_height(result, work, down.stride * padded.pitch, overlap, block)
    split_into_strips(stage, rows, work, machine)
    if result.row >= layout.lanes:
        stage.reorder(r.x, r.y, y, r.z)
    if block > 1:
        stage.split(y, y, twin, block, hl.TailStrategy.GuardWithIf).reorder(r.x, twin, r.y).unroll(twin)
        stage.always_partition([y])
    keep_for_strip(padded.func, output, down.reach(rows) * padded.pitch, machine)
    prefetch_strip(stage, padded.copies, source, down.reach(rows), shape.row, machine)


Operands = Callable[[int, int | hl.Expr], tuple[hl.Expr, hl.Expr]]


def _in_16_bits(operands: Operands, scales: Tensor, layout: Layout, clamp: OutputRange) -> hl.Expr:
    # HVX widens bytes into even and odd lanes. Constants that are widened from bytes too need no shuffle to match.
    multiplier, offset = (
        hl.i16(scales[lane, low, column]) | hl.i16(scales[lane, low + 1, column]) << 8 for low in (0, 2)
    )
    width = layout.window.x.filter
    products = [hl.widening_mul(*operands(tap % width, tap // width)) for tap in range(layout.window.taps)]
    scaled = hl.rounding_mul_shift_right(halving_sum(products, hl.halving_add), multiplier, 15)
    return hl.clamp(hl.u8_sat(hl.saturating_add(scaled, offset) >> FRACTION_BITS), clamp.low, clamp.high)


def _sum_in_32_bits(operands: Operands, scales: Tensor, layout: Layout) -> hl.Func:
    """Halide makes each four products one dot product, where the target has those."""
    width, height = layout.window.x.filter, layout.window.y.filter
    together = height if layout.window.taps <= RESIDENT_TAPS else 1
    r = hl.RDom([(0, height // together)], "filter_rows")
    pairs = [operands(tap % width, r.x * together + tap // width) for tap in range(width * together)]
    total, at = hl.Func("total"), (lane, step, column, y, batch)
    total[at] = scales[lane, 1, column]
    total[at] += sum(hl.i32(hl.widening_mul(*pair)) for pair in pairs)
    total.store_in(hl.MemoryType.Register).vectorize(lane).update().reorder(lane, r.x).vectorize(lane)
    return total


@hl.generator(name="depthwise")
class Depthwise(Windowed):
    """Its inputs are `input`, the two tables of `Packed`, and the scalar `input_zero`."""

    output_zero = hl.GeneratorParam(0)
    output_min = hl.GeneratorParam(0)
    output_max = hl.GeneratorParam(255)
    narrow = hl.GeneratorParam(False)

    def configure(g: hl.Generator) -> None:
        g.add_input("input", hl.InputBuffer(hl.UInt(8), 4))
        g.add_input("packed_weights", hl.InputBuffer(hl.Int(8), 3))
        g.add_input("packed_scales", hl.InputBuffer(hl.UInt(8) if g.narrow else hl.Int(32), 3))
        g.add_input("input_zero", hl.InputScalar(hl.UInt(8)))
        g.add_output("output", hl.OutputBuffer(hl.UInt(8), 4))

    def generate(g: hl.Generator) -> None:
        layout = Layout(g.shape(), g.window(), Machine.of(g.target()))
        clamp = OutputRange(g.output_zero, g.output_min, g.output_max)
        inputs = g.input, g.packed_weights, g.packed_scales, hl.Expr(g.input_zero)
        depthwise(*inputs, g.output, layout, clamp, narrow=g.narrow, rows=g.strip)
        require_dense(g.input, layout.input.extents)
        require_dense(g.packed_weights, (layout.lanes, layout.window.taps, layout.columns))
        require_dense(g.packed_scales, (layout.lanes, 4 if g.narrow else 3, layout.columns))
        require_dense(g.output.output_buffer(), layout.output.extents)
