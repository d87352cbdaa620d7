"""Turns a block of values on its side, with nothing but the shuffles that HVX does quickly.

Interleaving the two halves of n values moves the value at i to 2 * i mod (n - 1). Doing that log2(rows) times moves
it to rows * i, which is its place in the transpose. Dealing is the inverse, and takes log2(columns) times. So one of
the two extents must be a power of two, and the other may be anything. A pass does several such steps in registers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import halide as hl

from hexrig_kernels.hvx.funcs import start_of, type_of
from hexrig_kernels.hvx.opaque import not_carried, unseen_zero
from hexrig_kernels.machine import HVX_BYTES, WORD, ceil_div
from hexrig_kernels.shape import position

# Halide 21 cannot deal just one vector, so each half of a block is two or more.
FEWEST_VECTORS = 4
_MOST_STEPS = 4
# In HVX packets: to start a pass, and a turn of its loop.
_PASS_COST, _TURN_COST = 12, 2

Read = Callable[[hl.Expr, hl.Expr], hl.Expr]  # (where a vector starts in the block, its lane) -> value

lane, part, turn = hl.vars("lane part turn")


@dataclass(frozen=True)
class Transposition:
    """Transposes blocks of `rows` rows of `columns` values. A vector holds `lanes` of them."""

    rows: int
    columns: int
    lanes: int

    @property
    def size(self) -> int:
        """The values in a block."""
        return self.rows * self.columns

    @property
    def cost(self) -> float:
        """Estimate the packets that a block takes."""
        return self._cost(self.passes)

    @cached_property
    def passes(self) -> list[int]:
        """How many times each pass interleaves, or if negative, deals."""
        return min(self._ways(), key=self._cost) if min(self.rows, self.columns) > 1 else []

    def _ways(self) -> Iterator[list[int]]:
        for extent, sign in (self.rows, 1), (self.columns, -1):
            steps = extent.bit_length() - 1
            for most in range(1, _MOST_STEPS + 1):
                if extent == 1 << steps and self.lanes << most <= self.size:
                    yield [sign * min(most, steps - done) for done in range(0, steps, most)]

    def _cost(self, passes: Sequence[int]) -> float:
        def cost(steps: int) -> float:
            # One instruction interleaves two vectors, or deals two of words. Narrower values take one for each.
            shuffles = abs(steps) / (2 if steps > 0 or self.lanes == HVX_BYTES // WORD else 1)
            together = self._width(steps) << abs(steps)
            vector = max(shuffles, 1) + (self.size % together > 0)
            return _PASS_COST + ceil_div(self.size, together) * (_TURN_COST + together // self.lanes * vector)

        return sum(map(cost, passes))

    def _width(self, steps: int) -> int:
        """The values that a turn takes from each part, or gives to it."""
        return self.lanes * (2 if steps == -1 else 1)

    @property
    def last_turn(self) -> int:
        """How many adjacent values each turn of the last pass gives, or 0 if it does not give them in order."""
        together = self.lanes << self.passes[-1] if self.passes and self.passes[-1] > 0 else 0
        return together if together and self.size % together == 0 else 0

    def define(self, name: str, read: Read, where: Sequence[hl.Var], *, by_turn: bool = False) -> list[hl.Func]:
        """Define a Func for each pass, indexed by a position and `where`. The last holds the transpose of `read`.

        `by_turn`, it holds only `last_turn` values, and has the turn before `where`. It can then stay in registers.
        """
        funcs = [hl.Func(name) for _ in self.passes]
        for func, steps in zip(funcs, self.passes, strict=True):
            is_turn = by_turn and func is funcs[-1]
            func[position, *[turn] * is_turn, *where] = hl.undef(type_of(read(hl.Expr(0), hl.Expr(0))))
            (self._deal if steps < 0 else partial(self._interleave, is_turn=is_turn))(func, read, steps, where)
            func.bound(
                position, 0, self.last_turn if is_turn else self.size
            ).update().allow_race_conditions().never_partition_all()
            read = reading(func, where)
        return funcs

    def _interleave(self, func: hl.Func, read: Read, steps: int, where: Sequence[hl.Var], *, is_turn: bool) -> None:
        lanes, parts, length = self.lanes, 1 << steps, self.size >> steps
        # Halide merges the strided stores only if they take their values from registers.
        loaded = hl.Func(f"{func.name()}_loaded")
        loaded[lane, part, turn, *where] = read(start_of(turn, lanes, length) + part * length, lane)
        r = hl.RDom([(0, parts), (0, lanes), (0, 1 if is_turn else ceil_div(length, lanes))], "interleaving")
        if is_turn:
            func[r.y * parts + r.x, turn, *where] = loaded[r.y, r.x, turn + r.z, *where]
        else:
            func[(start_of(r.z, lanes, length) + r.y) * parts + r.x, *where] = loaded[r.y, r.x, r.z, *where]
        func.update().allow_race_conditions().unroll(r.x).vectorize(r.y)
        loaded.compute_at(func, r.z).store_in(hl.MemoryType.Register).vectorize(lane).unroll(part)

    def _deal(self, func: hl.Func, read: Read, steps: int, where: Sequence[hl.Var]) -> None:
        width, parts, length = self._width(steps), 1 << -steps, self.size >> -steps
        together, held = width * parts, [hl.Func(f"{func.name()}_held") for _ in range(1 - steps)]
        v = hl.RDom([(0, self.lanes), (0, together // self.lanes)], "loading")
        held[0][position, turn, *where] = hl.undef(func.type())
        first = start_of(turn, width, length) * parts
        held[0][v.y * self.lanes + v.x, turn, *where] = read(first + v.y * self.lanes, v.x)
        held[0].update().allow_race_conditions().vectorize(v.x).unroll(v.y)
        for before, dealt in pairwise(held):
            half = hl.RDom([(0, together // 2), (0, 2)], "half")
            dealt[position, turn, *where] = hl.undef(before.type())
            # Halide takes the even and the odd values from one load only if their address is no constant.
            at = 2 * half.x + half.y + not_carried(hl.i32(unseen_zero()) & 1)
            dealt[half.x + half.y * (together // 2), turn, *where] = before[at, turn, *where]
            dealt.update().allow_race_conditions().vectorize(half.x).unroll(half.y)

        r = hl.RDom([(0, width), (0, parts), (0, ceil_div(length, width))], "dealing")
        func[start_of(r.z, width, length) + r.x + r.y * length, *where] = held[-1][r.y * width + r.x, r.z, *where]
        func.update().allow_race_conditions().vectorize(r.x).unroll(r.y)
        for each in held:
            each.bound(position, 0, together).compute_at(func, r.z).store_in(hl.MemoryType.Register)


def reading(func: hl.Func, where: Sequence[hl.Var]) -> Read:
    """Read a block that a Func holds."""
    return lambda start, lane: func[start + lane, *where]
