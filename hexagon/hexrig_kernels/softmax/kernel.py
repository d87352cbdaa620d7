"""Softmax's two schedules: a vector holds classes of one row or, for many short rows, one class of each."""

import halide as hl

from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.generating import read_params, with_params
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.hvx.strips import prefetch, scratch_memory, share, task
from hexrig_kernels.hvx.tasks import (
    task_count,
    task_size,
    threads_for,
)
from hexrig_kernels.hvx.transposition import FEWEST_VECTORS, Transposition, reading
from hexrig_kernels.machine import SCRATCH_BYTES, Machine, ceil_div, require_dense, round_up
from hexrig_kernels.shape import Tensor, position
from hexrig_kernels.softmax.algorithm import Probabilities, block, half, index, lane, row
from hexrig_kernels.softmax.arithmetic import IN_256THS, Encoding, Logits

# In HVX packets: a vector of logits, and what each row or transposed block adds.
VECTOR_COST, ROW_COST, BLOCK_COST = 30, 110, 200
# Each logit of a row has both halves of its exponential, and its probability.
ROW_COPIES = 5
MOST_ROWS = 16


def softmax(source: Tensor, output: hl.Func, logits: Logits, machine: Machine) -> None:
    """Define and schedule `output`, indexed (class, row), as the softmax of each row of `source`."""
    classes, width = logits.classes, machine.vector_bytes
    rows = width * max(1 + classes % 2, ceil_div(FEWEST_VECTORS, classes))
    there, back = Transposition(rows, classes, width), Transposition(classes, rows, width)
    if classes > 1 and _held(there, back) <= SCRATCH_BYTES:
        block_cost = there.cost + back.cost + there.size // width * VECTOR_COST + BLOCK_COST
        if (packets := ceil_div(logits.rows, rows) * block_cost) < cost_by_row(logits, machine):
            _through_transposes(source, output, logits, (there, back), machine, int(packets) * width)
            return
    classes_in_lanes(source, output, logits, IN_256THS, machine)


def cost_by_row(logits: Logits, machine: Machine) -> int:
    """Estimate the packets of `classes_in_lanes`."""
    return logits.rows * (ceil_div(logits.classes, machine.vector_bytes) * VECTOR_COST + ROW_COST)


def classes_in_lanes(source: Tensor, output: hl.Func, logits: Logits, encoding: Encoding, machine: Machine) -> None:
    """Define and schedule `output`, indexed (class, row). Each stage takes a few rows at a time, for long loops."""
    work = cost_by_row(logits, machine) * machine.vector_bytes
    classes, stored = logits.classes, machine.lanes_within(logits.classes)
    lanes = machine.vector_bytes if machine.hvx else stored

    def logit(at: hl.Expr) -> hl.Expr:
        if machine.hvx:
            return source[hl.unsafe_promise_clamped(at, 0, classes - 1), row]
        return source[hl.min(hl.likely(at), classes - 1), row]

    zero = hl.cast(hl.UInt(encoding.output_bits), unseen_zero())
    parts, group = Probabilities(logit, logits, encoding, lanes), hl.Var("group")
    output[index, row] = parts.result[index, row, 0] ^ zero

    held = (ROW_COPIES + encoding.output_bits // 8 - 1) * round_up(classes, lanes)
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


def rows_in_lanes(
    source: Tensor, output: hl.Func, logits: Logits, encoding: Encoding, machine: Machine, matrices: int
) -> None:
    """Define and schedule `output`, indexed (row, class, matrix). On HVX, the rows must fill a vector."""
    lanes = machine.lanes_within(logits.rows)
    vectors = ceil_div(logits.rows, lanes)

    def place(which: hl.Expr, own_row: hl.Expr, own_class: hl.Expr) -> list[hl.Expr]:
        return [start_of(which % vectors, lanes, logits.rows) + own_row, own_class, which / vectors]

    parts = Probabilities(lambda at: source[place(block, row, at)], logits, encoding, 1)
    sharing = Sharing(vectors * matrices, vectors * matrices * (logits.classes * VECTOR_COST + ROW_COST), machine)
    r = sharing.domain([lanes, logits.classes], "out")
    output[row, index, block] = hl.undef(hl.UInt(encoding.output_bits))
    output[place(sharing.turn(r), r.x, r.y)] = parts.result[r.y, r.x, sharing.turn(r)]
    sharing.schedule(output.update().allow_race_conditions().vectorize(r.x), r)
    terms = _terms_bytes(logits, encoding, lanes)
    sharing.keep(_across_lanes(parts, output, r.z, keep_terms=terms <= SCRATCH_BYTES), output, r, terms)


def _terms_bytes(logits: Logits, encoding: Encoding, lanes: int) -> int:
    return lanes * logits.classes * (4 if logits.sums_low_bits(encoding) else 2)


def _across_lanes(parts: Probabilities, consumer: hl.Func, loop: hl.RVar, *, keep_terms: bool) -> list[hl.Func]:
    """Compute a vector of rows in each turn of `loop`. Exponentials that are not kept are computed twice."""
    for each in (func for stages in parts.reductions for func in stages[:2]):
        each.compute_at(consumer, loop).vectorize(row).update().vectorize(row)
    for each in parts.lane_sums, parts.sums:
        each.unroll(half).update().unroll(half)
    parts.reciprocal.compute_at(consumer, loop).vectorize(row)
    if not keep_terms:
        return []
    parts.terms.reorder_storage(row, index).reorder(row, half, index).vectorize(row).unroll(half)
    return [parts.terms.compute_at(consumer, loop)]


def _held(there: Transposition, back: Transposition) -> int:
    """The scratch for a block on its way through both, which is also stored before each."""
    return (len(there.passes) + len(back.passes) + 2) * there.size


def _through_transposes(
    source: Tensor,
    output: hl.Func,
    logits: Logits,
    ways: tuple[Transposition, Transposition],
    machine: Machine,
    work: int,
) -> None:
    (there, back), classes, width, zero = ways, logits.classes, machine.vector_bytes, unseen_zero()
    rows = min(there.rows, logits.rows)
    blocks, size, moved = ceil_div(logits.rows, rows), rows * classes, machine.lanes_within(rows * classes)
    vectors = [(0, moved), (0, ceil_div(size, moved))]

    def flat(r: hl.RDom, which: hl.Var | hl.RVar) -> tuple[hl.Expr, list[hl.Expr]]:
        """A position in a block, and its class and row. The last vector and the last block move back to fit."""
        at = start_of(r.y, moved, size) + r.x
        whole = hl.likely(at)  # see `Shape.locate`
        return at, [whole % classes, start_of(which, rows, logits.rows) + whole / classes]

    def filled(name: str, r: hl.RDom, at: hl.Expr, value: hl.Expr) -> hl.Func:
        func = hl.Func(name)
        func[position, block] = hl.undef(hl.UInt(8))
        func[at, block] = value
        func.bound(position, 0, there.size).update().allow_race_conditions().vectorize(r.x)
        return func

    r = hl.RDom(vectors, "reading")
    at, logit = flat(r, block)
    incoming = filled("incoming", r, at, source[*logit] ^ zero)
    turned = there.define("turned", reading(incoming, [block]), [block])

    parts = Probabilities(lambda at: turned[-1][at * there.rows + row, block], logits, IN_256THS, 1)
    r = hl.RDom([(0, width), (0, classes), (0, there.rows // width)], "columns")
    own_row, per_vector = r.z * width + r.x, r.z
    outgoing = filled("outgoing", r, r.y * there.rows + own_row, parts.result[r.y, own_row, block])
    returned = back.define("returned", reading(outgoing, [block]), [block])

    r = hl.RDom([*vectors, (0, blocks)], "writing")
    at, logit = flat(r, r.z)
    output[index, row] = hl.undef(hl.UInt(8))
    output[*logit] = returned[-1][at, r.z] ^ zero
    outermost = share(
        output.update().allow_race_conditions().vectorize(r.x), r.z, blocks, size, [source], machine, work
    )

    held = _held(there, back) + _terms_bytes(logits, IN_256THS, width)
    scratch = [each.compute_at(output, r.z) for each in (incoming, *turned, outgoing, *returned)]
    for each in scratch + _across_lanes(parts, outgoing, per_vector, keep_terms=held <= SCRATCH_BYTES):
        each.hoist_storage(output, outermost).store_in(scratch_memory(held, machine))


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
