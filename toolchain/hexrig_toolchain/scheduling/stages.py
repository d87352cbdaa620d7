"""Schedules the Funcs that are computed whole and not in tiles: tables, and updates of any kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, pure_variables
from hexrig_toolchain.ir.expressions import BOOL, Expr
from hexrig_toolchain.scheduling.context import Context, X, Y
from hexrig_toolchain.scheduling.layouts import VECTOR_BYTES, lanes_of
from hexrig_toolchain.scheduling.narrowing import Narrower
from hexrig_toolchain.scheduling.regions import constant_extents, is_small
from hexrig_toolchain.scheduling.tables import is_scalar_only

GUARDED = "hl.TailStrategy.GuardWithIf"


@dataclass
class Stage:
    """A Func with its directives. In those of an update, `{r}` stands for its domain, or for all of its variables."""

    func: Func
    directives: str = ""
    of_updates: Sequence[str] = field(default_factory=list)
    inside: tuple[str, Expr] | None = None  # the Func and the loop that it is computed in, if not at the root


def is_image(context: Context, func: Func) -> bool:
    """Whether a Func that is needed whole is computed in tiles."""
    is_large = func.name not in context.regions or not is_small(context.regions[func.name])
    return not func.updates and func.dimensions > 1 and is_large


def plain_stage(context: Context, func: Func) -> Stage:
    """Vectors along the rows and a task for some rows, in each definition that allows them."""
    made = finished(
        context, func, lambda value: from_copy(context, value) if _is_streamed(context, func, value) else None
    )
    if func.name not in context.regions:  # one of our own tables, which whole vectors read
        lanes = _lanes(made.values) if func.dimensions else None
        vectors = f".align_bounds(x, {VECTOR_BYTES}).vectorize(x, {lanes})" if lanes else ""
        if image := context.in_vtcm.get(func.name):  # Halide gathers only from what the same task has allocated
            return Stage(made, f"{vectors}.store_in(hl.MemoryType.VTCM)", inside=(image, ir.var("yo")))
        return Stage(made, vectors)
    extents = constant_extents(context.regions[func.name])
    is_wide = bool(extents) and (extents[0] or VECTOR_BYTES) >= VECTOR_BYTES

    def directives(args: Sequence[Expr], values: Sequence[Expr], has_domain: bool) -> str:
        lanes = _lanes(values) if is_wide and args[0] is X else None
        text = f".vectorize(x, {lanes}, {GUARDED}){'.reorder(x, {r})' * has_domain}" if lanes else ""
        return text + f".parallel(y, 8, {GUARDED})" * (Y in args[1:2] and not is_small(context.regions[func.name]))

    of_updates = [directives(update.args, update.values, bool(update.domain)) for update in made.updates]
    return Stage(made, directives(func.variables, made.values, False), of_updates)


def finished(context: Context, func: Func, from_input: Callable[[Expr], Expr | None]) -> Func:
    """Inline what is small, read the images whole, and narrow. `from_input` may change how an input is read."""

    def resolved(value: Expr) -> Expr | None:
        if value.op != "read" or value.source == func.name or value.source not in context.regions:
            return None
        if not (own := context.funcs.get(value.source)):
            return from_input(value) or context.direct(value)
        is_table = own.dimensions == 1 and (value.args[0].has_reads or func.name in context.in_vtcm)
        is_stored = own.updates or is_table or (is_image(context, own) and value.variables)
        return None if is_stored else ir.rewrite(own.at(value.args, value.value[1]), resolved)

    narrower = Narrower(context.ranges)
    return func.changed(lambda value: narrower.same(ir.rewrite(value, resolved)))


def from_copy(context: Context, value: Expr) -> Expr:
    """Whole vectors may be read from a copy of an input, beyond its edges too."""
    name, own = f"{value.source}_copy", pure_variables(len(value.args))
    context.funcs[name] = Func(name, len(own), (value.with_args(own),))
    return ir.read(name, value.type, value.args)


def _is_streamed(context: Context, func: Func, value: Expr) -> bool:
    is_along_rows = len(value.args) > 1 and X.value in value.args[0].variables
    return bool(func.updates) and value.source in context.demands.layouts and is_along_rows


def _lanes(values: Sequence[Expr]) -> int | None:
    work = [each for each in ir.walk(*values) if X.value in each.variables or each in values]
    if any(map(is_scalar_only, work)):
        return None
    return max(lanes_of(each.type) for each in work if each.type != BOOL or each in values)
