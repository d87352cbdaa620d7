"""Finds the work that neighbouring rows have in common, so that each row of it is computed once."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, pure_variables
from hexrig_toolchain.ir.expressions import BOOL, Expr
from hexrig_toolchain.scheduling.context import X, Y


@cache
def row_of(value: Expr) -> int | None:
    """The first row that an expression depends on, counted from `y`."""
    if Y.value not in value.variables:
        return None
    terms, constant = ir.linear(value) if ir.is_coordinate(value) else ({}, 0)
    if Y in terms:
        return constant // terms[Y]
    return min(row for arg in value.args if (row := row_of(arg)) is not None)


@cache
def moved(value: Expr, rows: int) -> Expr:
    """The same expression, this many rows further down."""
    if not rows or Y.value not in value.variables:
        return value
    return Y + rows if value is Y else value.with_args(moved(arg, rows) for arg in value.args)


def at_first_row(value: Expr) -> Expr:
    """The one form that an expression shares with its copies in other rows."""
    return moved(value, -(row_of(value) or 0))


def distinct_work(values: Sequence[Expr]) -> list[Expr]:
    """Each vector operation once, whatever its row, after its operands."""
    found: dict[Expr, None] = {}

    def visit(value: Expr, is_position: bool = False) -> None:
        if (own := at_first_row(value)) not in found and X.value in value.variables:
            is_position = own.op == "read" or (is_position and own.op == "add")
            for arg in own.args:
                if arg.has_reads or not is_position:
                    visit(arg, is_position)
            found[own] = None

    for value in values:
        visit(value)
    return list(found)


def share_rows(
    values: Sequence[Expr], dimensions: int, name: Callable[[], str], *, with_reads: bool
) -> tuple[list[Expr], list[Func]]:
    """Give a Func to whatever several rows use. Return the values in terms of those, and the Funcs.

    `with_reads` includes plain reads, which pays where earlier rows stay in registers.
    """
    uses: dict[Expr, set[tuple[Expr | None, int]]] = {}  # which Func uses it, and at which row
    for value in values:
        uses.setdefault(at_first_row(value), set()).add((None, row_of(value) or 0))
    work, names = distinct_work(values), dict[Expr, str]()
    parents = Counter(at_first_row(arg) for each in work for arg in each.args)
    for each in reversed(work):
        is_shared = len(uses.get(each, ())) > 1 and _is_worth_keeping(each, with_reads)
        # Halide would narrow again, from the wide value, for each use.
        is_narrowed = each.op == "cast" and each.type.bits == 16 < each.args[0].type.bits and parents[each] > 1
        if Y.value in each.variables and each in uses and (is_shared or is_narrowed):
            names[each], uses[each] = "", {(each, 0)}
        for arg in each.args:
            here = {(owner, row + (row_of(arg) or 0)) for owner, row in uses.get(each, ())}
            uses.setdefault(at_first_row(arg), set()).update(here)
    names = {each: name() for each in work if each in names}
    others = pure_variables(dimensions)[2:]

    @cache
    def shared(value: Expr) -> Expr:
        if own := names.get(at_first_row(value)):
            return ir.read(own, value.type, [X, Y + (row_of(value) or 0), *others])
        return opened(value)

    def opened(value: Expr) -> Expr:
        return value.with_args(map(shared, value.args)) if value.has_reads else value

    return list(map(shared, values)), [Func(own, dimensions, (opened(each),)) for each, own in names.items()]


def _is_worth_keeping(value: Expr, with_reads: bool) -> bool:
    """Whether a value costs enough to be kept for other rows.

    Widening, and a product with a scalar, are free within the instruction that adds them.
    """
    if value.op == "read":
        return with_reads or any(arg.has_reads for arg in value.args)
    is_widening = value.op == "cast" and value.type.bits >= value.args[0].type.bits
    is_scaling = value.op == "mul" and any(X.value not in arg.variables for arg in value.args)
    return value.has_reads and value.type != BOOL and not is_widening and not is_scaling
