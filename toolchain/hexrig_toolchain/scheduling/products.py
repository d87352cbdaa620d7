"""Spells products of bytes so that Halide picks HVX's instructions that multiply and add several at once."""

from functools import reduce
from operator import add

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.expressions import I8, I16, I32, U8, U16, Expr, Terms
from hexrig_toolchain.ir.ranges import fits
from hexrig_toolchain.scheduling.context import Context, X, offset_of

WEIGHTS = "tap.weights"  # a name that no Func can have


class Products:
    """Rewrites 16-bit sums and products. Constants come from a table, which LLVM sees through and Halide does not."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._done: dict[Expr, Expr] = {}

    def __call__(self, value: Expr) -> Expr:
        if X.value not in value.variables or not value.has_reads:
            return value
        if value not in self._done:
            rules = {("add", I16): self._sum, ("sub", I16): self._sum, ("mul", I16): self._product}
            rule = {**rules, ("add", I32): self._dot_products}.get((value.op, value.type))
            made = rule(value) if rule else None
            self._done[value] = made or value.with_args(map(self, value.args))
        return self._done[value]

    def _sum(self, value: Expr) -> Expr | None:
        """Rewrite a weighted sum of bytes in pairs.

        Each two bytes with constant weights are one `vmpa`, where Halide would widen them, shift and add.
        """
        terms, constant = _terms(value)
        taps = {term: weight for term, weight in terms.items() if _is_byte(term) and X.value in term.variables}
        taps = {term: weight for term, weight in taps.items() if fits((weight, weight), I8.limits)}
        is_one_step = len(terms) == 2 and {abs(weight) for weight in taps.values()} == {1}
        taps = {} if len(taps) < 2 or is_one_step else taps
        # Products of two bytes accumulate only in an unsigned sum.
        unsigned = [
            term for term, weight in terms.items() if weight == 1 and term.op == "mul" and all(map(_is_byte, term.args))
        ]
        if not taps and len(unsigned) < 2:
            return None
        rest = {self(term): weight for term, weight in terms.items() if term not in taps and term not in unsigned}
        parts = [ir.from_linear(rest, constant, I16)] if rest or constant else []
        if unsigned:
            products = [ir.make("widening_mul", U16, *(self(arg.args[0]) for arg in term.args)) for term in unsigned]
            parts.append(ir.cast(I16, reduce(add, products)))
        parts += [
            ir.make("widening_mul", I16, self(term.args[0]), self._hidden(weight)) for term, weight in taps.items()
        ]
        total: Expr = reduce(add, parts)
        return total

    def _dot_products(self, value: Expr) -> Expr | None:
        """Order a sum of products of bytes in groups of four.

        Halide gives each four terms to one `vrmpy`, and interleaves their bytes first. Where those are neighbours in
        one row, every output that reads the row shares that interleaving.
        """
        terms, constant = _terms(value)
        rows: dict[Expr, dict[int, Expr]] = {}
        for term, weight in list(terms.items()):
            factors = term.args[0].args if term.op == "cast" and term.args[0].op == "mul" and weight == 1 else ()
            match sorted(
                (factor.args[0] for factor in factors if factor.op == "cast"), key=lambda each: not each.variables
            ):
                case [Expr(op="read") as pixel, tap] if (pixel.type, tap.type) == (U8, I8) and not tap.variables:
                    row = pixel.with_args([X, *pixel.args[1:]])
                    if (column := offset_of(pixel.args[0], X)) is not None and column not in rows.setdefault(row, {}):
                        rows[row][column] = tap
                        del terms[term]
        if sum(len(taps) > 1 for taps in rows.values()) < 2:
            return None
        parts = [
            ir.cast(
                I32,
                ir.make(
                    "widening_mul", I16, row.with_args([X + column, *row.args[1:]]), taps.get(column) or self._hidden(0)
                ),
            )
            for row, taps in rows.items()
            for start in range(min(taps, default=0), max(taps, default=-1) + 1, 4)
            for column in range(start, start + 4)
        ]
        rest = ir.from_linear({self(term): weight for term, weight in terms.items()}, constant)
        total: Expr = reduce(add, [*parts, *[rest] * (rest.constant != 0)])
        return total

    def _product(self, value: Expr) -> Expr | None:
        """Keep a product with a byte in 16 bits.

        Where Halide sees that just one factor is a byte, it multiplies in 32 bits.
        """
        wide, byte = sorted(value.args, key=_is_byte)
        if _is_byte(byte) and wide.op == "cast" and wide.args[0].type in (U8, I8):
            # Spelt out, since Halide forgets that a scalar is a byte.
            type = I16 if wide.args[0].type == I8 else U16
            return ir.cast(I16, ir.make("widening_mul", type, self(byte.args[0]), self(wide.args[0])))
        if not _is_byte(byte) or wide.op == "const":
            return None
        return self(wide) * (self(byte) + ir.cast(I16, self._hidden(0)))

    def _hidden(self, value: int) -> Expr:
        """A constant that is read from the table of weights.

        Each has its own place, or Halide would add the terms of equal weight first.
        """
        self._context.weights.append(value)
        return ir.read(WEIGHTS, I8, [ir.const(len(self._context.weights) - 1)])


def _is_byte(term: Expr) -> bool:
    return term.op == "cast" and term.args[0].type == U8


def _terms(value: Expr) -> tuple[Terms, int]:
    if value.constant is not None:
        return {}, value.constant
    if value.op in ("add", "sub"):
        return ir.combined(_terms(value.args[0]), _terms(value.args[1]), 1 if value.op == "add" else -1)
    for factor, other in (value.args, value.args[::-1]) if value.op == "mul" else ():
        if factor.constant is not None and other.op not in ("add", "sub"):
            return ir.combined(({}, 0), _terms(other), factor.constant)
    return {value: 1}, 0
