"""The depthwise schedule and generator."""

import halide as hl

from hexrig_kernels.depthwise.algorithm import AT, Filtering, lane, pad_and_sign, place
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.gather_plan import Runs
from hexrig_kernels.generating import Clamped, Windowed
from hexrig_kernels.machine import HVX_THREADS, Machine, require_dense
from hexrig_kernels.requantize import OutputRange
from hexrig_kernels.rows import last_update, write_rows
from hexrig_kernels.shape import Tensor, batch, channel, x, y
from hexrig_kernels.strips import (
    PARALLEL_BYTES,
    SCRATCH_BYTES,
    keep_for_strip,
    prefetch_strip,
    split_into_strips,
    strip_height,
    task,
)

# Strips this short mostly copy each other's rows and load the same weights.
SHORT_STRIP = 3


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
    result, machine, down = layout.result, layout.machine, layout.window.y
    short_rows = result.row < layout.lanes
    padded = pad_and_sign(source, input_zero, layout)
    filtering, filtered = Filtering(layout, padded, weights, scales, clamp), hl.Func("filtered")
    filtered[AT] = filtering.in_16_bits() if narrow else filtering.in_32_bits()

    r = hl.RDom([(0, layout.lanes), (0, layout.steps), (0, layout.columns)], "vectors")
    if short_rows:
        whole_row = Runs(1, 1, result.row, 0)
        stage = write_rows(output, result, whole_row, lambda along, _: filtered[along, 0, 0, y, batch], machine)
        filtered.compute_at(output, y).bound(lane, 0, layout.lanes).vectorize(lane)
    else:
        output[channel, x, y, batch] = hl.undef(hl.UInt(8))
        output[*result.locate(place(layout, r.x, r.y, r.z)), y, batch] = filtered[r.x, r.y, r.z, y, batch]
        stage = last_update(output).allow_race_conditions().vectorize(r.x).never_partition([r.y, r.z])

    work, overlap = result.size * layout.window.taps, max(down.span - down.stride, 0) * padded.pitch
    pass_bytes = [layout.steps * layout.lanes * each.type().bytes() for each in filtering.passes]
    fitting = strip_height(result, work, down.stride * padded.pitch + sum(pass_bytes), overlap)
    small_map = fitting <= SHORT_STRIP and down.reach(result.height) * padded.pitch <= 2 * SCRATCH_BYTES
    if not rows and small_map and layout.columns >= HVX_THREADS and work >= PARALLEL_BYTES:
        # The threads share the columns of one padded image.
        rows, thread = result.height, hl.RVar("share")
        stage.rename(batch, task).reorder(r.x, r.y, y, r.z)
        stage.split(r.z, thread, r.z, layout.columns // HVX_THREADS, hl.TailStrategy.GuardWithIf).parallel(thread)
        machine.place(stage.never_partition([y, thread, task]))
    else:
        rows, thread = rows or fitting, task
        split_into_strips(stage, rows, work, machine)
        if not short_rows:
            stage.reorder(r.x, r.y, y, r.z)
    keep_for_strip(padded.func, output, down.reach(rows) * padded.pitch, machine)
    prefetch_strip(stage, padded.copies, source, down.reach(rows), layout.source.row, machine)
    for each, size in zip(filtering.passes, pass_bytes, strict=True):
        keep_for_strip(each, output, rows * size, machine)
        each.compute_at(output, task if short_rows else r.z).hoist_storage(output, thread)
        each.vectorize(lane).never_partition_all()


@hl.generator(name="depthwise")
class Depthwise(Windowed, Clamped):
    """Its inputs are `input`, the two tables of `Packed`, and the scalar `input_zero`."""

    narrow = hl.GeneratorParam(False)
    blocked = hl.GeneratorParam(False)

    def configure(g: hl.Generator) -> None:
        g.add_input("input", hl.InputBuffer(hl.UInt(8), 4))
        g.add_input("packed_weights", hl.InputBuffer(hl.Int(8), 3))
        g.add_input("packed_scales", hl.InputBuffer(hl.UInt(8) if g.narrow else hl.Int(32), 3))
        g.add_input("input_zero", hl.InputScalar(hl.UInt(8)))
        g.add_output("output", hl.OutputBuffer(hl.UInt(8), 4))

    def generate(g: hl.Generator) -> None:
        layout = Layout(g.shape(), g.window(), Machine.of(g.target()), g.blocked)
        inputs = g.input, g.packed_weights, g.packed_scales, hl.Expr(g.input_zero)
        depthwise(*inputs, g.output, layout, g.clamp(), narrow=g.narrow, rows=g.strip)
        require_dense(g.input, layout.source.extents)
        require_dense(g.packed_weights, (layout.lanes, layout.window.taps, layout.slabs * layout.columns))
        require_dense(g.packed_scales, (layout.lanes, 4 if g.narrow else 3, layout.slabs * layout.columns))
        require_dense(g.output.output_buffer(), layout.result.extents)
