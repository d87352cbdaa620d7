"""The kernels of a layer normalisation, on (column, row).

In integers, each value less its row's mean is divided by the root of the row's sum of squares. That share lies between
-1 and 1, however small a part of the range the row uses. The rows' own numbers are worked out 32 rows to a vector.
"""

import math
from collections.abc import Callable, Sequence

import halide as hl
import numpy as np

from hexrig_kernels.hvx.funcs import table
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.machine import HVX_BYTES, STACK_BYTES, WORD, Machine, ceil_div
from hexrig_kernels.networks.codegen.kernels.base import (
    PARALLEL_WORK,
    Kernel,
    Operand,
    clamp_float,
    lanes_for,
    trips_to_a_task,
)

# Values of any width are first brought to this many bits, so that their differences fit an int16.
VALUE_BITS = 15
# A share has this many bits after the point.
SHARE_BITS = 14
# The root is the largest number of 15 bits for which (root * root >> 15) * mantissa is at most this.
ROOT_LIMIT = 2**29
# The sums of a longer row could leave 32 bits.
LONGEST_ROW = 2**15
# The lanes of 32 bits in an HVX vector, and so the rows of a strip.
_WORDS = HVX_BYTES // WORD
_MOST_UNROLLED = 4
# The operations for one value, roughly.
_WORK = 8


class FloatLayerNorm(Kernel, frozen=True):
    """Takes the rows, the weights and the bias."""

    epsilon: float
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        column, row = at = output.variables()
        source, weights, bias = (operand.func for operand in inputs)
        count, lanes = output.extents[0], lanes_for(output, output.extents[0], machine, only_copies=False)
        mean, factor = hl.Func("mean"), hl.Func("factor")

        def average(term: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
            along, total = hl.RDom([(0, count)]), hl.Func("total")
            total[row] = hl.f64(0)
            total[row] += hl.f64(term(source[along.x, row]))
            if lanes > 1:
                total.update().atomic().vectorize(along.x, lanes, hl.TailStrategy.GuardWithIf)
            total.compute_at(output.func, row)
            return hl.f32(total[row] / count)

        mean[row] = average(lambda x: x)
        factor[row] = 1 / hl.sqrt(average(lambda x: hl.pow(x - mean[row], 2)) + hl.f32(self.epsilon))
        value = (source[at] - mean[row]) * factor[row] * weights[column] + bias[column]
        output.func[at] = clamp_float(value, self.low, self.high)
        for func in mean, factor:
            func.compute_at(output.func, row)
        if lanes > 1:
            output.func.vectorize(column, lanes, hl.TailStrategy.ShiftInwards)
        if count * output.extents[1] >= PARALLEL_WORK:
            output.func.parallel(row)
        machine.place(output.func)


def _row_sums(source: hl.Func, count: int, rows: int) -> hl.Func:
    """By (row, strip): the sum of the values, and that of their squares as high * 2 ** 16 + low.

    A value is 128 * upper + lower, in two bytes, so that all of these are dot products. Values of 8 bits have no lower
    byte, and their sum of squares is one number, in units of 2 ** 14.
    """
    lane, row, strip, index = (hl.Var(name) for name in ("lane", "row", "strip", "index"))
    vectors, is_wide = ceil_div(count, HVX_BYTES), source.type().bits() > 8
    r = hl.RDom([(0, WORD), (0, vectors)])
    # The last vector overlaps the one before it. A short row has been padded with zeros.
    place, overlap = lane * WORD + r.x, -count % HVX_BYTES if vectors > 1 else 0
    stored = source[hl.min(r.y * HVX_BYTES, max(count - HVX_BYTES, 0)) + place, hl.min(strip * _WORDS + row, rows - 1)]
    parts = [hl.u8(stored >> 8), hl.u8(stored) >> 1] if is_wide else [stored]
    if overlap:
        is_new = table(np.where(np.arange(HVX_BYTES) < overlap, 0, 255).astype(np.uint8))[place]
        parts = [hl.select(r.y == vectors - 1, part & is_new, part) for part in parts]
    level = hl.Func("words")

    def summed(*factors: hl.Expr) -> hl.Expr:
        sums = hl.Func("sums")
        sums[lane, row, strip] = hl.u32(0)
        sums[lane, row, strip] += math.prod(map(hl.u32, factors[1:]), start=hl.u32(factors[0]))
        sums.bound(lane, 0, _WORDS).vectorize(lane).compute_at(hl.LoopLevel(level, row))
        products = sums.update().reorder(r.x, lane, r.y).atomic().vectorize(r.x).vectorize(lane)
        if vectors <= _MOST_UNROLLED:
            products.unroll(r.y)
        return hl.i32(sums[index % _WORDS, index // _WORDS, strip])

    upper, lower = parts[0], parts[-1]
    total, big = summed(upper) << 7, summed(upper, upper)
    if is_wide:
        mixed, small = summed(upper, lower), summed(lower, lower)
        low = ((big & 3) << 14) + ((mixed & 255) << 8) + small
        level[index, strip] = (total + summed(lower), (big >> 2) + (mixed >> 8), low)
    else:
        level[index, strip] = (total, big)
    level.split(index, row, lane, _WORDS, hl.TailStrategy.RoundUp).align_bounds(index, _WORDS).vectorize(lane)

    # The rows' lanes lie end to end. Adding neighbours again and again leaves one sum to a row, in whole vectors.
    for radix in (4, 4, 2):
        level, producer = hl.Func("neighbours"), level
        level[index, strip] = _total([producer[index * radix + part, strip] for part in range(radix)])
        level.split(index, row, lane, _WORDS, hl.TailStrategy.RoundUp).align_bounds(index, _WORDS).vectorize(lane)
        # Halide 21 loads one vector more than it needs, and drops the code if that lies past the storage.
        producer.compute_at(level, row).bound_storage(index, (radix + 1) * _WORDS)
    return level


def _elements(call: hl.FuncRef) -> list[hl.Expr]:
    return [call[index] for index in range(len(call))]


def _total(calls: Sequence[hl.FuncRef]) -> tuple[hl.Expr, ...]:
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*map(_elements, calls), strict=True))


class FixedLayerNorm(Kernel, frozen=True):
    """Takes the rows, the gains, the offsets, and then the shift, the clamp and both halves of what epsilon adds."""

    output_bits: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        column, row = output.variables()
        (count, rows), strip, lane = output.extents, hl.Var("strip"), hl.Var("lane")
        shift, low, high, *epsilon = (inputs[3].func[index] for index in range(5))
        source, gains, offsets = (_whole_vectors(operand, machine) for operand in inputs[:3])
        mean, normal, root, numbers = (hl.Func(name) for name in ("mean", "normal", "root", "numbers"))
        sums = _row_sums(source, count, rows)
        total, *squares = _elements(sums[row, strip])
        upper, lower = squares if len(squares) > 1 else (squares[0] >> 2, (squares[0] & 3) << 14)
        mean[row, strip] = hl.rounding_mul_shift_right(total, hl.i32((2**31 - 1) // count), 31)
        # Each square is wanted about the mean: count * mean ** 2 + 2 * mean * (total - count * mean) comes off the sum.
        square, rest = mean[row, strip] * mean[row, strip], mean[row, strip] * (total - count * mean[row, strip])
        upper += epsilon[0] - count * (square >> 16) - (rest >> 15)
        lower += epsilon[1] - 2 * (rest & 0x7FFF)
        excess = count * (square & 0xFFFF)
        normal[row, strip] = _normalised(upper - (excess >> 16), lower - (excess & 0xFFFF))
        mantissa, exponent = _elements(normal[row, strip])
        root[row, strip] = 0
        trial = root[row, strip] + (1 << 14 >> hl.u32(hl.RDom([(0, 15)]).x))
        root[row, strip] = hl.select((trial * trial >> 15) * mantissa <= ROOT_LIMIT, trial, root[row, strip])
        numbers[row, strip] = (mean[row, strip], root[row, strip], 7 - exponent)

        centre, factor, places = map(hl.i16, _elements(numbers[row % _WORDS, row // _WORDS]))
        stored, bits = source[column, row], source.type().bits()
        value = hl.i16(stored) << VALUE_BITS - bits if bits < VALUE_BITS else hl.i16(stored >> 1)
        centred = (value - centre) << hl.u16(hl.max(places, 0)) >> hl.u16(hl.max(-places, 0))
        share = hl.rounding_mul_shift_right(centred, factor, 15)
        scaled = (hl.widening_mul(share, gains[column]) + offsets[column]) >> hl.u32(shift)
        result = hl.Func("result")
        result[column, row] = hl.cast(hl.UInt(self.output_bits), hl.clamp(scaled, low, high))
        output.func[column, row] = result[column, row]

        for func in mean, normal, root, numbers:
            func.bound(row, 0, _WORDS).vectorize(row)
        root.update().vectorize(row)
        for func in sums, mean, normal, root:
            func.compute_at(numbers, strip)
        if (lanes := lanes_for(output, count, machine, only_copies=True)) > 1:
            output.func.split(column, column, lane, lanes, hl.TailStrategy.ShiftInwards).vectorize(lane)
            if count <= _MOST_UNROLLED * lanes:
                output.func.unroll(column)
        if count < HVX_BYTES:
            result.compute_at(output.func, row).bound(column, 0, HVX_BYTES).vectorize(column)
        if rows > _WORDS and (work := count * rows * _WORK) >= PARALLEL_WORK:
            numbers.parallel(strip)
            output.func.parallel(row, trips_to_a_task(rows, work), hl.TailStrategy.GuardWithIf)
        machine.place(numbers.compute_root().store_in(_memory(rows * numbers.outputs() * WORD)))
        machine.place(output.func)


def _normalised(high: hl.Expr, low: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
    """The sum high * 2 ** 16 + low as mantissa * 4 ** exponent, with a mantissa of 15 or 16 bits."""
    high += low >> 16
    is_small = high < 1 << 15
    top = hl.select(is_small, high << 16 | low & 0xFFFF, high)
    halves = (17 - hl.count_leading_zeros(top)) >> 1
    mantissa = top << hl.u32(hl.max(-2 * halves, 0)) >> hl.u32(hl.max(2 * halves, 0))
    return mantissa, halves + hl.select(is_small, 0, 8)


def _memory(size: int) -> hl.MemoryType:
    return hl.MemoryType.Stack if size <= STACK_BYTES // 2 else hl.MemoryType.Heap


def _whole_vectors(operand: Operand, machine: Machine) -> hl.Func:
    """The operand, with short rows copied into whole vectors. Halide 21 cannot widen part of an HVX vector."""
    count, (column, *others) = operand.extents[0], operand.variables()
    if count >= HVX_BYTES:
        return operand.func
    lanes = lanes_for(operand, count, machine, only_copies=True)
    padded, vectors = hl.Func("padded"), hl.RDom([(0, lanes), (0, ceil_div(count, lanes))])
    padded[[column, *others]] = hl.cast(operand.func.type(), unseen_zero())
    place = hl.min(vectors.y * lanes, count - lanes) + vectors.x
    padded[[place, *others]] = operand.func[[place, *others]]
    padded.compute_root().store_in(_memory(math.prod(operand.extents[1:]) * HVX_BYTES * operand.func.type().bytes()))
    padded.bound(column, 0, HVX_BYTES).vectorize(column)
    copy = padded.update().unroll(vectors.y)
    if lanes > 1:
        copy.allow_race_conditions().vectorize(vectors.x)
    machine.place(padded)
    machine.place(copy)
    return padded
