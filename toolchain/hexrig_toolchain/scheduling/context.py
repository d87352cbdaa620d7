"""What every step of scheduling knows of the pipeline."""

from dataclasses import dataclass, field

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Algorithm, Func, pure_variables
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.ir.ranges import Ranges
from hexrig_toolchain.scheduling import edges
from hexrig_toolchain.scheduling.choices import Choices
from hexrig_toolchain.scheduling.layouts import Demands
from hexrig_toolchain.scheduling.regions import Region
from hexrig_toolchain.scheduling.tidying import unused_name

X, Y = pure_variables(2)  # the column and the row of a plane


@dataclass
class Context:
    """What every step knows of the pipeline, and the Funcs that they find to be needed whole."""

    algorithm: Algorithm
    choices: Choices
    demands: Demands
    funcs: dict[str, Func]
    regions: dict[str, Region]
    ranges: Ranges
    names: set[str]
    tables: dict[object, Func] = field(default_factory=dict)  # computed once, by what they hold

    in_vtcm: dict[str, str] = field(default_factory=dict)  # some of those, each with the image that reads it
    weights: list[int] = field(default_factory=list)  # constants that Halide must not see

    def name(self, stem: str) -> str:
        """Take a name that nothing else has."""
        self.names.add(name := unused_name(stem, self.names))
        return name

    def define(self, name: str, dimensions: int, value: Expr) -> Func:
        """Make a Func, and remember the range of its values."""
        if value.type.is_integer:
            self.ranges.known[name, 0] = self.ranges(value)
        return Func(name, dimensions, (value,))

    def needed(self, source: str, dimension: int) -> tuple[Expr, Expr]:
        """The first and the last position that the algorithm reads."""
        low, high = self.regions[source][dimension]
        if not (low and high):
            raise UsageError(f"hexrig cannot tell which part of '{source}' the algorithm reads.")
        return low, high

    def held(self, source: str, dimension: int, position: Expr) -> Expr:
        """A position in a buffer that stays in what the algorithm reads, even beyond the outputs' edges."""
        # What is read stays in its range by itself, and so does a reduction's variable.
        outside_reads = ir.substitute(position, {each: ir.read("", each.type, ()) for each in ir.reads_in(position)})
        if all(name[0] == "r" for name in outside_reads.variables):
            return position
        low, high = self.needed(source, dimension)
        limits = edges.clamp_in(position) or edges.Clamp(position, None, None)
        if self.choices.order == "columns" and limits.inner.variables == Y.variables:
            position = limits.of(edges.likely(limits.inner))
        is_held = self.is_whole(source, dimension, limits)
        return edges.promise(position, low, high) if is_held else ir.clamp(position, low, high)

    def is_whole(self, source: str, dimension: int, limits: edges.Clamp) -> bool:
        """Whether these limits are a buffer's own."""
        start, extent = (ir.field(source, kind, dimension) for kind in ("min", "extent"))
        own = [ir.substitute(end, self.demands.facts) for end in (start, start + extent - 1)]
        return all(end and (end - same).constant == 0 for end, same in zip((limits.low, limits.high), own, strict=True))

    def direct(self, value: Expr) -> Expr:
        """The same read of a buffer, with each position held within what the algorithm reads."""
        return value.with_args(self.held(value.source, index, arg) for index, arg in enumerate(value.args))


def offset_of(position: Expr, own: Expr) -> int | None:
    """How far a position is from the variable, if that is a constant."""
    return (position - own).constant if ir.is_coordinate(position) else None
