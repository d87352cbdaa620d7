"""A guess at what a pass costs, which tells the few arrangements that are worth measuring from the many."""

from collections.abc import Sequence

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.scheduling.context import X, Y, offset_of
from hexrig_toolchain.scheduling.rows import at_first_row, distinct_work, row_of
from hexrig_toolchain.scheduling.tables import is_scalar_only

_LOOP = 5  # starting the loop, spread over a row
_FREE_REGISTERS = 16  # of 32; LLVM spills long before it must


def guessed_cost(values: Sequence[Expr], rows: int) -> float:
    """A guess at the instructions for 128 columns of one row, with what a tile computes for the rows around its own."""
    work = distinct_work(values)
    heights = {each: _height(each) for each in work}
    halo = max(heights.values(), default=0)
    total = sum(_instructions(each) * (1 + (halo - heights[each]) / rows) for each in work)
    spilling = 1 + max(0, _most_live(work) - _FREE_REGISTERS) / (3 * _FREE_REGISTERS)
    return _LOOP + (total + sum(1.5 * _vectors(value) for value in values)) * spilling


def _vectors(value: Expr) -> float:
    return max(value.type.bits, 8) / 8


def _height(value: Expr) -> int:
    rows = [row_of(each) or 0 for each in ir.reads_in(value) if Y.value in each.variables] or [0]
    return max(rows) - min(rows)


def _instructions(value: Expr) -> float:
    if is_scalar_only(value):
        return 128
    if value.op != "read":
        return _vectors(value) * (0.3 if value.op == "cast" else 1)
    position = value.args[0]
    if position.has_reads:
        return 12 * _vectors(value)
    terms, start = ir.linear(position)
    step = terms.get(X, 1)
    is_shifted = offset_of(position, X) != 0 and start // step != 0
    return _vectors(value) * (1 + 1.5 * is_shifted + (step > 1) * (1 + 2 * is_shifted))


def _most_live(work: Sequence[Expr]) -> float:
    """The most vectors that are held at once, in the order of the formulas. What is loaded can be loaded again."""
    last_use = {at_first_row(arg): index for index, each in enumerate(work) for arg in each.args}
    changes = [0.0] * (len(work) + 1)
    for index, each in enumerate(work):
        if each.op not in ("read", "cast"):
            changes[index] += _vectors(each)
            changes[last_use.get(each, index + 1)] -= _vectors(each)
    live = most = 0.0
    for change in changes:
        most = max(most, live := live + change)
    return most
