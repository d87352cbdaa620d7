"""From an algorithm and its choices to every Func of the scheduled pipeline, in order."""

from dataclasses import dataclass, field

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.fingerprints import digest
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Algorithm, Func, Scalar
from hexrig_toolchain.ir.ranges import Ranges
from hexrig_toolchain.scheduling.choices import Choices
from hexrig_toolchain.scheduling.context import Context
from hexrig_toolchain.scheduling.layouts import Demands, Layout
from hexrig_toolchain.scheduling.passes import Pass, arrange, storable
from hexrig_toolchain.scheduling.planes import split_into_planes
from hexrig_toolchain.scheduling.reductions import in_tasks
from hexrig_toolchain.scheduling.regions import Region, constant_extents, needed_regions
from hexrig_toolchain.scheduling.stages import Stage, is_image, plain_stage
from hexrig_toolchain.scheduling.tidying import tidy

MOST_CHANNELS = 4


@dataclass
class Image:
    """A Func that is computed whole, in strips of tiles."""

    func: Func
    layout: Layout
    period: tuple[int, int]  # the columns and rows that one point of its planes stands for
    passes: list[Pass]  # the last gives its planes
    inputs: list[str]  # whose rows it reads


@dataclass
class Draft:
    """A scheduled pipeline that is yet to be written out."""

    context: Context
    stores_all: bool
    parts: list[Image | Stage] = field(default_factory=list)
    storable: list[str] = field(default_factory=list)  # what `Choices.stored` may name

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]

    @property
    def passes(self) -> list[Pass]:
        return [each for image in self.images for each in image.passes]

    @property
    def scalar_funcs(self) -> dict[str, list[str]]:
        """The passes that are scalar code, as HVX lacks their types, each with the algorithm's Funcs in it."""
        return {
            image.func.name if each is image.passes[-1] else each.func.name: each.families
            for image in self.images
            for each in image.passes
            if each.lanes == 1
        }

    @property
    def cost(self) -> float:
        """A guess, to tell which drafts are worth measuring."""
        return sum(each.cost for each in self.passes)


def fingerprint(algorithm: Algorithm) -> str:
    """A digest of what a pipeline computes, which no change of its schedule alters."""
    roots = [value for func in algorithm.funcs.values() for value in func.expressions]
    numbers = {each: number for number, each in enumerate(ir.walk(*roots))}
    nodes = [(each.op, each.type, each.value, [numbers[arg] for arg in each.args]) for each in numbers]
    funcs = [
        (func.name, func.dimensions, [numbers[each] for each in func.expressions]) for func in algorithm.funcs.values()
    ]
    tables = [(name, table.origin, table.values.tolist()) for name, table in algorithm.tables.items()]
    arguments = [(name, argument.type) for name, argument in algorithm.inputs.items()]
    return digest(nodes, funcs, tables, arguments, list(algorithm.outputs))[:16]


def draft(algorithm: Algorithm, choices: Choices, *, store_all: bool = False) -> Draft:
    """Rewrite and arrange an algorithm as these choices say, or with all stored that `Choices.stored` may name."""
    try:
        made, begun = Draft(_context(algorithm, choices), store_all), set[str]()
        for name in algorithm.outputs:
            _add(made, made.context.funcs[name], begun)
    except RecursionError:
        raise UsageError("The algorithm's expressions are nested too deeply to be scheduled.") from None
    if strangers := [name for name in choices.stored if name not in made.context.funcs.keys() | algorithm.inputs]:
        raise UsageError(f"The schedule stores a Func '{strangers[0]}', which the algorithm does not have.")
    return made


def _context(algorithm: Algorithm, choices: Choices) -> Context:
    demands, ranges = Demands(algorithm.buffers, choices), Ranges()
    funcs = tidy(algorithm, demands.facts)
    for name, table in algorithm.tables.items():
        if table.type.is_integer:
            ranges.known[name, 0] = int(table.values.min()), int(table.values.max())
    for name, scalar in algorithm.inputs.items():
        if isinstance(scalar, Scalar) and scalar.type.is_integer:
            low, high = (ranges(end) if end else scalar.type.limits for end in (scalar.least, scalar.greatest))
            ranges.known[name] = low[0], high[1]
    for func in funcs.values():
        for index, value in enumerate(() if func.updates else func.values):
            if value.type.is_integer:
                ranges.known[func.name, index] = ranges(value)

    def whole(buffer: str, dimensions: int) -> Region:
        sides = [[ir.field(buffer, kind, index) for kind in ("min", "extent")] for index in range(dimensions)]
        known = [[ir.substitute(end, demands.facts) for end in side] for side in sides]
        return [(start, start + extent - 1) for start, extent in known]

    outputs = {name: whole(buffers[0].name, buffers[0].dimensions) for name, buffers in algorithm.outputs.items()}
    names = {*funcs, *algorithm.funcs, *algorithm.inputs, *algorithm.tables}
    regions = needed_regions(funcs, outputs, ranges)
    for name in algorithm.inputs.keys() & demands.layouts.keys() & regions.keys():
        for dimension, (first, _) in enumerate(regions[name]):
            if not first or first.constant != demands.layouts[name].origin[dimension]:
                demands.reach_back(name, dimension)
    return Context(algorithm, choices, demands, funcs, regions, ranges, names)


def _add(made: Draft, func: Func, begun: set[str]) -> None:
    """Add a Func that is computed whole, after all such that it reads."""
    context = made.context
    if func.name in begun:
        return
    begun.add(func.name)
    parts: list[Image | Stage]
    if layout := _layout(context, func):
        parts = [image := _image(made, func, layout)]
        funcs = [each for own in image.passes for each in own.funcs]
    else:
        parts = [*(stages := in_tasks(context, func) or [plain_stage(context, func)])]
        funcs = [stage.func for stage in stages]
    tables = {table.name: table for table in context.tables.values()}
    for each in ir.reads_in(*(value for own in funcs for value in own.expressions)):
        if source := context.funcs.get(each.source) or tables.get(each.source):
            _add(made, source, begun)
    made.parts += parts


def _layout(context: Context, func: Func) -> Layout | None:
    if buffers := context.algorithm.outputs.get(func.name):
        return None if func.updates else context.demands.layouts.get(buffers[0].name)
    if not is_image(context, func):
        return None
    region = context.regions.get(func.name, [])
    sides = zip(region, constant_extents(region), strict=True)
    channels = {
        index: (low.value, extent)
        for index, ((low, _), extent) in enumerate(sides)
        if low and low.constant is not None and extent and extent <= MOST_CHANNELS and func.dimensions > 2
    }
    origin = tuple(channels[index][0] if index in channels else 0 for index in range(func.dimensions))
    return Layout(origin, {index: extent for index, (_, extent) in channels.items()})


def _image(made: Draft, func: Func, layout: Layout) -> Image:
    context = made.context
    planes = split_into_planes(context, func, layout)
    made.storable += [name for name in storable(planes) if name not in made.storable]
    passes = arrange(
        planes, made.storable if made.stores_all else context.choices.stored, max(2, len(layout.free)), func.name
    )
    for buffer in context.algorithm.outputs.get(func.name, ()):
        if context.choices.aligned and passes[-1].lanes > 1 and context.demands.layouts[buffer.name].is_dense:
            context.demands.align(buffer.name)
        if len(layout.free) > 1:
            context.demands.whole_periods(buffer.name, layout.free[1], planes.period[1])
            rows = planes.period[1] * context.choices.rows
            if (
                rows := rows * max(1, context.choices.strip // rows) if context.choices.order == "columns" else rows
            ) > 1:
                context.demands.state(buffer.name, f"have at least {rows} rows")
    return Image(func, layout, planes.period, passes, sorted(planes.inputs))
