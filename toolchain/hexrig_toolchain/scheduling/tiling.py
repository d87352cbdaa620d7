"""The loops of an image: strips for the threads, tiles within them, and where each pass is computed."""

import itertools
from collections.abc import Callable, Sequence

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Func, pure_variables
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.scheduling.context import Context, X
from hexrig_toolchain.scheduling.drafts import Image
from hexrig_toolchain.scheduling.layouts import lanes_of
from hexrig_toolchain.scheduling.passes import Pass

_REGISTERS = "store_in(hl.MemoryType.Register)"
_ROUND_UP = "hl.TailStrategy.RoundUp"


def tile_funcs(image: Image, context: Context) -> list[Func]:
    """The image in terms of its planes, after the Funcs that put a row's phases and channels in their order."""
    layout, (across, down), tile = image.layout, image.period, image.passes[-1].func
    inner, run = _interleaved(image), _run(image)
    own = [variable - start for variable, start in zip(image.func.variables, layout.origin, strict=True)]
    column, row, *others = [own[dimension] for dimension in layout.free] + [ir.const(0)] * (len(layout.free) == 1)
    sides = [range(len(image.func.values)), *map(range, layout.channels.values()), range(down), range(across)]
    numbers = {key: number for number, key in enumerate(itertools.product(*sides))}
    rows: list[Func] = []

    def plane(key: Sequence[int], place: Sequence[Expr]) -> Expr:
        return ir.read(tile.name, tile.values[number := numbers[tuple(key)]].type, place, number)

    def chosen(key: list[int]) -> Expr:
        """The value for the choices in `key`, with a mux over each that is still open."""
        level, selectors = len(key) - 1, [*layout.channels, None]
        if level < len(selectors):
            if selectors[level] == inner and inner is not None:
                return chosen([*key, 0])
            which = row % down if (dimension := selectors[level]) is None else own[dimension]
            return _mux(which, [chosen([*key, each]) for each in sides[len(key)]])
        if run == 1:
            return plane([*key, 0], [column, row // down, *others])
        place = [X // run, *pure_variables(tile.dimensions)[1:]]
        keys = [[*key, phase] for phase in range(across) for _ in range(run // across)]
        for index, each in enumerate(keys if inner is not None else ()):
            each[1 + selectors.index(inner)] = index % (run // across)
        rows.append(
            Func(
                context.name(f"{image.func.name}_row"),
                tile.dimensions,
                (_mux(X % run, [plane(each, place) for each in keys]),),
            )
        )
        element = column * (run // across) + (0 if inner is None else own[inner])
        return ir.read(rows[-1].name, rows[-1].values[0].type, [element, row // down, *others])

    values = tuple(chosen([index]) for index in sides[0])
    return [*rows, Func(image.func.name, image.func.dimensions, values)]


def tile_directives(image: Image, funcs: Sequence[Func], context: Context, spell: Callable[[str], str]) -> list[str]:
    """Schedule an image, its passes, and the Funcs from `tile_funcs`."""
    choices, last, name, run = context.choices, image.passes[-1], spell(image.func.name), _run(image)
    free, width = image.layout.free, last.lanes * choices.vectors
    y = image.func.variables[free[1]].value if len(free) > 1 else None
    by_columns = choices.order == "columns" and y
    slides = choices.sliding and not by_columns
    loops = _loops(image, context, spell)
    if y and choices.prefetch != "none":
        by_tiles = choices.prefetch == "tiles" and (len(image.passes) == 1 or slides)
        at, ahead = ("xo" if by_columns else y, 1) if by_tiles else ("yo", 0)
        # Only by these keywords does Halide take an input for the buffer, and not for a Func.
        loops += [
            f'prefetch(image={spell(each)}, at={at}, offset={ahead}, **{{"from": {at}}})' for each in image.inputs
        ]
    lines = [_chain(name, loops)]

    at_tile = [f"compute_at({name}, {y if by_columns else 'xo'})", _REGISTERS]
    across = "vectorize(x)" if last.lanes > 1 else "unroll(x)"
    for func in funcs[:-1]:
        in_phases = [f"bound_extent(x, {width * run})", f"split(x, x, xi, {run}, {_ROUND_UP})", "unroll(xi)"]
        lines.append(_chain(spell(func.name), [*at_tile, *in_phases, across, "unroll(y)"]))
    lines.append(_chain(spell(last.func.name), [*at_tile, f"bound_extent(x, {width})", across, "unroll(y)"]))
    lines += _in_registers(last, at_tile, [f"store_at({name}, xo)"] if by_columns else [], spell)

    level = [f"compute_at({name}, {y})", f"store_at({name}, yo)"] if slides else [f"compute_at({name}, yo)"]
    for each in image.passes[:-1]:
        stored = spell(each.func.name)
        lines.append(_chain(stored, [*(level if y else ["compute_root()"]), *_of_pass(each, context)]))
        lines += [f"{stored}.update({index}).unscheduled()" for index in range(len(each.func.updates))]
        lines += _in_registers(each, [f"compute_at({stored}, xo)", _REGISTERS], [], spell)
    return lines


def _loops(image: Image, context: Context, spell: Callable[[str], str]) -> list[str]:
    choices, layout, inner = context.choices, image.layout, _interleaved(image)
    names, buffers = [str(each.value) for each in image.func.variables], context.algorithm.outputs.get(image.func.name)
    x, y, *others = [names[dimension] for dimension in layout.free] + [""] * (len(layout.free) == 1)
    unrolled = [names[dimension] for dimension in layout.channels if dimension != inner]
    width, period = image.passes[-1].lanes * choices.vectors * _run(image), image.period[1]

    own = [f"bound({names[each]}, {layout.origin[each]}, {extent})" for each, extent in layout.channels.items()]
    if not buffers:
        own += ["compute_root()", f"reorder_storage({', '.join([x, y, *others, *unrolled])})"]
        own += [f"align_storage({x}, {width})", f"align_bounds({x}, {width})", f"align_bounds({y}, {period})"]
    if inner is not None:
        own += [f"reorder({names[inner]}, {x})", f"fuse({names[inner]}, {x}, {x})"]
    own.append(f"split({x}, xo, xi, {width}, {'hl.TailStrategy.PredicateStores' if buffers else _ROUND_UP})")
    outer = ["xo"]
    if y:
        if period > 1:  # this comes first, or Halide cannot tell how far the passes slide
            own.append(f"split({y}, {y}, phase, {period}, {_ROUND_UP})")
        tiles, height = max(1, choices.strip // (choices.rows * period)), choices.rows * period
        strip = f"{tiles * choices.rows}, {'hl.TailStrategy.ShiftInwards' if buffers else _ROUND_UP}"
        if buffers and choices.order == "rows":  # earlier rows stay in registers only where a strip's height is fixed
            extent = f"{spell(buffers[0].name + '.buffer')}.dim({layout.free[1]}).extent()"
            strip = f"hl.clamp({extent} / {height}, 1, {tiles}) * {choices.rows}, hl.TailStrategy.ShiftInwards"
        own += [f"split({y}, yo, {y}, {strip})", f"split({y}, {y}, yi, {choices.rows}, {_ROUND_UP})", "parallel(yo)"]
        own.append("never_partition([yo])" if choices.order == "columns" else f"never_partition([yo, {y}])")
        unrolled += [*["phase"] * (period > 1), "yi"]
        outer = [y, "xo", "yo"] if choices.order == "columns" else ["xo", y, "yo"]
    own += [f"reorder({', '.join(['xi', *unrolled, *outer, *others])})", *(f"unroll({each})" for each in unrolled)]
    if (last := image.passes[-1]).lanes == 1:
        return [*own, "unroll(xi)"]
    # Halide insists on finding edges in these loops. It treats the rows of the first and last columns only if told to.
    edged = ["xo"] * bool(buffers or last.loaded) + [y] * bool(y and choices.order == "columns" and last.loaded)
    return [*own, "vectorize(xi)", *[f"always_partition([{', '.join(edged)}])"] * bool(edged)]


def _of_pass(own: Pass, context: Context) -> list[str]:
    choices, lanes = context.choices, own.lanes
    directives = [f"align_storage(x, {max(lanes, *(lanes_of(value.type) for value in own.func.values))})"]
    if lanes == 1:
        return directives
    directives += [f"align_bounds(x, {lanes})"] * own.is_aligned + ["store_in(hl.MemoryType.VTCM)"] * own.is_gathered
    tile = f"tile(x, y, xo, yo, xi, yi, {lanes * choices.vectors}, {choices.rows if own.halo else 1}, {_ROUND_UP})"
    return [*directives, tile, "vectorize(xi)", "unroll(yi)", "never_partition([yo])"]


def _in_registers(own: Pass, level: list[str], kept: list[str], spell: Callable[[str], str]) -> list[str]:
    lines = [_chain(spell(func.name), [*level, *kept, "vectorize(x)", "unroll(y)"]) for func in own.shared]
    for func, phases in own.loaded:
        lanes, phase = lanes_of(func.values[0].type), func.variables[-1].value
        directives = [*level, f"align_bounds(x, {lanes})", f"split(x, x, xi, {lanes})", "vectorize(xi)"]
        if phases > 1:
            directives += [f"bound({phase}, 0, {phases})", f"reorder(xi, {phase}, x, y)", f"vectorize({phase})"]
        lines.append(_chain(spell(func.name), [*directives, "unroll(x)", "unroll(y)"]))
    return lines


def _interleaved(image: Image) -> int | None:
    """The dimension of the channels, if they fill the rows between them."""
    inner = image.layout.interleaved
    return inner if inner is not None and image.layout.channels[inner] == image.layout.step else None


def _run(image: Image) -> int:
    """How many neighbours in memory come from one column of the planes."""
    inner = _interleaved(image)
    return image.period[0] * (1 if inner is None else image.layout.channels[inner])


def _mux(which: Expr, values: Sequence[Expr]) -> Expr:
    return values[0] if len(values) == 1 else ir.make("mux", values[0].type, which, *values)


def _chain(name: str, directives: Sequence[str]) -> str:
    """As few statements as fit the lines."""
    lines = [name]
    for directive in directives:
        if len(lines[-1]) + len(directive) > 105 and lines[-1] != name:
            lines.append(name)
        lines[-1] += f".{directive}"
    return "\n".join(lines)
