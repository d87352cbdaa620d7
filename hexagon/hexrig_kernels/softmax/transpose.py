"""Turns a block of rows on its side and back, whatever their length.

Interleaving the two halves of n values moves the value at i to 2 * i mod (n - 1). Doing that log2(rows) times moves
it to rows * i, which is its place in the transpose. Each pass reads one side of a buffer and writes the other.
"""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.hvx.funcs import last_update
from hexrig_kernels.machine import Machine, ceil_div
from hexrig_kernels.shape import position
from hexrig_kernels.softmax.algorithm import block


@dataclass(frozen=True)
class Transposition:
    """Transposes blocks of rows of `columns` bytes, in `two_sided` Funcs that start with a block on side 0."""

    columns: int
    machine: Machine

    @property
    def rows(self) -> int:
        """The rows in a block. Each half of it is two whole vectors or more: Halide 21 cannot deal just one."""
        return self.machine.vector_bytes * max(1 + self.columns % 2, ceil_div(4, self.columns))

    @property
    def size(self) -> int:
        """The bytes in a block."""
        return self.rows * self.columns

    @property
    def passes(self) -> int:
        """How many times a block is shuffled, each way."""
        return self.rows.bit_length() - 1

    def to_columns(self, func: hl.Func) -> None:
        """Add the updates that transpose `func`, so that each column's values are adjacent."""
        lanes = 2 * self.machine.vector_bytes
        for side in (each % 2 for each in range(self.passes)):
            # Not the mirror of `to_rows`: Halide 21 would merge two strided stores to a Tuple, and use one value twice.
            r = hl.RDom([(0, lanes), (0, self.size // lanes)], "interleaving")
            low, high = (func[r.y * (lanes // 2) + r.x / 2 + start, block][side] for start in (0, self.size // 2))
            store(func, r.y * lanes + r.x, 1 - side, hl.select(r.x % 2 == 0, low, high)).vectorize(r.x)

    def to_rows(self, func: hl.Func) -> None:
        """Add the updates that transpose `func` back, so that each row's values are adjacent."""
        lanes = self.machine.vector_bytes
        for side in (each % 2 for each in range(self.passes)):
            r = hl.RDom([(0, lanes), (0, 2), (0, self.size // 2 // lanes)], "dealing")
            at = r.z * lanes + r.x
            stage = store(func, at + r.y * (self.size // 2), 1 - side, func[2 * at + r.y, block][side])
            stage.vectorize(r.x).unroll(r.y)

    def result(self, func: hl.Func, at: hl.Expr, which: hl.Var | hl.RVar = block) -> hl.Expr:
        """Read block `which` of a transposed Func, from the side that the last pass wrote."""
        return func[at, which][self.passes % 2]


def two_sided(name: str) -> hl.Func:
    """A Func of two buffers, indexed (position, block). With one to read and one to write, loads and stores overlap."""
    func = hl.Func(name)
    func[position, block] = (hl.undef(hl.UInt(8)),) * 2
    return func


def store(func: hl.Func, at: hl.Expr, side: int, value: hl.Expr) -> hl.Stage:
    """Add an update that writes `value` to one side of a `two_sided` Func."""
    func[at, block] = tuple(value if each == side else hl.undef(hl.UInt(8)) for each in range(2))
    return last_update(func).allow_race_conditions()
