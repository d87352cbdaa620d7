"""Fetches a task's weights, input and residual into the L2 cache."""

import math
from typing import NamedTuple

import halide as hl

from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.loops import Loops
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, block, image
from hexrig_kernels.hvx.funcs import prefetch_region
from hexrig_kernels.machine import HVX_BYTES, PREFETCH_BYTES, WEIGHT_BYTES

line, strip = hl.vars("line strip")


class Fetch(NamedTuple):
    """`lines` lines of about `size` bytes. `offset` may use `line`, and in a task `strip`, `image` and `block`."""

    tensor: Flat
    offset: hl.Expr
    size: int
    lines: int = 1
    level: str = "task"


def prefetch(
    output: hl.Func,
    loops: Loops,
    source: Flat,
    residual: Flat | None,
    constants: Constants,
    tiling: Tiling,
    tasks: Tasks,
) -> hl.Expr:
    """Have each task first ask for its weights and its strip. Returns a 0 that the output must use."""
    weights, block_bytes = Flat(constants.weights, tiling.weights_extents), tiling.block_bytes
    if tasks.by_block:
        wanted = {"input": Fetch(source, hl.Expr(0), WEIGHT_BYTES, level="whole")}
        if not tiling.is_deep:
            wanted["weights"] = Fetch(weights, block * block_bytes, block_bytes)
    else:
        wanted = {"input": _input_strip(source, tiling, tasks)}
        wanted["weights"] = Fetch(weights, hl.Expr(0), tiling.blocks * block_bytes, level="whole")
    if residual:
        wanted["residual"] = _output_strip(residual, tiling, tasks)

    total = hl.Expr(0)
    for name, fetch in wanted.items():
        hint = _hint(f"{output.name()}_fetch_{name}", fetch, constants.zero).compute_at(output, loops[fetch.level])
        own = loops["strip"], loops["image"], loops["block"] if tasks.by_block else 0
        total += hint[0, *(own if fetch.level == "task" else (0, 0, 0))]
    return total


def weights_fetcher(name: str, constants: Constants, tiling: Tiling) -> hl.Func:
    """A Func that fetches one pass's weights wherever it is computed. Its `strip` counts the passes."""
    weights, passes = Flat(constants.weights, tiling.weights_extents), Passes(tiling)
    return _hint(name, Fetch(weights, block * tiling.block_bytes + passes.start(strip), passes.size), constants.zero)


def _input_strip(source: Flat, tiling: Tiling, tasks: Tasks) -> Fetch:
    down, across, shape = tiling.window.y, tiling.window.x, tiling.input
    rows = down.reach(tasks.rows)
    # A section's rows lie apart.
    parts, size = (1, rows * tiling.source_row) if tiling.sections == 1 else (rows, tiling.reach)
    top = hl.clamp(down.source(strip * tasks.rows, 0) + line % parts, 0, shape.height - 1)
    left = hl.clamp(across.source(tiling.section_start(image) * tiling.fold, 0), 0, shape.width - 1)
    return Fetch(source, tiling.input_offset(top, line // parts, image, left), size, parts * tiling.all_slabs)


def _output_strip(tensor: Flat, tiling: Tiling, tasks: Tasks) -> Fetch:
    parts, slabs = 1 if tiling.sections == 1 else tasks.rows, tiling.channels // tiling.column_bytes
    top = hl.min(strip * tasks.rows + line % parts, tiling.rows - 1)
    offset = tiling.output_row(top, image) + line // parts * Stores(tiling).slab_bytes
    return Fetch(tensor, offset, tasks.rows // parts * tiling.columns * tiling.column_bytes, parts * slabs)


def _hint(name: str, fetch: Fetch, zero: hl.Expr) -> hl.Func:
    """A Func that is always 0, and does the fetch wherever it is computed.

    Halide prefetches the box that a loop reads, and cannot see that through flat offsets. So this Func reads two
    corners, under a condition that proves false only after the prefetch is in place. `zero` is 0 at run time.
    """
    hint, tensor = hl.Func(name), fetch.tensor.tensor
    first, last = _corners(fetch)
    never = hl.unsafe_promise_clamped(zero, 0, 0) != zero
    hint[line, strip, image, block] = hl.select(never, hl.i32(tensor[*first] + tensor[*last]), 0)
    prefetch_region(hint.bound(line, 0, fetch.lines), tensor, line)
    return hint


def _corners(fetch: Fetch) -> tuple[list[hl.Expr | int], list[hl.Expr | int]]:
    extents = fetch.tensor.extents
    # Leaving out the last byte of each pixel keeps the box two-dimensional, and so lets it be larger.
    by_pixel = HVX_BYTES <= extents[0] <= PREFETCH_BYTES < fetch.size
    size = min(fetch.size, PREFETCH_BYTES * (extents[0] if by_pixel else 1))
    outer = max(index for index in range(len(extents)) if math.prod(extents[:index]) <= size)
    slices = min(size // math.prod(extents[:outer]), extents[outer])
    start, *beyond = fetch.tensor.true_coordinates(fetch.offset)[outer:]
    start = hl.min(start, extents[outer] - slices)
    ends = [extent - 1 - (by_pixel and index == 0) for index, extent in enumerate(extents[:outer])]
    return [*[0] * outer, start, *beyond], [*ends, start + slices - 1, *beyond]
