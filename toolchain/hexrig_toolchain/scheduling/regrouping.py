"""Regroups a stencil so that it combines each row first, and then the rows.

Moving along a row costs an instruction, and least on the narrow values that were loaded. Moving down costs nothing,
and what each row gives is shared by every output that it reaches.
"""

import math
from collections import Counter
from functools import cache, partial, reduce

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.expressions import I8, I16, I32, U8, U16, Expr, Terms
from hexrig_toolchain.ir.ranges import Ranges, fits
from hexrig_toolchain.scheduling.context import X, Y, offset_of
from hexrig_toolchain.scheduling.rows import at_first_row, distinct_work, moved, row_of

_HALF = 16  # the values of half a byte
_MOST_COMPARED = 25  # values of a network of minima and maxima; its proof takes a bit for each subset


class Regrouper:
    """Rewrites the stencils in expressions."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._done: dict[Expr, Expr] = {}
        self._rows: dict[frozenset[tuple[Expr, int]], Expr] = {}

    def __call__(self, value: Expr) -> Expr:
        if not (value.has_reads and X.value in value.variables):
            return value
        if (own := at_first_row(value)) not in self._done:
            rules = {
                "add": self._sum,
                "sub": self._sum,
                "absd": self._distance,
                "div": self._in_halves,
                "min": self._order,
                "max": self._order,
            }
            made = rules[own.op](own) if own.op in rules else None
            self._done[own] = made or own.with_args(map(self, own.args))
        return moved(self._done[own], row_of(value) or 0)

    def _sum(self, value: Expr) -> Expr | None:
        if not value.type.is_integer or value.type.bits > 32:
            return None
        terms, constant = self._terms(value, value.type.bits)
        reach = abs(constant) + sum(abs(weight) * max(map(abs, self._ranges(term))) for term, weight in terms.items())
        rows: dict[int | None, Terms] = {}
        for term, weight in terms.items():
            rows.setdefault(row_of(term), {})[at_first_row(term)] = weight
        scaled = {row: _without_factor(own) for row, own in rows.items()}
        repeats = Counter(frozenset(own.items()) for _, own in scaled.values() if len(own) > 1)
        if not fits((0, reach), I32.limits) or max(repeats.values(), default=0) < 2:
            return None
        total: Terms = {}
        for row, (factor, own) in scaled.items():
            widened = {ir.cast(I32, self(term)): weight for term, weight in own.items()}
            if repeats[key := frozenset(own.items())] > 1:
                widened = {self._rows.setdefault(key, ir.from_linear(widened, 0)): 1}
            total |= {moved(term, row or 0): factor * weight for term, weight in widened.items()}
        alike: dict[int, Terms] = {}
        for term, weight in total.items():
            alike.setdefault(abs(weight), {})[term] = weight // abs(weight)
        grouped = {ir.from_linear(own, 0): weight for weight, own in alike.items()}
        return ir.cast(value.type, ir.from_linear(grouped, constant))

    def _distance(self, value: Expr) -> Expr | None:
        if not value.type.is_integer or any(
            self._ranges(arg)[1] >= 2**30 or self._ranges(arg)[0] < -(2**30) for arg in value.args
        ):
            return None
        difference = self._sum(ir.cast(I32, value.args[0]) - ir.cast(I32, value.args[1]))
        return difference and ir.cast(value.type, ir.make("abs", ir.U32, difference))

    def _in_halves(self, value: Expr) -> Expr | None:
        """A shifted sum of bytes with weights from the arguments, as two sums that fit 16 bits.

        One has the upper bits of each weight and the other the lower. They need no shuffles, where 32 bits need many.
        """
        by = value.args[1].constant or 0
        if value.type != I32 or by % _HALF or by & by - 1 or fits(self._ranges(value.args[0]), I16.limits):
            return None
        terms, constant = self._terms(value.args[0], 32)
        upper, lower = ir.const(constant // _HALF), ir.const(constant % _HALF)
        for term, weight in terms.items():
            if term.op != "mul" or weight != 1 or not self._ranges.never_wraps(term):
                return None
            tap, pixel = sorted(term.args, key=lambda each: bool(each.variables))
            if tap.variables or not (fits(self._ranges(tap), I8.limits) and fits(self._ranges(pixel), U8.limits)):
                return None
            tap, pixel = ir.cast(I8, tap), ir.cast(I32, self(pixel))
            upper, lower = upper + pixel * ir.cast(I32, tap // _HALF), lower + pixel * ir.cast(I32, tap % _HALF)
        total = upper + lower // _HALF
        if not (fits(self._ranges(lower), U16.limits) and fits(self._ranges(total), I16.limits)):
            return None
        return total // (by // _HALF) if by > _HALF else total

    def _terms(self, value: Expr, bits: int) -> tuple[Terms, int]:
        """A sum of multiples that has the same low `bits` as the value."""
        if value.constant is not None:
            return {}, value.constant
        is_open = value.has_reads and (value.type.bits >= bits or self._ranges.never_wraps(value))
        if is_open and value.op == "cast" and value.args[0].type.is_integer:
            return self._terms(value.args[0], bits)
        factors = {"add": (1, 1), "sub": (1, -1)}.get(value.op)
        if value.op == "mul" and (known := [arg.constant for arg in value.args]) != [None, None]:
            factors = (known[1], 0) if known[1] is not None else (0, known[0] or 0)
        if not (is_open and factors):
            return {value: 1}, 0
        total: tuple[Terms, int] = {}, 0
        for arg, factor in zip(value.args, factors, strict=True):
            total = ir.combined(total, self._terms(arg, bits), factor)
        return total

    def _order(self, value: Expr) -> Expr | None:
        if not value.type.is_integer:
            return None
        nodes, leaves = _network(value)
        if len(leaves) < 4:
            return None
        if {each.op for each in nodes} == {value.op}:
            rows: dict[int | None, list[Expr]] = {}
            for leaf in leaves:
                rows.setdefault(row_of(leaf), []).append(self(leaf))
            join = partial(ir.binary, value.op)
            return reduce(join, [reduce(join, row) for row in rows.values()])
        turned = _transposed(value, leaves)
        return turned if turned and len(distinct_work([turned])) < len(distinct_work([value])) else None


def _without_factor(terms: Terms) -> tuple[int, Terms]:
    factor = math.gcd(*terms.values()) * (1 if next(iter(terms.values())) > 0 else -1)
    return factor, {term: weight // factor for term, weight in terms.items()}


def _network(value: Expr) -> tuple[list[Expr], list[Expr]]:
    """The minima and maxima at the top of an expression, each after its operands, and what they compare."""
    nodes, leaves = list[Expr](), list[Expr]()

    @cache
    def visit(each: Expr) -> None:
        is_inner = each.op in ("min", "max") and each.has_reads
        for arg in each.args if is_inner else ():
            visit(arg)
        (nodes if is_inner else leaves).append(each)

    visit(value)
    return nodes, leaves


def _transposed(value: Expr, leaves: list[Expr]) -> Expr | None:
    """The network with rows and columns exchanged, if that gives the same value, as it does for a median.

    Two such networks agree on all inputs if they agree on all inputs of zeros and ones, and those are tried.
    """
    places = {}
    for leaf in leaves:
        reads = ir.reads_in(leaf)
        if len(reads) != 1 or len(reads[0].args) < 2:
            return None
        column, row = offset_of(reads[0].args[0], X), offset_of(reads[0].args[1], Y)
        if column is None or row is None:
            return None
        places[column, row] = leaf
    shift = min(row for _, row in places) - min(column for column, _ in places)
    exchange = {leaf: places.get((row - shift, column + shift), value) for (column, row), leaf in places.items()}
    if set(exchange.values()) != set(leaves) or len(leaves) > _MOST_COMPARED:
        return None
    turned = ir.substitute(value, exchange)
    return turned if _truth_table(value, leaves) == _truth_table(turned, leaves) else None


def _truth_table(value: Expr, leaves: list[Expr]) -> int:
    tables: dict[Expr, int] = {}
    for index, leaf in enumerate(leaves):
        size = 1 << index
        tables = {each: table | table << size for each, table in tables.items()} | {leaf: (1 << size) - 1 << size}
    for each in _network(value)[0]:
        a, b = (tables[arg] for arg in each.args)
        tables[each] = a & b if each.op == "min" else a | b
    return tables[value]
