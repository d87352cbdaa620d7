"""Softmax from uint8 logits to uint8 probabilities, in 256ths.

Each value's distance from its row's largest picks its exponential from a table of 30-bit values, in two halves. The
high half is enough for one output; the sum needs both, or thousands of small values would be lost.
"""

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div, require_dense
from hexrig_kernels.shape import Tensor
from hexrig_kernels.strips import PARALLEL_BYTES, PREFETCH_BYTES, prefetch, task
from hexrig_kernels.window import require_addressable, require_at_least

HALF_BITS = 15
HIGH, LOW = range(2)
# The reciprocal of the sum has this many bits more than the output.
FRACTION_BITS = 7
RECIPROCAL = 1 << HALF_BITS + 8 + FRACTION_BITS
# The halves are summed in 32 bits.
MAX_CLASSES = 1 << 32 - HALF_BITS
# Up to here, adding up the lanes of an HVX vector takes longer than scalar code does.
SCALAR_CLASSES = 24
# A value costs as much as this many bytes of a plain stream.
COST = 80

index, row, lane, vector = hl.vars("index row lane vector")


def require_softmax(classes: int, rows: int) -> None:
    require_at_least(1, classes=classes, rows=rows)
    require_addressable(tensor=classes * rows)
    if classes > MAX_CLASSES:
        raise hexrig.UsageError(f"classes must be at most {MAX_CLASSES:,}, not {classes:,}.")


def exponential_table(input_scale: float) -> hexrig.Array:
    """int16 (HIGH | LOW, distance), for logits with steps of `input_scale`."""
    if not 0 <= input_scale < np.inf:
        raise hexrig.UsageError(f"input_scale must be a number of at least 0, not {input_scale:g}.")
    values = np.rint(np.exp(-input_scale * np.arange(256)) * (4**HALF_BITS - 1)).astype(np.int64)
    return np.stack(np.divmod(values, 1 << HALF_BITS)).astype(np.int16)


def softmax_reference(logits: hexrig.Array, table: hexrig.Array) -> hexrig.Array:
    """Along the last axis."""
    high, low = table.astype(np.int64)[:, logits.max(axis=-1, keepdims=True) - logits]
    total = high.sum(axis=-1, keepdims=True) + (low.sum(axis=-1, keepdims=True) >> HALF_BITS)
    scaled = high * np.minimum(RECIPROCAL // total, 2**15 - 1) + 2**14 >> 15
    result: hexrig.Array = np.minimum(scaled + (1 << FRACTION_BITS - 1) >> FRACTION_BITS, 255).astype(np.uint8)
    return result


def softmax(source: Tensor, table: Tensor, output: hl.Func, classes: int, rows: int, machine: Machine) -> None:
    """Define and schedule `output`, indexed (class, row)."""
    lanes = machine.lanes_within(classes)
    if machine.hvx:
        lanes = machine.vector_bytes if classes > SCALAR_CLASSES else 1
    vectors, across = hl.RDom([(0, ceil_div(classes, lanes))], "vectors"), hl.RDom([(0, lanes)], "lanes")
    lane_largest, largest, lane_sum, half_sum = hl.funcs("lane_largest largest lane_sum half_sum")
    reciprocal, probability, half = hl.Func("reciprocal"), hl.Func("probability"), hl.Var("half")

    # The last vector moves back to end with the row, or runs past a row that is shorter than it.
    start = hl.min(vectors.x * lanes, max(classes - lanes, 0))
    counts = hl.i16(lane) < classes if classes < lanes else hl.i16(lane) >= hl.i16(vectors.x * lanes - start)

    def logit(at: hl.Expr) -> hl.Expr:
        return source[hl.unsafe_promise_clamped(at, 0, classes - 1), row]

    def exponential(at: hl.Expr, which: int | hl.Var) -> hl.Expr:
        return table[hl.i32(largest[row] - logit(at)), which]

    lane_largest[lane, row] = hl.u8(0)
    candidate = hl.select(counts, logit(start + lane), 0) if classes < lanes else logit(start + lane)
    lane_largest[lane, row] = hl.max(lane_largest[lane, row], candidate)
    largest[row] = hl.u8(0)
    largest[row] = hl.max(largest[row], lane_largest[across.x, row])

    lane_sum[lane, half, row] = hl.u32(0)
    lane_sum[lane, half, row] += hl.u16(hl.select(counts, exponential(start + lane, half), 0))
    half_sum[half, row] = hl.u32(0)
    half_sum[half, row] += lane_sum[across.x, half, row]
    total = half_sum[HIGH, row] + (half_sum[LOW, row] >> HALF_BITS)
    # Long division: Hexagon divides in a library call, around which every vector would be spilled.
    bits = hl.RDom([(0, 15)], "bits")
    reciprocal[row] = hl.u32(0)
    larger = reciprocal[row] | hl.u32(1 << 14) >> hl.u32(bits.x)
    reciprocal[row] = hl.select(hl.widening_mul(larger, total) <= RECIPROCAL, larger, reciprocal[row])
    scaled = hl.rounding_mul_shift_right(exponential(index, HIGH), hl.i16(reciprocal[row]), 15)
    probability[index, row] = hl.u8_sat(hl.rounding_shift_right(scaled, FRACTION_BITS))
    output[index, row] = probability[index, row]

    parallel = rows > 1 and classes * rows * COST >= PARALLEL_BYTES
    together = max(min(rows // HVX_THREADS if parallel else rows, PREFETCH_BYTES // classes), 1)
    output.split(
        index, vector, lane, min(lanes, machine.lanes_within(classes)), hl.TailStrategy.ShiftInwards
    ).vectorize(lane)
    output.split(row, task, row, together, hl.TailStrategy.GuardWithIf).never_partition_all()
    if parallel:
        output.parallel(task)
    lane_largest.compute_at(output, row).vectorize(lane).update().vectorize(lane)
    largest.compute_at(output, row).update().atomic().vectorize(across.x)
    lane_sum.compute_at(half_sum, half).vectorize(lane).update().vectorize(lane)
    half_sum.compute_at(output, row).update().atomic().vectorize(across.x)
    reciprocal.compute_at(output, row).update().unroll(bits.x)
    if classes < lanes:
        probability.compute_at(output, row).bound(index, 0, lanes).vectorize(index)
    if classes <= PREFETCH_BYTES:
        prefetch(output, source, task, 0, machine)
    machine.place(output)


@hl.generator(name="softmax")
class Softmax:
    classes = hl.GeneratorParam(1)
    rows = hl.GeneratorParam(1)

    input = hl.InputBuffer(hl.UInt(8), 2)
    exponentials = hl.InputBuffer(hl.Int(16), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g: hl.Generator) -> None:
        require_softmax(g.classes, g.rows)
        softmax(g.input, g.exponentials, g.output, g.classes, g.rows, Machine.of(g.target()))
        require_dense(g.exponentials, (256, 2))
        for buffer in g.input, g.output.output_buffer():
            require_dense(buffer, (g.classes, g.rows))
