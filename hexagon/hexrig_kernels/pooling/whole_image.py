"""A pool whose one window covers the image: reduce it as a flat run of full vectors, then merge what is left."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.hvx.funcs import last_update
from hexrig_kernels.hvx.rows import keep_in_order
from hexrig_kernels.hvx.strips import prefetch, scratch_memory, share, task
from hexrig_kernels.hvx.tasks import (
    PARALLEL_BYTES,
    task_count,
    task_size,
    threads_for,
)
from hexrig_kernels.machine import PREFETCH_BYTES, Machine, ceil_div, round_up
from hexrig_kernels.pooling.reductions import Reduction, Term
from hexrig_kernels.shape import Shape, Tensor, batch, channel, position, x, y

# The bytes that a 16-bit sum holds.
MOST_DEPTH = 128
# The loads in each turn of a loop, and the most bytes of each lane that are reduced without one.
UNROLLED_TERMS = 12
UNROLLED_BYTES = 56
# Runs of up to this many vectors are tried, to fill their lanes.
RUN_VECTORS = 4
# In HVX packets: to start and store a partial result, and to merge one into the total.
PARTIAL_COST = 8
MERGE_COST = 3

chunk = hl.Var("chunk")


@dataclass(frozen=True)
class Grouping:
    """Neighbouring pixels make a `group`. Each of `chunks` reduces `depth` groups to one. Some pixels are left over."""

    shape: Shape
    machine: Machine
    group: int

    @classmethod
    def best(cls, shape: Shape, machine: Machine) -> "Grouping":
        """Find the number of pixels to a group that takes the fewest packets."""
        width = machine.vector_bytes
        fewest = ceil_div(width, shape.channels)
        most = min(ceil_div(RUN_VECTORS * width, shape.channels), shape.width * shape.height)
        return min((cls(shape, machine, group) for group in range(fewest, most + 1)), key=lambda each: each.cost)

    @property
    def pixels(self) -> int:
        """The pixels in one image."""
        return self.shape.width * self.shape.height

    @property
    def run(self) -> int:
        """The bytes in one group."""
        return self.group * self.shape.channels

    @property
    def vectors(self) -> int:
        """How many vectors cover one group."""
        return ceil_div(self.run, self.machine.vector_bytes)

    @property
    def parts(self) -> int:
        """How many tasks share an image."""
        return task_count(1, self.shape.batch, threads_for(self.shape.size))

    @property
    def by_channel(self) -> bool:
        """Whether a pixel is wide enough to share out, and to need no partial results in memory."""
        return self.group == 1 and self.vectors >= self.parts

    @property
    def chunks(self) -> int:
        """How many partial results an image has: enough that no sum overflows and one prefetch covers each."""
        groups = self.pixels // self.group
        # A prefetch takes in whole rows.
        fetched = max(PREFETCH_BYTES - 2 * self.shape.row, PREFETCH_BYTES // 2)
        chunks = max(ceil_div(groups, MOST_DEPTH), ceil_div(groups * self.run, fetched))
        return min(round_up(chunks, self.parts), groups)

    @property
    def depth(self) -> int:
        """How many groups one chunk reduces."""
        return self.pixels // (self.group * self.chunks)

    @property
    def left_over(self) -> int:
        """The pixels at the image's end that no chunk covers."""
        return self.pixels - self.chunks * self.depth * self.group

    @property
    def cost(self) -> int:
        """Estimate the packets that one image takes."""
        if self.by_channel:
            return self.vectors * self.pixels
        merged = (self.chunks * self.group + self.left_over) * ceil_div(self.shape.channels, self.machine.vector_bytes)
        return self.chunks * self.vectors * (self.depth + PARTIAL_COST) + merged * MERGE_COST


def pool_whole_image(source: Tensor, output: hl.Func, shape: Shape, reduction: Reduction, machine: Machine) -> None:
    """Define and schedule `output` as the reduction of each whole image, which must fill two vectors or more."""
    grouping, pooled, partial = Grouping.best(shape, machine), hl.Func("pooled"), hl.Func("partial")

    def reduce_row(row: int | hl.Expr) -> hl.Expr:
        return _reduce(reduction, lambda column: reduction.take(source[channel, column, row, batch]), shape.width)

    if grouping.by_channel:
        total = _reduce(reduction, reduce_row, shape.height, shape.width, max(UNROLLED_TERMS // shape.width, 1))
    else:
        total = _reduce_in_chunks(source, partial, grouping, reduction)
    pooled[channel, batch] = reduction.finish(total, hl.Expr(0))
    output[channel, x, y, batch] = pooled[channel, batch]

    lane, lanes = hl.Var("lane"), machine.lanes_within(shape.channels)
    output.split(channel, channel, lane, lanes, hl.TailStrategy.ShiftInwards).vectorize(lane)
    if machine.hvx and lanes < machine.vector_bytes:
        pooled.compute_at(output, batch).bound(channel, 0, machine.vector_bytes).vectorize(channel)
    if grouping.by_channel:
        _share_channels(source, output, grouping)
    else:
        _share_chunks(source, output, partial, grouping)


def _join(reduction: Reduction, parts: list[hl.Expr], values: int) -> hl.Expr:
    return reduction.combine(lambda index: parts[index], len(parts), values, unrolled=True)


def _reduce(reduction: Reduction, term: Term, count: int, each: int = 1, together: int = UNROLLED_TERMS) -> hl.Expr:
    """Combine `count` terms that stand for `each` bytes. A loop takes them `together`."""
    turns = count // together if count * each > UNROLLED_BYTES and count >= 2 * together else 0
    peeled = count - turns * together

    def turn(index: int | hl.RVar) -> hl.Expr:
        return _join(reduction, [term(peeled + index * together + one) for one in range(together)], together * each)

    looped = [reduction.combine(turn, turns, count * each, unrolled=False)] if turns else []
    return _join(reduction, [term(one) for one in range(peeled)] + looped, count * each)


def _reduce_in_chunks(source: Tensor, partial: hl.Func, grouping: Grouping, reduction: Reduction) -> hl.Expr:
    """Define `partial`, and return each channel's total."""
    shape, width, group, depth = grouping.shape, grouping.machine.vector_bytes, grouping.group, grouping.depth

    def read(at: hl.Expr | hl.Var, pixel: hl.Expr | int) -> hl.Expr:
        """`at` runs on into the next pixels. For `likely`, see `Shape.locate`."""
        flat = hl.likely(hl.unsafe_promise_clamped(pixel * shape.channels + at, 0, shape.row * shape.height - 1))
        along = flat % shape.row
        return reduction.take(source[along % shape.channels, along / shape.channels, flat / shape.row, batch])

    r = hl.RDom([(0, width), (0, grouping.vectors)], "run")
    at = hl.min(r.y * width, grouping.run - width) + r.x
    value = _reduce(reduction, lambda index: read(at, (chunk * depth + index) * group), depth)
    partial[position, chunk, batch] = hl.undef(value.type())
    keep_in_order(partial, grouping.machine)
    partial[at, chunk, batch] = value
    last_update(partial).allow_race_conditions().vectorize(r.x)

    def merge_chunk(which: int | hl.Expr) -> hl.Expr:
        return _reduce(reduction, lambda one: partial[channel + one * shape.channels, which, batch], group, depth)

    parts = [_reduce(reduction, merge_chunk, grouping.chunks, group * depth, 1)]
    reduced = grouping.pixels - grouping.left_over
    if grouping.left_over:
        parts.append(_reduce(reduction, lambda one: read(channel, reduced + one), grouping.left_over))
    return _join(reduction, parts, grouping.pixels)


def _share_channels(source: Tensor, output: hl.Func, grouping: Grouping) -> None:
    shape, machine, part = grouping.shape, grouping.machine, hl.Var("part")
    # One fetch takes the same few vectors of every pixel.
    fetched = PREFETCH_BYTES // (grouping.pixels * machine.vector_bytes)
    vectors = task_size(grouping.vectors, fetched, shape.batch, threads_for(shape.size))
    output.split(channel, part, channel, vectors, hl.TailStrategy.GuardWithIf)
    output.reorder(channel, x, y, part, batch).fuse(part, batch, task).never_partition_all()
    if shape.size >= PARALLEL_BYTES:
        output.parallel(task)
    if fetched and shape.channels <= PREFETCH_BYTES:
        prefetch(output, source, task, 0, machine)
    machine.place(output)


def _share_chunks(source: Tensor, output: hl.Func, partial: hl.Func, grouping: Grouping) -> None:
    shape, machine, filling = grouping.shape, grouping.machine, last_update(partial)
    image, width = grouping.pixels * shape.channels, machine.vector_bytes
    size = grouping.chunks * (grouping.run + 2 * width) * partial.type().bytes()
    partial.align_storage(position, width // partial.type().bytes())
    if grouping.parts > 1:
        partial.compute_root().store_in(scratch_memory(size * shape.batch, machine))
        machine.place(filling.fuse(chunk, batch, task).parallel(task))
        machine.place(output)
    else:
        share(output, batch, shape.batch, image, [source], machine, shape.size)
        partial.compute_at(output, batch).hoist_storage(output, task).store_in(scratch_memory(size, machine))
    if (
        grouping.parts > 1 or image > PREFETCH_BYTES
    ) and grouping.depth * grouping.run + 2 * shape.row <= PREFETCH_BYTES:
        prefetch(filling, source, task if grouping.parts > 1 else chunk, 0, machine)
