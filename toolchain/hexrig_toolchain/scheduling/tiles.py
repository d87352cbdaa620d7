"""The rows that a pass loads for each of its tiles, and their phases."""

from collections.abc import Callable

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, pure_variables
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.scheduling.context import X, Y, offset_of
from hexrig_toolchain.scheduling.edges import late_zero
from hexrig_toolchain.scheduling.layouts import lanes_of
from hexrig_toolchain.scheduling.planes import Planes
from hexrig_toolchain.scheduling.rows import moved, row_of


class TileLoads:
    """Gives one pass its own copy of each row that it reads, in registers."""

    def __init__(self, planes: Planes, dimensions: int, body_of: Callable[[str], Func | None]) -> None:
        """`body_of` gives a row's definition, or None for one that is stored."""
        self._planes, self._dimensions, self._body_of = planes, dimensions, body_of
        self._names: dict[object, str] = {}
        self.funcs: list[tuple[Func, int]] = []  # each with the count of phases in its last dimension, or 1

    def __call__(self, value: Expr) -> Expr | None:
        """Redirect a read of a row."""
        if value.op != "read" or value.source not in self._planes.rows:
            return None
        source, (element, *place) = value.source, value.args
        if row := self._body_of(source):
            # The copy follows `y` one for one, so that a tile's size is fixed.
            line = row_of(place[0]) or 0
            there = [X, moved(place[0], -line), *place[1:]]
            source = self._define((source, *there), source, self._dimensions, (row.at(there),))
            place = [Y + line, *pure_variables(self._dimensions)[2:]]
        terms, start = ir.linear(element)
        if offset_of(place[0], Y) is None or any(each.op != "var" for each in place[1:]):
            return ir.read(source, value.type, [element, *place])
        return self._phase(ir.read(source, value.type, [X, *place]), terms[X], start)

    def _phase(self, row: Expr, step: int, start: int) -> Expr:
        """Every `step`th element of a row, from dense loads. Halide would load each phase apart, and beyond the end."""
        if step == 1:
            return row.with_args([X + start, *row.args[1:]])
        *own, phase = pure_variables(len(row.args) + 1)
        is_pair = step % 2 == 0 and row.type.bits <= 16
        if not is_pair:
            dealt = row.with_args([X * step + phase, *own[1:]])
            name = self._define((row.value, step), f"{row.source}_dealt", len(own) + 1, (dealt,), step)
            return ir.read(name, row.type, [X + start // step, *row.args[1:], ir.const(start % step)])
        # Halide takes both halves from one load only where their common address is no constant.
        lanes = lanes_of(row.type)
        start_of_pair = X * 2 + late_zero(X // lanes % 2) * lanes
        halves = tuple(row.with_args([start_of_pair + half, *own[1:]]) for half in range(2))
        name = self._define((row.value, 2), f"{row.source}_halves", len(own), halves)
        return self._phase(ir.read(name, row.type, row.args, start % 2), step // 2, start // 2)

    def _define(self, key: object, stem: str, dimensions: int, values: tuple[Expr, ...], phases: int = 1) -> str:
        if key not in self._names:
            self._names[key] = self._planes.context.name(stem)
            self.funcs.append((Func(self._names[key], dimensions, values), phases))
        return self._names[key]
