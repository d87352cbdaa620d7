"""Fetches weights, input and residual into the L2 cache a little before they are needed.

A thread can have only three requests waiting, and a fourth drops the oldest. So the call starts with three, and each
later one comes after a row's or a tile's work.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import halide as hl

from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.loops import Loops
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import Flat, block, image, row
from hexrig_kernels.hvx.funcs import prefetch_region
from hexrig_kernels.hvx.opaque import not_carried
from hexrig_kernels.machine import (
    ADVISED_PREFETCH_BYTES,
    HVX_BYTES,
    HVX_THREADS,
    PREFETCH_BYTES,
    WEIGHT_BYTES,
    ceil_div,
)

line, tile = hl.vars("line tile")


class Fetch(NamedTuple):
    """About `size` values from `offset` on, in each of `lines` that lie `pitch` apart.

    `offset` may use `tile`, `row`, `image` and `block`. For a whole task, `row` is its first.
    """

    tensor: Flat
    offset: hl.Expr | int
    size: int
    lines: int = 1
    pitch: int = 0
    channels: int = 0
    """How many of each pixel's channels are wanted, or 0 for all."""


def prefetch(
    output: hl.Func,
    loops: Loops,
    source: Flat,
    residual: Flat | None,
    constants: Constants,
    tiling: Tiling,
    tasks: Tasks,
) -> hl.Expr:
    """Schedule all fetches. Returns a 0 that the output must use, or Halide drops them."""
    offsets = Flat(constants.offsets, tiling.offsets_extents)
    wanted = [("whole", Fetch(offsets, 0, math.prod(offsets.extents)))]
    if residual:
        wanted.append(("row", _residual(residual, tiling, tasks)))
    wanted += _input(source, tiling, tasks)
    wanted += _weights(Flat(constants.weights, tiling.weights_extents), tiling, tasks)

    own = loops["image"], loops["block"] if tasks.by_block else 0
    places = {"whole": (0, 0, 0, 0), "task": (0, loops["strip"] * tasks.rows, *own)}
    places |= {"row": (0, loops.row, *own), "tile": (loops["tile"], loops.row, *own)}
    total = hl.Expr(0)
    # Halide computes the Funcs of one loop in the order of their names.
    for index, (level, fetch) in enumerate(wanted):
        hint = fetcher(f"{output.name()}_fetch_{index}_{fetch.tensor.tensor.name()}", fetch, constants.zero)
        total += hint.compute_at(output, loops[level])[0, *places[level]]
    return kept_alive(total, constants.zero)


def kept_alive(hints: hl.Expr, zero: hl.Expr) -> hl.Expr:
    """A 0 that uses the values of some `fetcher`s. `zero` is 0 at run time."""
    # The mask is 0 to LLVM alone, which then drops the loads.
    return hl.unsafe_promise_clamped(hints & not_carried(zero & 1), 0, 0)


def weights_fetcher(name: str, constants: Constants, tiling: Tiling) -> hl.Func:
    """A Func that fetches one pass's weights wherever it is computed. Its `tile` counts the passes."""
    weights, passes = Flat(constants.weights, tiling.weights_extents), Passes(tiling)
    return fetcher(name, Fetch(weights, block * tiling.block_bytes + passes.start(tile), passes.size), constants.zero)


def _weights(weights: Flat, tiling: Tiling, tasks: Tasks) -> Iterator[tuple[str, Fetch]]:
    """The first blocks at the start. Each tile of a block then asks for its share of a later block."""
    size, rows = tiling.block_bytes, tiling.rows * tiling.images
    at_once = ceil_div(HVX_THREADS, ceil_div(tiling.rows, tasks.rows) * tiling.images)
    if not tasks.by_block or (at_once >= tiling.blocks and tiling.blocks * size <= WEIGHT_BYTES):
        yield "whole", Fetch(weights, 0, tiling.blocks * size)
    elif at_once * size <= WEIGHT_BYTES:
        yield "whole", Fetch(weights, 0, at_once * size)
        # The first tasks run beside the last of the block before, and three large blocks would overflow the cache.
        idle = max(rows - HVX_THREADS * tasks.rows, 0) if 3 * size > 2 * WEIGHT_BYTES else 0
        level, shares, share = "row", rows - idle, hl.max(image * tiling.rows + row - idle, 0)
        if size > shares * ADVISED_PREFETCH_BYTES:
            level, shares, share = "tile", shares * tiling.tiles, share * tiling.tiles + tile
        length = ceil_div(size, shares)
        yield level, Fetch(weights, (block + at_once) * size + share * length, length)
    elif not tiling.is_deep:
        yield "task", Fetch(weights, block * size, size)


def _input(source: Flat, tiling: Tiling, tasks: Tasks) -> Iterator[tuple[str, Fetch]]:
    """The first strips at the start. Each row then asks for what its thread's next task will read in its place."""
    down, shape, slabs = tiling.window.y, tiling.input, tiling.all_slabs
    pitch = math.prod(source.extents) // slabs
    if tasks.by_block:
        yield "whole", Fetch(source, 0, WEIGHT_BYTES)
    elif tiling.sections > 1:
        top = hl.clamp(down.source(row, 0), 0, shape.height - 1)
        left = tiling.window.x.source(tiling.section_start(image) * tiling.fold, 0)
        offset = tiling.input_offset(top, hl.Expr(0), image, hl.clamp(left, 0, shape.width - 1))
        lines = (down.reach(tasks.rows), tiling.source_row) if slabs == 1 else (slabs, pitch)
        yield "task", Fetch(source, offset, tiling.reach, *lines)
    else:
        ahead, size = HVX_THREADS * tasks.rows, down.stride * tiling.source_row
        yield "whole", Fetch(source, 0, down.reach(ahead) * tiling.source_row, slabs, pitch)
        if ahead < tiling.rows * tiling.images:
            top = down.source(row + ahead, 0) + down.span - down.stride
            yield "row", Fetch(source, tiling.input_offset(top, hl.Expr(0), image), size, slabs, pitch)


def _residual(residual: Flat, tiling: Tiling, tasks: Tasks) -> Fetch:
    """What a row adds to its results. The first tile's products leave time for it to arrive."""
    stores, none = Stores(tiling), hl.Expr(0)
    offset = stores.offset(none, none, row, image, block if tasks.by_block else none)
    channels, size = tiling.stored if tasks.by_block else tiling.channels, tiling.columns * tiling.column_bytes
    if channels < tiling.column_bytes and tiling.fold == 1:
        return Fetch(residual, offset, size, channels=channels)
    return Fetch(residual, offset, size, ceil_div(channels, tiling.column_bytes), stores.slab_bytes)


def fetcher(name: str, fetch: Fetch, zero: hl.Expr) -> hl.Func:
    """A Func that is always 0, and does the fetch wherever it is computed. `zero` is 0 at run time.

    Halide prefetches the box that a loop reads, and cannot see that through flat offsets. So this Func reads two
    corners, under a condition that proves false only after the prefetch is in place.
    """
    hint, tensor, box = hl.Func(name), fetch.tensor.tensor, _box(fetch)
    lines = 1 if box[-1] >= fetch.lines else fetch.lines
    first = _corner(fetch.offset + line * fetch.pitch, box, fetch.tensor.extents, zero)
    last = [each + size - 1 for each, size in zip(first, box, strict=True)]
    never = hl.unsafe_promise_clamped(zero, 0, 0) != zero
    hint[line, tile, row, image, block] = hl.select(never, hl.i32(tensor[*first] + tensor[*last]), 0)
    prefetch_region(hint.bound(line, 0, lines), tensor, line)
    return hint


def _corner(offset: hl.Expr, box: Sequence[int], extents: Sequence[int], zero: hl.Expr) -> list[hl.Expr]:
    """Where a box starts. It is moved inside the tensor, since an l2fetch faults if it starts in unmapped memory."""
    corner, rest = [], hl.clamp(offset, 0, math.prod(extents) - 1)
    for size, extent in zip(box, extents, strict=True):
        # Halide takes a remainder for its whole range, so it must not see that this is one.
        coordinate = rest - rest / extent * (extent + not_carried(zero))
        corner.append(hl.clamp(coordinate, 0, extent - size))
        rest /= extent
    return corner


def _box(fetch: Fetch) -> list[int]:
    """The extents of a box that covers the fetch, as far as one request can."""
    extents, size, most = fetch.tensor.extents, fetch.size, PREFETCH_BYTES // fetch.tensor.tensor.type().bytes()
    if size >= fetch.pitch > 0:
        size += (fetch.lines - 1) * fetch.pitch
    # Leaving out the last byte of each pixel keeps the box two-dimensional, and so lets it be larger.
    channels = fetch.channels or extents[0] - (HVX_BYTES <= extents[0] <= most < size)
    most *= extents[0] if channels < extents[0] <= most else 1
    # What may run on from one row into the next is fetched as whole rows, unless those are far longer.
    units = [math.prod(extents[:index]) for index in range(len(extents))]
    outer = max(index for index, unit in enumerate(units) if unit <= min(2 * size, most))
    slices = min(ceil_div(size, units[outer]) + 1, extents[outer], most // units[outer])
    box = [*extents[:outer], slices, *[1] * len(extents[outer + 1 :])]
    box[0] = min(box[0], channels)
    if size < fetch.pitch == units[-1] <= PREFETCH_BYTES and math.prod(box) < fetch.pitch:
        box[-1] = fetch.lines
    return box
