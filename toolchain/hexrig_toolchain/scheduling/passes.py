"""Groups an image's planes into passes. A pass is one loop along the rows, which stores only its results."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, pure_variables
from hexrig_toolchain.ir.expressions import BOOL, Expr
from hexrig_toolchain.scheduling.context import X, Y, offset_of
from hexrig_toolchain.scheduling.costs import guessed_cost
from hexrig_toolchain.scheduling.layouts import VECTOR_BYTES, lanes_of
from hexrig_toolchain.scheduling.narrowing import Narrower
from hexrig_toolchain.scheduling.planes import Planes
from hexrig_toolchain.scheduling.products import Products
from hexrig_toolchain.scheduling.regrouping import Regrouper
from hexrig_toolchain.scheduling.rows import distinct_work, row_of, share_rows
from hexrig_toolchain.scheduling.tables import from_vtcm, is_scalar_only, with_tables
from hexrig_toolchain.scheduling.tiles import TileLoads

_LONG_PASS = 48  # operations
_MOST_OPERATIONS = 1500  # in one row of a pass; Halide would take minutes over more


@dataclass
class Pass:
    """A Func that is stored, or an image's tile, with what is computed in registers for each of its vectors."""

    func: Func
    families: list[str]  # the algorithm's Funcs that it stores
    lanes: int  # 1 where it cannot be vector code
    cost: float  # a guess at the instructions for 128 columns
    is_aligned: bool = False  # it starts at a multiple of its lanes
    halo: int = 0  # how many more rows it reads than it gives
    is_gathered: bool = False  # from a table in VTCM
    loaded: list[tuple[Func, int]] = field(default_factory=list)  # as in `TileLoads`
    shared: list[Func] = field(default_factory=list)  # between neighbouring rows

    @property
    def funcs(self) -> list[Func]:
        """The Funcs of the pass, each after those that it reads."""
        return [*(func for func, _ in self.loaded), *self.shared, self.func]


def arrange(planes: Planes, stored: Collection[str], dimensions: int, name: str) -> list[Pass]:
    """The passes that store these Funcs and those that must be, in order. The last gives the image's own planes."""
    return _Arranger(planes, stored).passes(dimensions, name)


def storable(planes: Planes) -> list[str]:
    """The Funcs that would be computed or loaded more than once if they were not stored."""
    places: dict[str, set[tuple[int, tuple[Expr, ...]]]] = {}
    for reader, value in enumerate([*(func.values[0] for func in planes.funcs.values()), *planes.outputs.values()]):
        for each in ir.reads_in(value):
            if each.source in planes.funcs and each.source not in planes.rows | planes.must_store:
                places.setdefault(each.source, set()).add((reader, each.args))
    return list(dict.fromkeys(planes.family[name] for name in planes.funcs if len(places.get(name, ())) > 1))


class _Arranger:
    def __init__(self, planes: Planes, stored: Collection[str]) -> None:
        self._planes, self._context = planes, planes.context
        self._stored = planes.must_store | {
            name for name, family in planes.family.items() if family in stored and name not in planes.rows
        }
        self._narrower, self._regrouper = Narrower(self._context.ranges), Regrouper(self._context.ranges)
        self._bodies: dict[str, Expr] = {}
        self._homes: dict[str, tuple[str, int, ir.Type]] = {}  # a stored plane's pass, its index there, and its type
        self._gathered: set[str] = set()
        self._inline = cache(self._inlined)
        self._family = dict(planes.family)
        self._dimensions = {name: func.dimensions for name, func in planes.funcs.items()}

    def passes(self, dimensions: int, name: str) -> list[Pass]:
        for plane, func in self._planes.funcs.items():
            self._take(plane, func.values[0])
        results = []
        for value in self._planes.outputs.values():
            plane = self._context.name(f"{name}_part")
            self._family[plane], self._dimensions[plane] = name, dimensions
            self._take(plane, value, is_result=True)
            results.append(ir.read(plane, value.type, pure_variables(dimensions)))
        results = list(map(self._inline, results))
        bodies = self._needed(results)
        made = [self._stored_pass(group, bodies) for group in self._groups(bodies, results)]
        return [
            *made,
            self._pass(
                self._context.name(f"{name}_tile"),
                dimensions,
                results,
                [name],
                keeps_types=True,
                slides=self._context.choices.order == "columns",
            ),
        ]

    def _take(self, name: str, body: Expr, *, is_result: bool = False) -> None:
        """Record a plane's definition, and which planes must be stored for it.

        Scalar code is kept apart from what can be vector code, by a buffer on each side.
        """
        is_kept = body.type.is_integer or is_result or name in self._stored
        if is_kept and name not in self._planes.rows:
            body = with_tables(ir.rewrite(body, self._float_inlined), self._planes)
            if self._context.choices.vtcm:
                body = ir.rewrite(body, partial(self._gathered_apart, name))
            if self._is_scalar(body):
                self._stored |= {name} if body.type.is_integer else set()
                self._stored |= {each.source for each in ir.reads_in(body)} & self._bodies.keys()
        self._bodies[name] = body

    def _gathered_apart(self, reader: str, value: Expr) -> Expr | None:
        """Replace a look-up in a long table by a read of a plane that gathers it.

        HVX gathers only from VTCM into VTCM, so that takes a pass of its own.
        """
        if (
            value.op != "read"
            or value.source in self._bodies
            or not (gathered := from_vtcm(value, self._context, self._planes.name))
        ):
            return None
        name = self._context.name(f"{value.source}_gathered")
        self._family[name], self._dimensions[name], self._bodies[name] = (
            value.source,
            self._dimensions[reader],
            gathered,
        )
        self._context.ranges.known[name, 0] = self._context.ranges(value)
        self._stored.add(name)
        self._gathered.add(name)
        return ir.cast(value.type, ir.read(name, gathered.type, pure_variables(self._dimensions[name])))

    def _is_scalar(self, body: Expr) -> bool:
        return any(map(is_scalar_only, distinct_work([self._narrower.same(body)])))

    def _float_inlined(self, value: Expr) -> Expr | None:
        if (
            value.op != "read"
            or value.type.is_integer
            or value.source not in self._bodies
            or value.source in self._stored
        ):
            return None
        return ir.rewrite(Func("", len(value.args), (self._bodies[value.source],)).at(value.args), self._float_inlined)

    def _inlined(self, value: Expr) -> Expr:
        if not value.has_reads:
            return value
        args = list(map(self._inline, value.args))
        if value.op != "read" or value.source not in self._bodies or value.source in self._stored | self._planes.rows:
            return value.with_args(args)
        body = Func("", len(args), (self._inline(self._bodies[value.source]),)).at(args)
        if sum(1 for _ in ir.walk(body)) > 10 * _MOST_OPERATIONS:
            raise UsageError(f"'{self._family[value.source]}' is too large to be inlined.")
        return body

    def _sources(self, values: Sequence[Expr]) -> list[Expr]:
        """The reads of stored planes, also from within rows that stay in registers."""
        found = []
        for each in ir.reads_in(*values):
            if each.source in self._stored:
                found.append(each)
            elif each.source in self._planes.rows:
                found += self._sources([self._bodies[each.source]])
        return found

    def _needed(self, results: Sequence[Expr]) -> dict[str, Expr]:
        bodies: dict[str, Expr] = {}
        wanted = {each.source for each in self._sources(results)}
        for name in reversed(self._bodies):
            if name in wanted:
                bodies[name] = self._inline(self._bodies[name])
                wanted |= {each.source for each in self._sources([bodies[name]])}
        return dict(reversed(bodies.items()))

    def _groups(self, bodies: dict[str, Expr], results: Sequence[Expr]) -> list[list[str]]:
        """Group the stored planes into passes.

        Planes of one size that are equally far from the inputs share a pass, and so their loads.
        """
        depth: dict[str, int] = {}
        for name, body in bodies.items():
            depth[name] = 1 + max((depth[each.source] for each in self._sources([body])), default=0)
        sizes: dict[str, frozenset[object]] = {}
        for name, values in [("", results), *((name, [bodies[name]]) for name in reversed(bodies))]:
            for each in self._sources(values):
                is_regular = None not in (offset_of(each.args[0], X), offset_of(each.args[1], Y))
                own = sizes.get(name, frozenset()) if is_regular else frozenset([self._family[each.source]])
                sizes[each.source] = sizes.get(each.source, frozenset()) | own
        groups: dict[object, list[str]] = {}
        for name in sorted(bodies, key=depth.__getitem__):
            is_scalar = name not in self._planes.rows and self._is_scalar(bodies[name])
            alone = name if name in self._planes.rows else self._family[name] if is_scalar else None
            groups.setdefault(
                (depth[name], sizes[name], self._dimensions[name], name in self._gathered, alone), []
            ).append(name)
        return [part for group in groups.values() for part in _apart(group, bodies)]

    def _stored_pass(self, group: list[str], bodies: dict[str, Expr]) -> Pass:
        families = list(dict.fromkeys(self._family[name] for name in group))
        if group[0] in self._planes.rows:
            func = self._planes.funcs[group[0]].changed(self._from_homes)
            self._homes[func.name] = func.name, 0, func.values[0].type
            return Pass(func, families, lanes_of(func.values[0].type), 4, is_aligned=True)
        name, is_gathered = self._context.name(f"{families[0]}_lines"), group[0] in self._gathered
        made = self._pass(
            name, self._dimensions[group[0]], [bodies[plane] for plane in group], families, keeps_types=is_gathered
        )
        made.is_gathered = is_gathered
        for index, (plane, value) in enumerate(zip(group, made.func.values, strict=True)):
            self._homes[plane] = name, index, value.type
            if value.type.is_integer:
                self._context.ranges.known[name, index] = self._context.ranges(bodies[plane])
        made.is_aligned |= bool(self._planes.must_store & set(group))
        return made

    def _from_homes(self, root: Expr) -> Expr:
        def from_home(value: Expr) -> Expr | None:
            if value.op != "read" or value.source not in self._homes:
                return None
            name, index, type = self._homes[value.source]
            stored = ir.read(name, type, value.args, index)
            return ir.binary("ne", stored, 0) if value.type == BOOL != type else ir.cast(value.type, stored)

        return ir.rewrite(root, from_home)

    def _pass(
        self,
        name: str,
        dimensions: int,
        values: Sequence[Expr],
        families: list[str],
        *,
        keeps_types: bool,
        slides: bool = False,
    ) -> Pass:
        context, choices = self._context, self._context.choices
        values = list(map(self._from_homes, values))
        values = list(map(self._regrouper, values)) if choices.regroup else values
        values = list(map(self._narrower.same if keeps_types else self._narrower.narrowest, values))
        work = distinct_work(values)
        if len(work) > _MOST_OPERATIONS:
            raise UsageError(f"'{families[0]}' is too large to be computed in one loop.")
        made = Pass(
            Func(name, dimensions, tuple(values)),
            families,
            1,
            guessed_cost(values, choices.strip if slides else choices.rows),
        )
        if any(map(is_scalar_only, work)):
            return made
        # A look-up's positions were worked out for whole vectors of bytes.
        made.is_aligned = any(
            each.op == "read" and each.args[0].op == "add" and each.args[0].has_reads for each in work
        )
        made.lanes = max(lanes_of(each.type) for each in [*work, *values] if each.type != BOOL or each in values)
        made.lanes = VECTOR_BYTES if made.is_aligned else made.lanes
        made.is_aligned |= all(value.op == "read" and value.source in self._planes.rows for value in values)
        lines = [line for each in ir.reads_in(*values) if (line := row_of(each)) is not None] or [0]
        made.halo = max(lines) - min(lines)
        loads = TileLoads(self._planes, dimensions, self._row)
        values = [ir.rewrite(value, loads) for value in values]
        name_shared = partial(context.name, f"{families[0]}_across")
        values, shared = share_rows(values, dimensions, name_shared, with_reads=slides)
        funcs = [*shared, Func(name, dimensions, tuple(values))]
        *made.shared, made.func = [func.changed(Products(context)) for func in funcs] if choices.regroup else funcs
        made.loaded = loads.funcs
        return made

    def _row(self, name: str) -> Func | None:
        return None if name in self._stored else self._planes.funcs[name].changed(self._from_homes)


def _apart(group: list[str], bodies: dict[str, Expr]) -> list[list[str]]:
    """Split a long pass between planes that share no work, so that each part fits the registers."""
    work = {name: {each for each in distinct_work([bodies[name]]) if each.op not in ("read", "cast")} for name in group}
    parts: list[list[str]] = []
    for name in group:
        related = [part for part in parts if any(work[name] & work[other] for other in part)]
        parts = [*(part for part in parts if part not in related), [*(each for part in related for each in part), name]]
    joined = parts[:1]
    for part in parts[1:]:
        if sum(len(work[name]) for name in joined[-1] + part) <= _LONG_PASS:
            joined[-1] += part
        else:
            joined.append(part)
    return joined
