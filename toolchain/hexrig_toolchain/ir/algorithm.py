"""What a pipeline computes, without its schedule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hexrig_toolchain.ir.expressions import BOOL, Expr, Type, const, substitute, var

ALWAYS = const(1, BOOL)


def pure_variables(count: int) -> tuple[Expr, ...]:
    """The variables of every Func of this many dimensions."""
    return tuple(var("xyzw"[index] if index < 4 else f"v{index}") for index in range(count))


def reduction_variable(index: int) -> Expr:
    """One variable of an update's domain."""
    return var(f"r[{index}]")


@dataclass(frozen=True)
class Update:
    """A later definition of a Func: where it stores which values, for each point of its domain."""

    args: tuple[Expr, ...]
    values: tuple[Expr, ...]
    domain: tuple[tuple[Expr, Expr], ...] = ()  # the start and extent of each variable, innermost first
    condition: Expr = ALWAYS


@dataclass(frozen=True)
class Func:
    """A function over `pure_variables`. It has several values if it is a Tuple."""

    name: str
    dimensions: int
    values: tuple[Expr, ...]
    updates: tuple[Update, ...] = ()

    @property
    def variables(self) -> tuple[Expr, ...]:
        return pure_variables(self.dimensions)

    @property
    def expressions(self) -> list[Expr]:
        """All that its definitions hold."""
        found = list(self.values)
        for update in self.updates:
            found += [*update.args, *update.values, update.condition, *(end for side in update.domain for end in side)]
        return found

    def at(self, args: Sequence[Expr], index: int = 0) -> Expr:
        """Its first definition at this point."""
        return substitute(self.values[index], dict(zip(self.variables, args, strict=True)))

    def changed(self, change: Callable[[Expr], Expr]) -> "Func":
        """Return a copy in which the same change is made to each expression."""
        updates = tuple(
            Update(
                tuple(map(change, update.args)),
                tuple(map(change, update.values)),
                tuple((change(start), change(extent)) for start, extent in update.domain),
                change(update.condition),
            )
            for update in self.updates
        )
        return replace(self, values=tuple(map(change, self.values)), updates=updates)


@dataclass(frozen=True)
class Scalar:
    """A scalar argument."""

    name: str
    type: Type
    default: Expr | None
    least: Expr | None
    greatest: Expr | None


@dataclass(frozen=True)
class Buffer:
    """A buffer argument, with what the pipeline demands of it."""

    name: str
    type: Type
    dimensions: int
    alignment: int
    constraints: Mapping[Expr, Expr]  # the value that each `field` must have


@dataclass(frozen=True)
class Table:
    """A buffer of constants that is compiled in."""

    type: Type
    origin: tuple[int, ...]
    values: Any  # an array, in NumPy's order


@dataclass(frozen=True)
class Algorithm:
    """A pipeline's arguments and Funcs."""

    inputs: Mapping[str, Scalar | Buffer]
    outputs: Mapping[str, Sequence[Buffer]]  # by Func, with a buffer for each of its values
    funcs: Mapping[str, Func]  # each after those that it reads
    tables: Mapping[str, Table]
    requirements: Sequence[tuple[Expr, str]]  # conditions on the arguments, each with its message

    @property
    def buffers(self) -> dict[str, Buffer]:
        """The input buffers, and then the output buffers."""
        arguments = [*self.inputs.values(), *(buffer for group in self.outputs.values() for buffer in group)]
        return {argument.name: argument for argument in arguments if isinstance(argument, Buffer)}
