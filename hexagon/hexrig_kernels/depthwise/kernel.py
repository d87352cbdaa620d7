"""The depthwise schedule and generator."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import halide as hl

from hexrig_kernels.depthwise.algorithm import (
    Filtering,
    Operands,
    Requantizing,
    band,
    first_lane,
    first_pixel,
    part,
    period,
    row,
)
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.packing import packed_extents
from hexrig_kernels.depthwise.registers import Strips, choose_strips, filter_in_registers
from hexrig_kernels.depthwise.tiling import Tiling, choose_tiling
from hexrig_kernels.depthwise.words import lane, make_words
from hexrig_kernels.hvx.funcs import last_update
from hexrig_kernels.hvx.gather_plan import Runs
from hexrig_kernels.hvx.generating import Strip, read_params, with_params
from hexrig_kernels.hvx.rows import keep_in_order, write_rows
from hexrig_kernels.hvx.strips import prefetch, scratch_memory, share
from hexrig_kernels.machine import WORD, Machine, ceil_div, require_dense
from hexrig_kernels.requantize import Method, OutputRange
from hexrig_kernels.shape import Shape, Tensor, batch, channel, position, x, y
from hexrig_kernels.window import Window

Loop: TypeAlias = hl.Var | hl.RVar


class Stores(NamedTuple):
    """The Func that takes the computed vectors, and its loops from the inside out."""

    func: hl.Func
    lane: Loop
    row: Loop
    period: Loop
    band: Loop
    column: Loop
    tile: Loop


def depthwise(
    source: Tensor,
    weights: Tensor,
    scales: Tensor,
    input_zero: hl.Expr,
    output: hl.Func,
    layout: Layout,
    clamp: OutputRange,
    *,
    rows: int = 0,
    wide: bool = False,
    method: Method = Method.PRODUCT,
) -> None:
    """Define and schedule `output`, from the tables of `Packed`. `rows` overrides the height of a strip.

    A `wide` output has 16 bits, and `method` is that of the `Rescale` which was packed.
    """
    operands, requantizing = Operands(source, weights, scales, input_zero), Requantizing(clamp, wide, method)
    bands = min(ceil_div(rows, layout.band), layout.bands)
    if layout.in_registers:
        filter_in_registers(operands, output, Strips(layout, bands) if rows else choose_strips(layout), requantizing)
        return
    tiling, machine = choose_tiling(layout), layout.machine
    if rows:
        tiling = replace(tiling, strip=bands)
    words = make_words(source, input_zero, tiling)
    filtering = Filtering(tiling, words, operands, requantizing)
    stores, strips = (_store_directly if layout.direct else _store_through_scratch)(filtering.result, output, tiling)

    reads = layout.window.y.reach(tiling.strip * layout.band) * layout.source.row
    task = share(last_update(output), strips, tiling.tasks, reads, [], machine, tiling.work)

    def keep(scratch: hl.Func, consumer: hl.Func, loop: Loop, rows: hl.Var, height: int, row_bytes: int) -> None:
        scratch.compute_at(consumer, loop).hoist_storage(output, task).bound_storage(rows, height)
        scratch.store_in(scratch_memory(height * row_bytes, machine))

    keep(words, stores.func, stores.tile, y, layout.word_rows(tiling.strip), tiling.pitch * WORD)
    if not layout.direct:
        keep(stores.func, output, strips, y, tiling.strip, layout.band * tiling.computed_pitch << wide)
    if tiling.kept_bytes:
        keep(filtering.kept, stores.func, stores.column, band, tiling.strip, tiling.kept_bytes)
        _schedule_passes(filtering, tiling)
    stage = last_update(stores.func).vectorize(stores.lane).unroll(stores.row)
    stage.never_partition_all().partition(stores.column, hl.Partition.Auto)
    prefetch(stage, source, stores.tile, 0, machine)
    _in_registers(filtering.registers, hl.LoopLevel(stores.func, stores.period))


def _store_directly(filtered: hl.Func, output: hl.Func, tiling: Tiling) -> tuple[Stores, Loop]:
    """Store each computed vector into the output. Also returns the loop over the strips of all images."""
    layout, result = tiling.layout, tiling.layout.result
    # Halide cannot tell that these loops may be reordered, so they are made in their final order.
    turns = tiling.periods // tiling.unrolled
    inner = [turns, tiling.strip] if tiling.along_rows else [tiling.strip, turns]
    extents = [layout.lanes, layout.band, tiling.unrolled, *inner, tiling.columns, tiling.tiles, tiling.strips]
    r = hl.RDom([(0, extent) for extent in [*extents, result.batch]], "vectors")
    lanes, rows, periods, inner, outer, columns, tiles, strips, images = (r[index] for index in range(r.dimensions()))
    turn, bands = (inner, outer) if tiling.along_rows else (outer, inner)
    which_period, which_band = turn * tiling.unrolled + periods, strips * tiling.strip + bands
    if layout.bands % tiling.strip:
        r.where(which_band < layout.bands)
        which_band = hl.min(which_band, layout.bands - 1)
    # From the bottom up: a last row that is alone in its band is stored twice, and rightly the second time.
    which_row = layout.band - 1 - rows
    down = which_band * layout.band + which_row
    if result.height % layout.band:
        down = hl.min(down, result.height - 1)
    along = first_pixel(tiling, which_period, tiles) * layout.pixel + first_lane(tiling, columns) + lanes
    output[channel, x, y, batch] = hl.undef(filtered.type())
    output[*result.locate(along), down, images] = filtered[
        lanes, which_row, which_period, which_band, columns, tiles, images
    ]
    fused = hl.RVar("strip")
    last_update(output).allow_race_conditions().unroll(periods).fuse(strips, images, fused)
    if tiling.shares_tiles:
        last_update(output).fuse(tiles, fused, fused)
        tiles = fused
    return Stores(output, lanes, rows, periods, bands, columns, tiles), fused


def _store_through_scratch(filtered: hl.Func, output: hl.Func, tiling: Tiling) -> tuple[Stores, Loop]:
    """Gather the output from scratch, for rows that are shorter than a vector or have lanes between their pixels."""
    layout, computed = tiling.layout, hl.Func("computed")
    extents = (
        layout.lanes,
        layout.band,
        tiling.unrolled,
        tiling.periods // tiling.unrolled,
        tiling.columns,
        tiling.tiles,
    )
    r = hl.RDom([(0, extent) for extent in extents], "vectors")
    lanes, rows, periods, turn, columns, tiles = (r[index] for index in range(r.dimensions()))
    which_period = turn * tiling.unrolled + periods
    along = first_pixel(tiling, which_period, tiles) * layout.pixel + first_lane(tiling, columns) + lanes
    computed[position, row, y, batch] = hl.undef(filtered.type())
    keep_in_order(computed, layout.machine)
    computed[layout.lanes + along, rows, y, batch] = filtered[lanes, rows, which_period, y, columns, tiles, batch]
    computed.bound(position, 0, tiling.computed_pitch).bound(row, 0, layout.band)
    loops = (turn, y) if tiling.along_rows else (y, turn)
    last_update(computed).allow_race_conditions().reorder(lanes, rows, periods, *loops, columns, tiles).unroll(periods)

    runs, strip = Runs(layout.result.width, 1, layout.result.channels, layout.pixel), hl.Var("strip")
    where = y % layout.band, y / layout.band, batch
    stage = write_rows(output, layout.result, runs, lambda at, _: computed[layout.lanes + at, *where], layout.machine)
    stage.split(y, strip, y, tiling.strip * layout.band, hl.TailStrategy.GuardWithIf)
    stage.fuse(strip, batch, strip).never_partition([y])
    return Stores(computed, lanes, rows, periods, y, columns, tiles), strip


def _schedule_passes(filtering: Filtering, tiling: Tiling) -> None:
    layout, kept, turn = tiling.layout, filtering.kept, hl.Var("turn")
    loops = (turn, band) if tiling.along_rows else (band, turn)
    kept.reorder_storage(lane, part, row, *((period, band) if tiling.along_rows else (band, period)))
    stage = kept.update().split(period, turn, period, tiling.unrolled, hl.TailStrategy.RoundUp)
    stage.reorder(lane, row, period, *loops, filtering.passes.x, part)
    if layout.together == 2:
        stage.unroll(part)
    stage.vectorize(lane).unroll(row).unroll(period).never_partition_all()
    _in_registers(filtering.kept_registers, hl.LoopLevel(kept, period))


def _in_registers(funcs: list[hl.Func], level: hl.LoopLevel) -> None:
    for each in funcs:
        each.compute_at(level).store_in(hl.MemoryType.Register).vectorize(lane).unroll(part).unroll(row)


@dataclass(frozen=True)
class Storage:
    """Whether the input and the output are in the blocked layout."""

    blocked: bool = False


@hl.generator(name="depthwise")
@with_params(Shape, Window, OutputRange, Storage, Strip)
class Depthwise:
    """The generator of `depthwise`. Its inputs are the image, the two tables of `Packed`, and `input_zero`."""

    input = hl.InputBuffer(hl.UInt(8), 4)
    packed_weights = hl.InputBuffer(hl.Int(8), 3)
    packed_scales = hl.InputBuffer(hl.Int(32), 3)
    input_zero = hl.InputScalar(hl.UInt(8))
    wide, method = hl.GeneratorParam(False), hl.GeneratorParam(0)

    def configure(g: hl.Generator) -> None:
        g.add_output("output", hl.OutputBuffer(hl.UInt(16 if g.wide else 8), 4))

    def generate(g: hl.Generator) -> None:
        layout = Layout(read_params(g, Shape), read_params(g, Window), Machine.of(g.target()), g.blocked)
        inputs = g.input, g.packed_weights, g.packed_scales, hl.Expr(g.input_zero)
        clamp = read_params(g, OutputRange)
        depthwise(*inputs, g.output, layout, clamp, rows=g.strip, wide=g.wide, method=Method(g.method))
        require_dense(g.input, layout.source.extents)
        for table, extents in zip((g.packed_weights, g.packed_scales), packed_extents(layout), strict=True):
            require_dense(table, extents)
        require_dense(g.output.output_buffer(), layout.result.extents)
