"""Writes a draft as a Python generator: first its algorithm, then its schedule, then what it demands."""

import keyword
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import ALWAYS, Buffer, Func, Scalar, Table
from hexrig_toolchain.ir.expressions import Expr
from hexrig_toolchain.ir.printing import Printer, spell_type
from hexrig_toolchain.scheduling.drafts import Draft, Image
from hexrig_toolchain.scheduling.products import WEIGHTS
from hexrig_toolchain.scheduling.stages import Stage
from hexrig_toolchain.scheduling.tidying import unused_name
from hexrig_toolchain.scheduling.tiling import tile_directives, tile_funcs

_LOOPS = "x y z w v4 v5 v6 v7 v8 v9 xo xi yo yi phase"
_RESERVED = re.compile(rf"{_LOOPS.replace(' ', '|')}|g|hl|np|r|rows|float|getattr|[tr]\d+|\d.*")


def write_generator(made: Draft) -> str:
    """The source of a generator with the same arguments and the same values as the draft's algorithm."""
    return _Writer(made).source()


class _Writer:
    def __init__(self, made: Draft) -> None:
        # Writing takes further names, which must be the same each time.
        self._draft = replace(made, context=replace(made.context, names=set(made.context.names)))
        self._algorithm = made.context.algorithm
        self._tables = dict(made.context.algorithm.tables)
        if weights := made.context.weights:
            self._tables[WEIGHTS] = Table(ir.I8, (0,), np.array(weights, "int8"))
        self._identifiers: dict[str, str] = {}
        self._printer = Printer(self._identifier)
        self._lines = self._printer.lines
        self._schedule: list[str] = []
        self._domains: dict[tuple[str, int], str] = {}

    def source(self) -> str:
        declarations = self._arguments()
        for part in self._draft.parts:
            self._lines.append("")
            self._image(part) if isinstance(part, Image) else self._stage(part)
        self._lines += ["", "# The schedule.", *self._schedule, ""]
        self._demands()
        used = set(re.findall(r"\w+", "\n".join(self._lines)))
        loops = [each for each in _LOOPS.split() if each in used or each in ("x", "y")]
        body = [f'{", ".join(loops)} = hl.vars("{" ".join(loops)}")', *self._lines]
        return "\n".join(
            [
                "import halide as hl",
                *["import numpy as np"] * bool(self._tables),
                "",
                "",
                '@hl.generator(name="scheduled")',
                "class Scheduled:",
                "    def configure(g):",
                textwrap.indent("\n".join(declarations), " " * 8),
                "",
                "    def generate(g):",
                textwrap.indent("\n".join(body), " " * 8),
                "",
            ]
        )

    def _identifier(self, name: str) -> str:
        if name.endswith(".buffer"):
            return self._buffer(name.removesuffix(".buffer"))
        if name not in self._identifiers:
            stem = re.sub(r"\W", "_", name, flags=re.ASCII)
            stem = f"f_{stem}" if keyword.iskeyword(stem) or _RESERVED.fullmatch(stem) else stem
            self._identifiers[name] = unused_name(stem, set(self._identifiers.values()))
        return self._identifiers[name]

    def _buffer(self, name: str) -> str:
        return self._identifier(name if name in self._algorithm.inputs else f"{name}_buffer")

    def _arguments(self) -> list[str]:
        declarations = []
        for name, argument in self._algorithm.inputs.items():
            type = spell_type(argument.type)
            kind = (
                f"InputScalar({type})"
                if isinstance(argument, Scalar)
                else f"InputBuffer({type}, {argument.dimensions})"
            )
            declarations.append(f"g.add_input({name!r}, hl.{kind})")
            self._lines.append(f"{self._identifier(name)} = {_member(name)}")
        for name, buffers in self._algorithm.outputs.items():
            types = ", ".join(spell_type(buffer.type) for buffer in buffers)
            types = types if len(buffers) == 1 else f"[{types}]"
            declarations.append(f"g.add_output({name!r}, hl.OutputBuffer({types}, {buffers[0].dimensions}))")
            self._lines.append(f"{self._identifier(name)} = {_member(name)}")
            own = ", ".join(self._buffer(buffer.name) for buffer in buffers)
            self._lines.append(f"{own} = {self._identifier(name)}.output_buffer{'s' * (len(buffers) > 1)}()")
        for name, table in self._tables.items():
            values = re.sub(r"\b(nan|inf)\b", r"np.\1", str(table.values.tolist()))
            text = f'{self._identifier(name)} = hl.Buffer(np.array({values}, "{table.values.dtype}"))'
            self._lines += textwrap.wrap(text, 110, subsequent_indent="    ", break_on_hyphens=False)
            self._lines += [f"{self._identifier(name)}.set_min({list(table.origin)})"] * any(table.origin)
        return declarations

    def _define(self, func: Func) -> None:
        name = self._identifier(func.name)
        self._printer.funcs[func.name] = len(func.values)
        if func.name not in self._algorithm.outputs:
            self._lines.append(f"{name} = hl.Func({func.name!r})")
        self._store(name, func.variables, func.values)
        for index, update in enumerate(func.updates):
            if update.domain:
                ends = self._printer(*(end for side in update.domain for end in side))
                sides = ", ".join(f"({start}, {extent})" for start, extent in zip(ends[::2], ends[1::2], strict=True))
                own = self._domains[func.name, index] = f"r{len(self._domains) + 1}"
                self._lines.append(f"r = {own} = hl.RDom([{sides}])")
            if update.condition is not ALWAYS:
                self._lines.append(f"r.where({self._printer(update.condition)[0]})")
            self._store(name, update.args, update.values)

    def _store(self, name: str, args: Sequence[Expr], values: Sequence[Expr]) -> None:
        spelt = self._printer(*args, *values)
        place, stored = spelt[: len(args)], spelt[len(args) :]
        place = list(map(self._printer.as_expr, args, place)) if len(args) == 1 else place
        stored = list(map(self._printer.as_expr, values, stored)) if len(values) > 1 else stored
        right = stored[0] if len(values) == 1 else "(\n" + "".join(f"    {text},\n" for text in stored) + ")"
        self._lines.append(f"{name}[{', '.join(place) or '()'}] = {right}")

    def _stage(self, stage: Stage) -> None:
        self._define(stage.func)
        name, func = self._identifier(stage.func.name), stage.func
        level = "" if func.name in self._algorithm.outputs else ".compute_root()"
        if stage.inside:
            level = f".compute_at({self._identifier(stage.inside[0])}, {stage.inside[1].value})"
        self._schedule += [name + level + stage.directives] * bool(level + stage.directives)
        for index, (update, text) in enumerate(zip_longest(func.updates, stage.of_updates)):
            domain = self._domains.get((func.name, index), "")
            every = ", ".join(f"{domain}[{each}]" for each in range(len(update.domain)))
            text = (text or ".unscheduled()").replace("{r}[", f"{domain}[").replace("{r}", every)
            self._schedule.append(f"{name}.update({index}){text}")

    def _image(self, image: Image) -> None:
        for each in image.passes:
            for func in each.funcs:
                self._define(func)
        funcs = tile_funcs(image, self._draft.context)
        for func in funcs:
            self._define(func)
        self._schedule += tile_directives(image, funcs, self._draft.context, self._identifier)

    def _demands(self) -> None:
        demands = self._draft.context.demands
        self._lines.append("# What it demands of its arguments.")
        for argument in self._algorithm.inputs.values():
            if isinstance(argument, Scalar):
                self._limit(argument)
        for buffer in demands.buffers.values():
            self._constrain(buffer)
        for condition, message in [*self._algorithm.requirements, *demands.requirements.items()]:
            self._lines.append(f"g.add_requirement({self._printer(condition)[0]}, {message.strip()!r})")

    def _limit(self, scalar: Scalar) -> None:
        for setting, value in {"default": scalar.default, "min": scalar.least, "max": scalar.greatest}.items():
            if value:
                text = self._printer.as_expr(value, self._printer(value)[0])
                self._lines.append(f"{self._identifier(scalar.name)}.parameter().set_{setting}_value({text})")

    def _constrain(self, buffer: Buffer) -> None:
        name = self._buffer(buffer.name)
        is_later = any(buffer.name == each.name for own in self._algorithm.outputs.values() for each in own[1:])
        if buffer.alignment > max(1, buffer.type.bits // 8):
            self._lines.append(f"{name}.set_host_alignment({buffer.alignment})")
        for dimension in range(buffer.dimensions):
            calls = ""
            for kind in ("stride",) if is_later else ("min", "extent", "stride"):
                value = buffer.constraints.get(ir.field(buffer.name, kind, dimension))
                usual = ir.const(1) if (kind, dimension) == ("stride", 0) else None
                if value is not usual:
                    calls += f".set_{kind}({self._printer(value)[0] if value else 'hl.Expr()'})"
            self._lines += [f"{name}.dim({dimension}){calls}"] * bool(calls)


def _member(name: str) -> str:
    return f"g.{name}" if name.isidentifier() and not keyword.iskeyword(name) else f"getattr(g, {name!r})"
