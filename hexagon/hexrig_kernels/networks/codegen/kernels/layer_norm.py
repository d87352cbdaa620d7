"""The kernels of a layer normalisation, on (column, row).

In integers, each value less its row's mean is divided by the root of the row's sum of squares. That share lies between
-1 and 1, however small a part of the range the row uses. The rows' own numbers are worked out 32 rows to a vector.
"""

from collections.abc import Callable, Sequence

import halide as hl

from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div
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
_WORDS = HVX_BYTES // 4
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


def _row_sums(
    value: Callable[[hl.Expr, hl.Expr, hl.Expr], hl.Expr], terms: Callable[[hl.Expr], list[hl.Expr]], count: int
) -> hl.Func:
    """By (row, strip), the sums of the int32 `terms` of each `value(column, row, strip)`. The caller places it."""
    lane, row, strip, index = (hl.Var(name) for name in ("lane", "row", "strip", "index"))
    whole, rest = divmod(count, HVX_BYTES)
    # The last vector overlaps the one before it, or else it reaches past a short row.
    is_new = hl.i16(lane) >= -rest % HVX_BYTES if whole else hl.i16(lane) < rest
    lanes = hl.Func("lanes")
    lanes[lane, row, strip] = tuple(terms(hl.select(is_new, value(max(count - HVX_BYTES, 0) + lane, row, strip), 0)))
    if others := ceil_div(count, HVX_BYTES) - 1:
        vector = hl.RDom([(0, others)])
        added = terms(value(vector.x * HVX_BYTES + lane, row, strip))
        lanes[lane, row, strip] = tuple(a + b for a, b in zip(_elements(lanes[lane, row, strip]), added, strict=True))
        lanes.update().reorder(lane, vector.x).vectorize(lane)
        if others <= _MOST_UNROLLED:
            lanes.update().unroll(vector.x)
    lanes.bound(lane, 0, HVX_BYTES).vectorize(lane)

    # The rows' lanes lie end to end. Adding neighbours again and again leaves one sum to a row, in whole vectors.
    level = hl.Func("words")
    level[index, strip] = _total([lanes[index % _WORDS + part * _WORDS, index // _WORDS, strip] for part in range(4)])
    level.split(index, row, lane, _WORDS, hl.TailStrategy.RoundUp).align_bounds(index, _WORDS).vectorize(lane)
    lanes.compute_at(level, row)
    if count <= _MOST_UNROLLED * HVX_BYTES:
        level.unroll(row)
    for radix in (4, 4, 2):
        level, producer = hl.Func("neighbours"), level
        level[index, strip] = _total([producer[index * radix + part, strip] for part in range(radix)])
        level.split(index, row, lane, _WORDS, hl.TailStrategy.RoundUp).align_bounds(index, _WORDS).vectorize(lane)
        # Halide 21 loads one vector more than it needs, and drops the code if that lies past the storage.
        producer.compute_at(level, row).bound_storage(index, (radix + 1) * _WORDS)
    return level


def _elements(call: hl.FuncRef) -> list[hl.Expr]:
    return [call[index] for index in range(len(call))] if len(call) > 1 else [call]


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
        values, bits = hl.Func("values"), source.type().bits()
        stored = source[column, hl.min(strip * _WORDS + row, rows - 1)]
        values[column, row, strip] = hl.i16(stored) << VALUE_BITS - bits if bits < VALUE_BITS else hl.i16(stored >> 1)

        mean, normal, root, numbers = (hl.Func(name) for name in ("mean", "normal", "root", "numbers"))
        sums = _row_sums(lambda *at: values[at], lambda x: [hl.i32(x)], count)
        mean[row, strip] = hl.rounding_mul_shift_right(sums[row, strip], hl.i32((2**31 - 1) // count), 31)
        squares = _row_sums(lambda *at: values[at] - hl.i16(mean[at[1:]]), _halves_of_square, count)
        normal[row, strip] = _normalised(squares[row, strip][0] + epsilon[0], squares[row, strip][1] + epsilon[1])
        mantissa, exponent = _elements(normal[row, strip])
        root[row, strip] = 0
        trial = root[row, strip] + (1 << 14 >> hl.u32(hl.RDom([(0, 15)]).x))
        root[row, strip] = hl.select((trial * trial >> 15) * mantissa <= ROOT_LIMIT, trial, root[row, strip])
        numbers[row, strip] = (mean[row, strip], root[row, strip], 7 - exponent)

        centre, factor, places = map(hl.i16, _elements(numbers[row % _WORDS, row // _WORDS]))
        centred = (values[column, row, 0] - centre) << hl.u16(hl.max(places, 0)) >> hl.u16(hl.max(-places, 0))
        share = hl.rounding_mul_shift_right(centred, factor, 15)
        total = (hl.widening_mul(share, gains[column]) + offsets[column]) >> hl.u32(shift)
        result = hl.Func("result")
        result[column, row] = hl.cast(hl.UInt(self.output_bits), hl.clamp(total, low, high))
        output.func[column, row] = result[column, row]

        for func in mean, normal, root, numbers:
            func.bound(row, 0, _WORDS).vectorize(row)
        root.update().vectorize(row)
        for func in sums, mean, squares, normal, root:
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
        machine.place(numbers.compute_root())
        machine.place(output.func)


def _halves_of_square(x: hl.Expr) -> list[hl.Expr]:
    square = hl.widening_mul(x, x)
    return [square >> 16, square & 0xFFFF]


def _normalised(high: hl.Expr, low: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
    """The sum high * 2 ** 16 + low as mantissa * 4 ** exponent, with a mantissa of 15 or 16 bits."""
    high += low >> 16
    is_small = high < 1 << 15
    top = hl.select(is_small, high << 16 | low & 0xFFFF, high)
    halves = (17 - hl.count_leading_zeros(top)) >> 1
    mantissa = top << hl.u32(hl.max(-2 * halves, 0)) >> hl.u32(hl.max(2 * halves, 0))
    return mantissa, halves + hl.select(is_small, 0, 8)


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
    padded.compute_root().bound(column, 0, HVX_BYTES).vectorize(column)
    copy = padded.update().unroll(vectors.y)
    if lanes > 1:
        copy.allow_race_conditions().vectorize(vectors.x)
    machine.place(padded)
    machine.place(copy)
    return padded
