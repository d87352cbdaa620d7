"""Transposes matrices of integers on HVX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import halide as hl

from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.opaque import unseen_zero
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.hvx.transposition import FEWEST_VECTORS, Transposition
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div, largest_factor
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand

# In HVX packets: to move a vector out of a block or to load one that is not aligned, and to start a block.
_MOVE_COST, _BLOCK_COST = 1.5, 30
_MOST_VECTORS = 256
_UNROLLED_VECTORS = 4


@dataclass(frozen=True)
class Turning:
    """How a matrix is cut into blocks: each has whole rows, whole columns, or a vector's worth of both."""

    rows: int
    columns: int
    lanes: int

    @property
    def is_possible(self) -> bool:
        """Whether the matrix fills a vector."""
        return self.rows * self.columns >= self.lanes

    @cached_property
    def block(self) -> Transposition:
        """The block that takes the fewest packets. One of whole columns may reach past the end of the rows."""
        lanes, rows, columns = self.lanes, self.rows, self.columns
        lengths = [lanes << power for power in range(_MOST_VECTORS.bit_length())]
        shapes = [(length, columns) for length in lengths if length <= rows]
        shapes += [(rows, length) for length in lengths]
        shapes = [(r, c) for r, c in shapes if FEWEST_VECTORS <= r * c // lanes <= _MOST_VECTORS]
        shapes += [(lanes, lanes)] * (min(rows, columns) >= lanes)
        shapes = shapes or [(rows, lanes)]
        return min((Transposition(*shape, lanes) for shape in shapes), key=self._cost)

    @property
    def cost(self) -> float:
        """Estimate the packets that a matrix takes."""
        return self._cost(self.block)

    def _cost(self, block: Transposition) -> float:
        blocks = ceil_div(self.rows, block.rows) * ceil_div(self.columns, block.columns)
        unaligned = block.columns != self.columns and self.columns % self.lanes > 0
        return blocks * (block.cost + _MOVE_COST * (1 + unaligned) * block.size / self.lanes + _BLOCK_COST)


class Turn(Kernel, frozen=True):
    """Transposes each matrix of a batch: from (column, row, matrix) to (row, column, matrix)."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        (columns, rows, matrices), kind = inputs[0].extents, inputs[0].func.type()
        source, result = Flat(inputs[0].func, inputs[0].extents), Flat(output.func, output.extents)
        turning, which = Turning(rows, columns, HVX_BYTES // kind.bytes()), hl.Var("which")
        shape, lanes, zero = turning.block, turning.lanes, hl.cast(kind, unseen_zero())
        width = min(shape.columns, columns)
        across, down = ceil_div(columns, width), ceil_div(rows, shape.rows)

        def corner(index: hl.Expr) -> tuple[hl.Expr, hl.Expr, hl.Expr]:
            """A block's first column and first row, and where its matrix starts."""
            column, row = start_of(index % across, width, columns), start_of(index / across % down, shape.rows, rows)
            return column, row, index / (across * down) * rows * columns

        column, row, start = corner(hl.Expr(which))

        def read(first: hl.Expr, lane: hl.Expr) -> hl.Expr:
            if shape.columns != columns:
                first = first / shape.columns * columns + hl.min(first % shape.columns, width - 1)
            return source[start + row * columns + column + first + lane]

        scratch = shape.define("turned", read, [which])

        # Whole columns are adjacent in the output.
        length, runs = (width * rows, 1) if shape.rows == rows else (shape.rows, width)
        sharing = Sharing(across * down * matrices, turning.cost * matrices, machine, len(scratch))
        r = sharing.domain([lanes, ceil_div(length, lanes), runs], "storing")
        (column, row, start), within = corner(sharing.turn(r)), start_of(r.y, lanes, length) + r.x
        output.func[output.variables()] = hl.undef(kind)
        place = result.coordinates(start + (column + r.z) * rows + row + within)
        output.func[place] = scratch[-1][r.z * length + within, sharing.turn(r)] ^ zero
        _unroll(output.func.update().allow_race_conditions().vectorize(r.x), r, ceil_div(length, lanes), runs)
        sharing.schedule(output.func.update(), r)
        sharing.keep(scratch, output.func, r, len(scratch) * shape.size * kind.bytes())


def _unroll(stage: hl.Stage, r: hl.RDom, vectors: int, runs: int) -> None:
    """A loop that copies one vector cannot overlap its store with the next load."""
    for loop, extent, most in (r.y, vectors, 2 * _UNROLLED_VECTORS), (r.z, runs, _UNROLLED_VECTORS // vectors):
        stage.unroll(loop, largest_factor(extent, most))
