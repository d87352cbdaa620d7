"""Softmax's two schedules: a vector holds classes of one row or, for many short rows, one class of each."""

import halide as hl

from hexrig_kernels.hvx.generating import read_params, with_params
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.hvx.strips import prefetch, scratch_memory, share, task
from hexrig_kernels.hvx.tasks import (
    task_count,
    task_size,
    threads_for,
)
from hexrig_kernels.machine import SCRATCH_BYTES, Machine, ceil_div, require_dense, round_up
from hexrig_kernels.shape import Tensor
from hexrig_kernels.softmax.algorithm import Probabilities, block, half, index, lane, row
from hexrig_kernels.softmax.arithmetic import Logits
from hexrig_kernels.softmax.transpose import Transposition, store, two_sided

# In HVX packets: a vector of logits as it lies and transposed, and what each row or block adds.
VECTOR_COST, ROW_COST = 30, 110
TRANSPOSED_COST, BLOCK_COST = 65, 200
# A transposed block is held four times: on both sides of both buffers.
BLOCK_COPIES = 4
# Each logit of a row has both halves of its exponential, and its probability.
ROW_COPIES = 5
MOST_ROWS = 16


def softmax(source: Tensor, output: hl.Func, logits: Logits, machine: Machine) -> None:
    """Define and schedule `output`, indexed (class, row), as the softmax of each row of `source`."""
    turning, width = Transposition(logits.classes, machine), machine.vector_bytes
    by_row = logits.rows * (ceil_div(logits.classes, width) * VECTOR_COST + ROW_COST)
    by_block = ceil_div(logits.rows, turning.rows) * (turning.size // width * TRANSPOSED_COST + BLOCK_COST)
    work = min(by_row, by_block) * width
    if by_block < by_row and BLOCK_COPIES * turning.size <= SCRATCH_BYTES:
        _rows_in_lanes(source, output, logits, turning, work)
    else:
        _classes_in_lanes(source, output, logits, machine, work)


def _classes_in_lanes(source: Tensor, output: hl.Func, logits: Logits, machine: Machine, work: int) -> None:
    """The tensor is one block. Each stage takes a few rows at a time, so that HVX has long loops."""
    classes, stored = logits.classes, machine.lanes_within(logits.classes)
    lanes = machine.vector_bytes if machine.hvx else stored

    def logit(at: hl.Expr) -> hl.Expr:
        if machine.hvx:
            return source[hl.unsafe_promise_clamped(at, 0, classes - 1), row]
        return source[hl.min(hl.likely(at), classes - 1), row]

    zero = unseen_zero()
    parts, group = Probabilities(logit, logits, lanes), hl.Var("group")
    output[index, row] = parts.result[index, row, 0] ^ zero

    held = ROW_COPIES * round_up(classes, lanes)
    output.vectorize(index, stored, hl.TailStrategy.ShiftInwards)
    if held > SCRATCH_BYTES:
        _share_each_row(source, output, parts, classes, machine, work // logits.rows)
        return
    rows = task_size(logits.rows, min(MOST_ROWS, SCRATCH_BYTES // held), threads=threads_for(work))
    groups = ceil_div(logits.rows, rows)
    output.split(row, group, row, rows, hl.TailStrategy.ShiftInwards)
    outermost = share(output, group, groups, rows * classes, [source], machine, work)
    _reduce_rows(parts, output, group)
    _add_pairs(parts.lane_sums, parts.pairs.x, parts.pairs.y)
    for each in parts.terms, parts.result:
        each.compute_at(output, group).hoist_storage(output, outermost).store_in(scratch_memory(rows * held, machine))
        each.split(index, index, lane, lanes, hl.TailStrategy.RoundUp).vectorize(lane)
        if machine.hvx:
            each.fuse(index, row, index)
    parts.terms.reorder(lane, half, index).unroll(half)


def _reduce_rows(parts: Probabilities, output: hl.Func, loop: hl.Var) -> None:
    for in_lanes, whole, across in parts.reductions:
        in_lanes.compute_at(whole, row).vectorize(lane).update().vectorize(lane)
        whole.compute_at(output, loop).update().atomic().vectorize(across)
    parts.sums.reorder(half, row).update().reorder(half, row).unroll(half)
    parts.reciprocal.compute_at(output, loop)


def _add_pairs(sums: hl.Func, pair: hl.RVar, along: hl.RVar) -> None:
    sums.unroll(half).update().reorder(pair, lane, half, along).atomic().vectorize(pair).unroll(half)


def _share_each_row(
    source: Tensor, output: hl.Func, parts: Probabilities, classes: int, machine: Machine, work: int
) -> None:
    """A row whose exponentials overflow the scratch is cut into tasks, and they are computed twice."""
    width, outer, inner = machine.vector_bytes, hl.RVar("outer"), hl.RVar("inner")
    tasks = task_count(ceil_div(ROW_COPIES * classes, SCRATCH_BYTES), threads=threads_for(work))
    vectors = ceil_div(classes, width * tasks)

    def by_task(func: hl.Func, along: hl.RVar) -> tuple[hl.Func, hl.Func]:
        """A task's own reduction, and the Func that collects them. In one Func, the sums would be atomic."""
        own = func.update().split(along, outer, inner, vectors).rfactor(outer, task)
        shared = own.in_().compute_at(func, row).vectorize(lane).parallel(task).never_partition([task])
        own.compute_at(shared, task).vectorize(lane).update().vectorize(lane)
        return own, shared

    _, largest = by_task(parts.reductions[0][0], parts.along.x)
    prefetch(largest, source, task, 0, machine)
    sums, all_sums = by_task(parts.lane_sums, parts.pairs.y)
    _add_pairs(sums, parts.pairs.x, inner)
    _reduce_rows(parts, output, row)
    parts.lane_sums.reorder(lane, half, row).update().reorder(lane, half, outer, row)
    terms = parts.terms.in_(sums).compute_at(all_sums, task)
    terms.store_in(scratch_memory(4 * vectors * width, machine))
    terms.split(index, index, lane, 2 * width, hl.TailStrategy.ShiftInwards).reorder(lane, half, index)
    terms.vectorize(lane).unroll(half)
    output.split(index, task, index, vectors, hl.TailStrategy.ShiftInwards).parallel(task).never_partition([task])
    machine.place(output.unroll(index, 2, hl.TailStrategy.ShiftInwards))


def _rows_in_lanes(source: Tensor, output: hl.Func, logits: Logits, turning: Transposition, work: int) -> None:
    machine, classes, rows = turning.machine, logits.classes, min(turning.rows, logits.rows)
    width, blocks, size = machine.vector_bytes, ceil_div(logits.rows, rows), rows * classes
    incoming, outgoing, zero = two_sided("incoming"), two_sided("outgoing"), unseen_zero()

    def flat(r: hl.RDom, which: hl.Var | hl.RVar) -> tuple[hl.Expr, list[hl.Expr]]:
        """A position in a block, and its class and row. The last vector and the last block move back to fit."""
        at = hl.min(r.y * moved, size - moved) + r.x
        whole = hl.likely(at)  # see `Shape.locate`
        return at, [whole % classes, hl.min(which * rows, logits.rows - rows) + whole / classes]

    moved = machine.lanes_within(size)
    vectors = [(0, moved), (0, ceil_div(size, moved))]
    r = hl.RDom(vectors, "reading")
    at, logit = flat(r, block)
    store(incoming, at, 0, source[*logit] ^ zero).vectorize(r.x)
    turning.to_columns(incoming)

    parts = Probabilities(lambda at: turning.result(incoming, at * turning.rows + row), logits, 1)
    r = hl.RDom([(0, width), (0, classes), (0, turning.rows // width)], "columns")
    own_row, per_vector = r.z * width + r.x, r.z
    store(outgoing, r.y * turning.rows + own_row, 0, parts.result[r.y, own_row, block]).vectorize(r.x)
    turning.to_rows(outgoing)

    r = hl.RDom([*vectors, (0, blocks)], "writing")
    at, logit = flat(r, r.z)
    output[index, row] = hl.undef(hl.UInt(8))
    output[*logit] = turning.result(outgoing, at, r.z) ^ zero
    stage = output.update().allow_race_conditions().vectorize(r.x)
    outermost = share(stage, r.z, blocks, size, [source], machine, work)

    for each in (func for stages in parts.reductions for func in stages[:2]):
        each.compute_at(outgoing, per_vector).vectorize(row).update().vectorize(row)
    for each in parts.lane_sums, parts.sums:
        each.unroll(half).update().unroll(half)
    parts.reciprocal.compute_at(outgoing, per_vector).vectorize(row)
    scratch = [each.compute_at(output, r.z) for each in (incoming, outgoing)]
    held, terms = BLOCK_COPIES * turning.size, width * classes * (4 if logits.sums_low_bits else 2)
    # Where the exponentials do not fit, they are computed twice.
    if held + terms <= SCRATCH_BYTES:
        parts.terms.reorder_storage(row, index).reorder(row, half, index).vectorize(row).unroll(half)
        scratch.append(parts.terms.compute_at(outgoing, per_vector))
    for each in scratch:
        each.hoist_storage(output, outermost).store_in(scratch_memory(held + terms, machine))


@hl.generator(name="softmax")
@with_params(Logits)
class Softmax:
    """The generator of `softmax`."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g: hl.Generator) -> None:
        logits = read_params(g, Logits)
        softmax(g.input, g.output, logits, Machine.of(g.target()))
        for buffer in g.input, g.output.output_buffer():
            require_dense(buffer, (logits.classes, logits.rows))
