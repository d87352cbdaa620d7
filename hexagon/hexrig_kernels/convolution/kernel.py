"""Puts a convolution together: its loops, its tasks and its prefetches."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.accumulator import Constants, accumulate, pixel, tile
from hexrig_kernels.convolution.choice import WEIGHT_BYTES, Tasks
from hexrig_kernels.convolution.packing import SHIFT
from hexrig_kernels.convolution.staging import Rows
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, block, image, lane, row
from hexrig_kernels.convolution.window_sums import WindowSums
from hexrig_kernels.machine import HVX_THREADS, ceil_div
from hexrig_kernels.requantize import OutputRange, ResidualTerm, narrow, scale, to_byte
from hexrig_kernels.strips import STACK_BYTES

piece, strip, part = hl.vars("piece strip part")


@dataclass(frozen=True)
class ResidualInput:
    """A tensor of the output's shape to add, with `Residual.multiplier` and `Residual.offset` as int16."""

    values: Flat
    multiplier: hl.Expr
    offset: hl.Expr


class _Loops:
    """The loops over the output. Halide does not reorder those of a scatter, so they are declared in their order."""

    def __init__(self, tiling: Tiling, tasks: Tasks) -> None:
        tiles = ceil_div(tiling.tiles, tasks.segments)
        extents = {"lane": tiling.piece, "piece": tiling.pieces}
        extents |= {} if tasks.by_block else {"block": tiling.blocks}
        extents |= {"tile": tiles, "row": tasks.rows, "segment": tasks.segments}
        extents |= {"strip": ceil_div(tiling.rows, tasks.rows), "image": tiling.input.batch}
        extents |= {"block": tiling.blocks, "whole": 1}
        domain = hl.RDom([(0, extent) for extent in extents.values()], "out")
        self._loops = {name: domain[index] for index, name in enumerate(extents)} | {"task": hl.RVar("task")}
        self.tile = hl.min(self["segment"] * tiles + self["tile"], tiling.tiles - 1)
        self.row = self["strip"] * tasks.rows + self["row"]
        if tiling.rows % tasks.rows:
            domain.where(self.row < tiling.rows)
            self.row = hl.min(self.row, tiling.rows - 1)

    def __getitem__(self, name: str) -> hl.RVar:
        return self._loops[name]


def convolve(
    source: Flat,
    result: Flat,
    tiling: Tiling,
    constants: Constants,
    output_range: OutputRange,
    residual: ResidualInput | None = None,
    *,
    traced: bool = False,
) -> None:
    """Define and schedule `result`'s Func. When `traced`, it is stored by its true coordinates, which is slower."""
    output, name, tasks = result.tensor, result.tensor.name(), Tasks.of(tiling)
    rows = Rows(f"{name}_padded", source, tiling, constants.input_zero)
    sums = WindowSums(name, rows, tiling, constants.zero) if tiling.dot.unsigned_weights else None
    accumulator = accumulate(name, rows, sums, constants, tiling)
    totals = _close_up(name, accumulator, tiling) if tiling.closes_up else accumulator
    narrowed = _narrow(name, totals, constants, tiling)

    loops = _Loops(tiling, tasks)
    which, start = loops["block"], tiling.piece_start(loops["piece"])
    offset = tiling.output_row(loops.row, loops["image"]) + tiling.first_column(loops.tile) * tiling.channels
    offset += (
        (start if tiling.is_dense else loops["piece"] * tiling.channels) + tiling.first_channel(which) + loops["lane"]
    )
    counter = loops.tile + loops.row + which
    # Small work lies in the cache already, or would not wait for long.
    if tiling.dot.machine.hvx and tasks.parallel:
        counter += _prefetch(output, loops, source, residual, constants, tiling, tasks)
    scaled = scale(
        narrowed[loops["lane"], loops["piece"], loops.tile, loops.row, loops["image"], which],
        constants.multipliers[_in_table(tiling, start, loops["lane"]), which + constants.nothing(counter)],
    )
    term = ResidualTerm(residual.values[offset], residual.multiplier, residual.offset) if residual else None
    value = to_byte(scaled, output_range, term, nothing=constants.nothing(counter))
    output[*(hl.Var(f"d{index}") for index in range(len(result.extents)))] = hl.undef(hl.UInt(8))
    output[result.true_coordinates(offset) if traced else result.coordinates(offset)] = value

    _schedule_tasks(output.update(), loops, tiling, tasks)
    for func in accumulator, totals, narrowed:
        func.compute_at(output, loops["tile" if tasks.by_block else "block"])
    # Unrolled, a residual's arithmetic, or a different mask for each store, would need more registers than are left.
    mask_period = tiling.dot.machine.vector_bytes if tiling.dot.machine.hvx else tiling.dot.lanes
    if not residual and (tiling.is_dense or tiling.channels % mask_period == 0):
        output.update().unroll(loops["piece"])
    _schedule_preparation(output, loops, rows, sums, tiling, tasks)
    for operand in [source, residual.values] if residual else [source]:
        operand.fix_layout()


def _close_up(name: str, accumulator: hl.Func, tiling: Tiling) -> hl.Func:
    """Drop the lanes that hold no channel, by storing each column's accumulators over the end of the last one's."""
    closed, lanes = hl.Func(f"{name}_closed_up"), tiling.dot.lanes
    r = hl.RDom([(0, lanes), (0, tiling.vectors), (0, tiling.pixels)], "close")
    closed[lane, pixel, tile, row, image, block] = hl.undef(accumulator.type())
    value = accumulator[r.y * lanes + r.x, r.z, tile, row, image, block]
    closed[r.z * tiling.stored + r.y * lanes + r.x, 0, tile, row, image, block] = value
    closed.update().allow_race_conditions().vectorize(r.x).unroll(r.y).unroll(r.z)
    # Unaligned loads reach into the next vector.
    return closed.bound(lane, 0, tiling.pixels * tiling.block + 2 * lanes).store_in(hl.MemoryType.Stack)


def _narrow(name: str, totals: hl.Func, constants: Constants, tiling: Tiling) -> hl.Func:
    start, counter = tiling.piece_start(piece), tile + row + block
    at = start + lane
    if tiling.closes_up:
        # Left to itself, LLVM would replace the overlapping stores with far slower shuffles.
        at += constants.nothing(counter) * tiling.dot.lanes
    # Where columns share a vector, its lanes run on into the next column.
    total = totals[hl.unsafe_promise_clamped(at, 0, tiling.block - 1), 0, tile, row, image, block]
    shift = constants.offsets[_in_table(tiling, start, lane), SHIFT, block + constants.nothing(counter)]
    narrowed = hl.Func(f"{name}_narrowed")
    narrowed[lane, piece, tile, row, image, block] = narrow(hl.i32(total), shift)
    # Narrowing the whole tile first frees half of its registers for the constants that follow.
    return narrowed.vectorize(lane).unroll(piece).align_storage(lane, tiling.dot.machine.vector_bytes)


def _in_table(tiling: Tiling, start: hl.Expr, index: hl.Expr) -> hl.Expr:
    return start % tiling.stored + index if tiling.is_dense else index


def _schedule_tasks(stage: hl.Stage, loops: _Loops, tiling: Tiling, tasks: Tasks) -> None:
    task = loops["task"]
    stage.allow_race_conditions().vectorize(loops["lane"])
    stage.fuse(loops["segment"], loops["strip"], task).fuse(task, loops["image"], task)
    if tasks.by_block:
        stage.fuse(task, loops["block"], task)
    if tasks.parallel:
        stage.parallel(task)
    if tiling.dot.machine.offload:
        stage.hexagon(loops["whole"])
    stage.never_partition_all()


def _schedule_preparation(
    output: hl.Func, loops: _Loops, rows: Rows, sums: WindowSums | None, tiling: Tiling, tasks: Tasks
) -> None:
    """Pad the input and sum its windows: once for all tasks if they share it, else in each."""
    shared = tasks.by_block
    in_parallel = shared and tasks.parallel and tiling.rows > 1

    def store(func: hl.Func, size: int) -> None:
        func.store_in(hl.MemoryType.Stack if size <= STACK_BYTES and not shared else hl.MemoryType.Heap)

    def share_rows(stage: hl.Func | hl.Stage, count: int) -> None:
        stage.split(row, part, row, ceil_div(count, HVX_THREADS), hl.TailStrategy.GuardWithIf).parallel(part)

    if rows.copy is not None:
        rows.copy.compute_at(output, loops["whole" if shared else "task"])
        store(rows.copy, tiling.window.y.reach(tasks.rows) * rows.pitch)
        if in_parallel and rows.pixel_copy:
            share_rows(rows.pixel_copy, tiling.window.y.reach(tiling.rows))
    if sums:
        sums.func.compute_at(output, loops["whole" if shared else "row"])
        store(sums.func, sums.row_bytes)
        if in_parallel:
            share_rows(sums.func, tiling.rows)


def _prefetch(
    output: hl.Func,
    loops: _Loops,
    source: Flat,
    residual: ResidualInput | None,
    constants: Constants,
    tiling: Tiling,
    tasks: Tasks,
) -> hl.Expr:
    """Each task first asks for its weights and its strip. Returns a 0 that the output must use."""
    down, weights = tiling.window.y, Flat(constants.weights, tiling.weights_extents)
    first, block_bytes = strip * tasks.rows, tiling.block * tiling.depth
    top = tiling.input_offset(hl.clamp(first * down.stride - down.before, 0, tiling.input.height - 1), image)
    if tasks.by_block:
        wanted = [("input", source, hl.Expr(0), WEIGHT_BYTES, "whole")]
        wanted.append(("weights", weights, block * block_bytes, block_bytes, "task"))
    else:
        wanted = [
            (
                "input",
                source,
                top,
                down.reach(tasks.rows) * tiling.source_row,
                "task",
            )
        ]
        wanted.append(("weights", weights, hl.Expr(0), tiling.blocks * block_bytes, "whole"))
    if residual:
        size = tasks.rows * tiling.columns * tiling.channels
        wanted.append(("residual", residual.values, tiling.output_row(first, image), size, "task"))

    total = hl.Expr(0)
    for name, tensor, offset, size, level in wanted:
        hint = tensor.prefetcher(f"{output.name()}_fetch_{name}", offset, size, (strip, image, block), constants.zero)
        hint.compute_at(output, loops[level])
        own = loops["strip"], loops["image"], loops["block"] if tasks.by_block else 0
        total += hint[own] if level == "task" else hint[0, 0, 0]
    return total
