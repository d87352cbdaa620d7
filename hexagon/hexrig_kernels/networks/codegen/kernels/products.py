"""The product of two quantised matrices, neither of which is known beforehand.

The sum of (a - a_zero) * (b - b_zero) is that of the bytes as they are, a * b, plus an offset for the row and one for
the column. As in a convolution, columns fill the lanes, and a word of four of a row's bytes is the scalar operand.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl

from hexrig_kernels.convolution.choice import MOST_ACCUMULATORS
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.opaque import not_carried
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.machine import WORD, Machine, ceil_div, largest_factor, round_up
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand
from hexrig_kernels.requantize import OutputRange, scale, to_byte

# Each row of a tile holds a scalar register or two.
_MOST_ROWS = 12
# A tile takes as long to start and to store as this many of its rows.
_TILE_ROWS = 1.5
_UNROLLED_VECTORS = 8

lane, vector, row, block, turn = hl.vars("lane vector row block turn")


@dataclass(frozen=True)
class Tile:
    """The sums that are held in registers at once. They make whole vectors of bytes, of `lanes` words each."""

    lanes: int
    columns: int

    @property
    def vectors(self) -> int:
        """The vectors of sums in each of its rows."""
        return next(count for count in (1, 2, WORD) if self.columns <= count * self.lanes or count == WORD)

    @property
    def padded_columns(self) -> int:
        """The columns that are computed."""
        return round_up(self.columns, self.vectors * self.lanes)

    @property
    def fewest_rows(self) -> int:
        """The rows that fill one vector of bytes."""
        return WORD // self.vectors

    def rows(self, total: int) -> int:
        """How many rows it has, in a matrix of `total`."""
        most = min(total, MOST_ACCUMULATORS // self.vectors, _MOST_ROWS)
        counts = range(self.fewest_rows, most + 1, self.fewest_rows)
        return min(counts, key=lambda count: ceil_div(total, count) * (count + _TILE_ROWS))


class RowOffsets(Kernel, frozen=True):
    """Takes (depth, row) and a factor for each byte of whole vectors. Gives each row's sum of products, negated."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        (left, factors), words, rows = inputs, inputs[0].extents[0] // WORD, output.extents[0]
        # A CPU may not read past the input, so its vectors divide the row.
        width = machine.vector_bytes // WORD
        lanes = width if machine.hvx else math.gcd(words, width)
        partial, sums = hl.Func("partial"), hl.Func("sums")
        r, across = hl.RDom([(0, WORD), (0, ceil_div(words, lanes))], "word"), hl.RDom([(0, lanes)], "across")
        at = (r.y * lanes + lane) * WORD + r.x
        value = Flat(left.func, left.extents)[hl.min(row, rows - 1) * words * WORD + at]
        partial[lane, row] = hl.u32(0)
        partial[lane, row] += hl.u32(value) * hl.u32(factors.func[at])
        sums[row] = hl.u32(0)
        sums[row] += partial.in_()[across.x, row]
        output.func[row] = -hl.i32(sums[row])

        output.func.split(row, turn, row, min(width, rows), hl.TailStrategy.ShiftInwards).never_partition_all()
        sums.compute_at(output.func, turn).store_in(hl.MemoryType.Register).update().atomic().vectorize(across.x)
        if rows >= width:
            for stage in output.func, sums, sums.update():
                stage.vectorize(row)
        partial.in_().compute_at(output.func, turn).vectorize(lane).never_partition_all()
        partial.compute_at(partial.in_(), row).store_in(hl.MemoryType.Register).vectorize(lane)
        _dot_products(partial.update().reorder(r.x, lane, r.y), r, lane, ceil_div(words, lanes))
        machine.place(output.func)


class ColumnOffsets(Kernel, frozen=True):
    """Takes (byte of a word and column, word, matrix), and then a factor and a constant.

    For each column it gives the constant, less the factor times the sum of its bytes.
    """

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        (words, numbers), (column, matrix), sums = inputs, output.variables(), hl.Func("sums")
        r = hl.RDom([(0, WORD), (0, words.extents[1])], "word")
        sums[column, matrix] = hl.u32(0)
        sums[column, matrix] += hl.u32(words.func[column * WORD + r.x, r.y, matrix])
        output.func[column, matrix] = numbers.func[1] - hl.i32(sums[column, matrix]) * hl.i16(numbers.func[0])

        machine.place(output.func.vectorize(column, machine.vector_bytes // WORD))
        sums.compute_at(output.func, column).store_in(hl.MemoryType.Register).vectorize(column)
        _dot_products(sums.update().reorder(r.x, column, r.y), r, column, words.extents[1])


def _dot_products(stage: hl.Stage, r: hl.RDom, lanes: hl.Var, count: int) -> None:
    stage.atomic().vectorize(r.x).vectorize(lanes).unroll(r.y, largest_factor(count, _UNROLLED_VECTORS))


class Product(Kernel, frozen=True):
    """Takes (depth, row, matrix), the words that `ColumnOffsets` takes, the offsets of both, and the rescaling.

    That has a shift for each lane, and then the multiplier. `left` and `right` are the extents of each side's matrices,
    in Halide's order, which broadcast.
    """

    left: tuple[int, ...]
    right: tuple[int, ...]
    result: OutputRange

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        left, right, row_offsets, column_offsets, rescaling = (each.func for each in inputs)
        (columns, rows, matrices), words = output.extents, inputs[1].extents[1]
        tile = Tile(machine.vector_bytes // WORD, columns)
        lanes, width, height = tile.lanes, tile.vectors * tile.lanes, tile.rows(rows)
        tiles, stored = ceil_div(rows, height), height * tile.vectors // WORD

        def top(index: hl.Expr) -> hl.Expr:
            return start_of(index % tiles, height, rows)

        own_left, own_right = (self._matrix(side, turn / tiles) for side in (self.left, self.right))
        # LLVM would load what all of a task's tiles share before its loop, and spill it.
        column = block * width + vector * lanes + lane + not_carried(turn) * machine.hvx
        where, down = (lane, vector, row, block, turn), top(turn) + row
        unrolled = largest_factor(words, 2)
        r = hl.RDom([(0, WORD), (0, unrolled), (0, words // unrolled)], "dot")
        word, sums, shifted = r.z * unrolled + r.y, hl.Func("sums"), hl.Func("shifted")
        sums[where] = hl.u32(column_offsets[column, own_right] + row_offsets[down, own_left])
        sums[where] += hl.u32(right[column * WORD + r.x, word, own_right]) * hl.u32(
            left[word * WORD + r.x, down, own_left]
        )
        shifted[where] = hl.i32(sums[where]) >> rescaling[lane]

        sharing = Sharing(tiles * matrices, math.prod(output.extents) * (words + WORD) / (2 * lanes), machine)
        s = sharing.domain([WORD * lanes, stored, columns // width], "out")
        at = hl.unsafe_promise_clamped(s.y * WORD * lanes + s.x, 0, lanes - 1)
        value = scale(hl.i16_sat(shifted[at, 0, 0, s.z, sharing.turn(s)]), hl.i16(rescaling[lanes]))
        first = (sharing.turn(s) / tiles * rows + top(sharing.turn(s))) * columns + s.z * width
        place = Flat(output.func, output.extents).coordinates(first + s.y * max(columns, WORD * lanes) + s.x)
        output.func[output.variables()] = hl.undef(hl.UInt(8))
        output.func[place] = to_byte(value, self.result)

        sharing.schedule(output.func.update().allow_race_conditions().vectorize(s.x).unroll(s.y), s)
        for func in sums, shifted:
            func.bound(lane, 0, lanes).bound(vector, 0, tile.vectors).bound(row, 0, height)
            func.compute_at(output.func, s.z).store_in(hl.MemoryType.Register).vectorize(lane).unroll(vector).unroll(
                row
            )
        products = sums.update().reorder(r.x, lane, row, vector, r.y, r.z).atomic().vectorize(r.x).vectorize(lane)
        products.unroll(row).unroll(vector).unroll(r.y)

    def _matrix(self, side: Sequence[int], matrix: hl.Expr) -> hl.Expr:
        """Which of one side's matrices makes this one of the result."""
        whole = list(map(max, self.left, self.right))
        parts = (matrix / math.prod(whole[:axis]) % extent * math.prod(side[:axis]) for axis, extent in enumerate(side))
        return sum(parts, hl.Expr(0))
