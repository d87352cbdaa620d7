"""Small random pipelines with random schedules, each written out as an ordinary Python generator.

Every one is a correct generator, and so is each that `simpler` makes of it. None overflows an int32, shifts by more
than a type's width or reads outside an input.
"""

import random
import re
from dataclasses import dataclass, fields, replace

TYPES = ("u8", "i8", "u16", "i16", "u32", "i32")
_COMMON_TYPES = (*TYPES, "u8", "u8", "u16", "i16")

# Each takes operands of its own type, T. U is the unsigned type of the same width, and W the type twice as wide.
_SAME_TYPE = [
    *["({0} + {1})", "({0} - {1})", "({0} * {1})"] * 3,
    *["hl.min({0}, {1})", "hl.max({0}, {1})", "({0} & {1})", "({0} ^ {1})", "(~{0})"],
    *["hl.saturating_add({0}, {1})", "hl.saturating_sub({0}, {1})", "hl.halving_add({0}, {1})"],
    *["hl.rounding_halving_add({0}, {1})", "hl.{T}(hl.absd({0}, {1}))", "hl.{T}(hl.abs({0}))"],
    *["({0} >> {shift})", "({0} >> {shift})", "hl.{T}(hl.{U}({0}) << {shift})", "({0} >> hl.{U}(g.n % {bits}))"],
    *["({0} >> (hl.{U}({1}) % {bits}))", "hl.rounding_shift_right({0}, {shift})"],
    *["({0} / {divisor})", "({0} % {divisor})", "({0} / hl.max({1}, hl.{T}(1)))", "hl.count_leading_zeros({0})"],
    *[
        "hl.select({0} < {1}, {2}, hl.{T}({0}))",
        "hl.select(x % 3 == 1, hl.{T}({0}), {1})",
        "hl.select(y == 1, hl.{T}({0}), {1})",
    ],
    *["hl.{T}(hl.lerp(hl.{U}({0}), hl.{U}({1}), hl.u8({2})))", "hl.{T}((hl.{W}({0}) * {1}) >> {bits})"],
    *["hl.rounding_mul_shift_right({0}, {1}, {bits} - 1)"],
]
# Each takes an operand of any type, S, whose width is `bits`.
_CONVERSIONS = [
    *["hl.{T}({0})"] * 5,
    *["hl.{T}_sat({0})", "hl.{T}({0} >> {shift})", "hl.{T}_sat({0} >> {shift})"],
    *["hl.{T}_sat(hl.rounding_shift_right({0}, {shift}))", "hl.{T}_sat({0} >> hl.{U}(g.n % {bits}))"],
    *["g.table_{T}[hl.i32(hl.u8({0}))]"],
]
_ARITHMETIC = re.compile(r"\(\{0\} ([-+*]) \{1\}\)")
_UPDATES = {
    "sum": "{f} + {v}",
    "max": "hl.max({f}, {v})",
    "saturate": "hl.saturating_add({f}, {v})",
    "dot": "{f} + {v}",  # vectorised along the reduction too
}
_MOST_TAPS, _MOST_OFFSET, _HEIGHT = 4, 64, 4


@dataclass(frozen=True)
class Term:
    """An expression: a template that its operands fill."""

    type: str
    template: str
    operands: tuple["Term", ...] = ()


@dataclass(frozen=True)
class Read:
    """A read of an earlier stage, or of the input of this type if there is no such stage."""

    type: str
    stage: int | None = None
    dx: int = 0
    dy: int = 0
    step: str = "x"


@dataclass(frozen=True)
class Stage:
    """A Func and its schedule. Each default is the simplest choice."""

    value: Term | Read
    update: str | None = None
    taps: int = 2
    place: str = "root"
    lanes: int = 128
    tail: str = "Auto"
    unroll: int = 1
    aligned: bool = False


@dataclass(frozen=True)
class Program:
    """A pipeline, whose last stage is copied to the output, and the call that is made of it."""

    stages: tuple[Stage, ...]
    width: int = 512
    lanes: int = 128
    tail: str = "ShiftInwards"
    unroll: int = 1
    channels: int = 1
    unroll_channels: bool = False
    as_tuple: bool = False
    parallel: bool = False
    aligned: bool = False
    fixed_width: bool = False
    clamped: bool = False
    n: int = 1


def _bits(kind):
    return int(kind[1:])


def random_program(seed):
    """The program that this seed stands for."""
    rng = random.Random(seed)
    lanes = rng.choice([16, 32, 64, 64, 128, 128, 128, 128, 256])
    stages = []
    for _ in range(count := rng.choice([1, 1, 2, 2, 3])):
        inlined = len(stages) == count - 1 and rng.random() < 0.6
        stage = Stage(
            _random_term(rng, rng.choice(_COMMON_TYPES), rng.randint(1, 3), stages),
            update=rng.choice([*_UPDATES, *[None] * 10]),
            taps=rng.randint(2, _MOST_TAPS),
            place="inline" if inlined else rng.choice(["root", "root", "row", "row", "sliding", "vector"]),
            lanes=rng.choice([lanes, lanes, lanes, 32, 64, 128]),
            tail=rng.choice(["Auto", "RoundUp", "GuardWithIf"]),
            unroll=rng.choice([1, 1, 1, 2]),
            aligned=rng.random() < 0.5,
        )
        stages.append(stage)
    return Program(
        tuple(stages),
        width=rng.choice([512, 1024, rng.randint(513, 900)]),
        lanes=lanes,
        tail=rng.choice(["ShiftInwards", "ShiftInwards", "RoundUp", "RoundUp", "GuardWithIf", "Predicate"]),
        unroll=rng.choice([1, 1, 1, 2]),
        channels=rng.choice([1, 1, 1, 1, 1, 2, 3, 4]),
        unroll_channels=rng.random() < 0.8,
        as_tuple=rng.random() < 0.15,
        parallel=rng.random() < 0.15,
        aligned=rng.random() < 0.6,
        fixed_width=rng.random() < 0.3,
        clamped=rng.random() < 0.15,
        n=rng.randrange(32),
    )


def _random_term(rng, kind, depth, stages, may_be_scalar=False):
    if may_be_scalar and rng.random() < 0.3:
        return Term(kind, rng.choice([f"hl.{kind}({rng.randint(1, 127)})", f"hl.{kind}(g.n)"]))
    if depth == 0:
        stage = rng.choice([len(stages) - 1, rng.randrange(len(stages))]) if stages and rng.random() < 0.8 else None
        source = stages[stage].value.type if stage is not None else rng.choice([kind, kind, "u8", "i16"])
        step = rng.choice(["x"] * 12 + ["2 * x", "3 * x", "x / 2"])
        read = Read(source, stage, rng.choice([0, 0, 0, 1, 2, 3, 32, _MOST_OFFSET]), rng.choice([0, 0, 1, 2]), step)
        return read if source == kind else Term(kind, f"hl.{kind}({{0}})", (read,))
    converts = rng.random() < 0.35
    source, template = (
        rng.choice(_COMMON_TYPES) if converts else kind,
        rng.choice(_CONVERSIONS if converts else _SAME_TYPE),
    )
    bits, count = _bits(source), len(set(re.findall(r"\{\d\}", template)))
    names = {"T": kind, "U": f"u{bits}", "W": f"{source[0]}{2 * bits}", "bits": bits}
    numbers = {"shift": rng.randrange(1, bits), "divisor": rng.choice([3, 7, 10, 16, 25, 127])}
    operands = [_random_term(rng, source, rng.choice([depth - 1] * 2 + [0]), stages, i > 0) for i in range(count)]
    return Term(kind, template.format("{0}", "{1}", "{2}", **names, **numbers), tuple(operands))


def _spelled(term, program, at):
    """The Python text of a term, and how many bits its size can take. `at` moves each read along a reduction."""
    if isinstance(term, Read):
        source = f"src_{term.type}" if term.stage is None else f"f{term.stage}"
        x, y = at(term.step)
        return f"{source}[{x} + {term.dx}, {y} + {term.dy}]".replace(" + 0", ""), _bits(term.type)
    texts, sizes = (
        zip(*[_spelled(each, program, at) for each in term.operands], strict=True) if term.operands else ((), ())
    )
    if term.type == "i32" and (operator := _ARITHMETIC.fullmatch(term.template)):
        size = sum(sizes) if operator[1] == "*" else max(sizes) + 1
        if size < 32:
            return term.template.format(*texts), size
        # An int32 must not overflow, and a uint32 may.
        return f"hl.i32({term.template.format(*(f'hl.u32({text})' for text in texts))})", 32
    widened = term.template == "hl.i32({0})" and _bits(term.operands[0].type) < 32
    return term.template.format(*texts), _bits(term.operands[0].type) if widened else _bits(term.type) if texts else 8


def _definition(index, stage, program):
    name, kind = f"f{index}", stage.value.type
    lines = [f'{name} = hl.Func("stage{index}")']
    if not stage.update:
        return [*lines, f"{name}[x, y] = {_spelled(stage.value, program, lambda x: (x, 'y'))[0]}"]
    r = f"r{index}"
    along_x = stage.update == "dot"
    value, size = _spelled(
        stage.value, program, lambda x: (f"{stage.taps} * x + {r}.x", "y") if along_x else (x, f"y + {r}.x")
    )
    value = f"({value} >> 3)" if kind == "i32" and size > 28 else value
    update = _UPDATES[stage.update].format(f=f"{name}[x, y]", v=value)
    return [*lines, f"{r} = hl.RDom([(0, {stage.taps})])", f"{name}[x, y] = hl.{kind}(0)", f"{name}[x, y] = {update}"]


def _vectorised(schedule):
    text = f".split(x, x, xi, {schedule.lanes * schedule.unroll}, hl.TailStrategy.{schedule.tail})"
    return text + (f".vectorize(xi, {schedule.lanes}).unroll(xi)" if schedule.unroll > 1 else ".vectorize(xi)")


def _schedule(index, stage, program):
    order = ["vector", "row", "sliding", "root"]
    # A stage is computed no further in than the stages that may read it.
    place = max(
        (each.place for each in program.stages[index:] if each.place != "inline"), key=order.index, default="vector"
    )
    if stage.place == "inline" and not stage.update:
        return []
    where = {
        "root": "compute_root()",
        "row": "compute_at(g.dst, y)",
        "sliding": "compute_at(g.dst, y)" + ("" if program.parallel else ".store_root()"),
        "vector": "compute_at(g.dst, x)",
    }[place]
    lines = [f"f{index}.{where}{_vectorised(stage)}" + (".align_storage(x, 128)" if stage.aligned else "")]
    if stage.update == "dot":
        r = f"r{index}.x"
        lines.append(f"f{index}.update().atomic(True){_vectorised(replace(stage, unroll=1))}.vectorize({r})")
    elif stage.update:
        lines.append(f"f{index}.update(){_vectorised(stage)}")
    return lines


def _width(program):
    return 512 if program.tail == "RoundUp" and program.width % 512 else program.width


def _output(program, last):
    def value(c):
        return f"f{last}[x + {c}, y]".replace(" + 0", "")

    if program.channels == 1:
        return "x, y", [value(0), value(1)]
    choices = [[value(c + first) for c in range(program.channels)] for first in (0, 1)]
    return "c, x, y", [f"hl.mux(c, [{', '.join(each)}])" for each in choices]


def _used_stages(program):
    used = {len(program.stages) - 1}
    for index in reversed(range(len(program.stages))):
        if index in used:
            used |= {term.stage for term in terms(program.stages[index].value) if isinstance(term, Read)} - {None}
    return sorted(used)


def terms(term):
    """A term and all those inside it."""
    yield term
    for operand in getattr(term, "operands", ()):
        yield from terms(operand)


def source(program):
    """The text of the program's generator."""
    used, last = _used_stages(program), len(program.stages) - 1
    body = [line for i in used for line in _definition(i, program.stages[i], program)]
    inputs, tables = (sorted(set(re.findall(rf"{name}_(\w+)", "\n".join(body)))) for name in ("src", "table"))
    edge = "hl.BoundaryConditions.repeat_edge({})" if program.clamped else "{}"
    body = [*(f"src_{kind} = {edge.format(f'g.src_{kind}')}" for kind in inputs), *body]
    place, values = _output(program, last)
    body.append(f"g.dst[{place}] = {', '.join(values[: 1 + program.as_tuple])}")
    body.append(f"g.dst{_vectorised(program)}" + (".parallel(y)" if program.parallel else ""))
    body += [line for i in used for line in _schedule(i, program.stages[i], program)]
    buffers = "g.dst.output_buffers()"
    if program.channels > 1:
        body.append(f"g.dst.bound(c, 0, {program.channels})" + (".unroll(c)" if program.unroll_channels else ""))
        body.append(f"for b in {buffers}: b.dim(1).set_stride({program.channels})")
    if program.fixed_width:
        body.append(f"g.dst.bound(x, 0, {_width(program)})")
    if program.aligned:
        rows = f"[{', '.join(f'g.src_{kind}' for kind in inputs)}]" + (
            f" + {buffers}[:1]" * (program.channels == 1 and _width(program) % 128 == 0)
        )
        stride = "b.dim(1).stride() / 128 * 128"
        body.append(f"for b in {rows}: b.set_host_alignment(128).dim(0).set_min(0).dim(1).set_stride({stride})")

    def declared(kind):
        return f"hl.{'UInt' if kind[0] == 'u' else 'Int'}({_bits(kind)})"

    kinds = ", ".join([declared(program.stages[last].value.type)] * (1 + program.as_tuple))
    return "\n".join([
        "import halide as hl",
        '@hl.generator(name="random")',
        "class Random:",
        *(f"    src_{kind} = hl.InputBuffer({declared(kind)}, 2)" for kind in inputs),
        *(f"    table_{kind} = hl.InputBuffer({declared(kind)}, 1)" for kind in tables),
        "    n = hl.InputScalar(hl.UInt(8))",
        f"    dst = hl.OutputBuffer([{kinds}], {place.count(',') + 1})",
        "    def generate(g):",
        '        c, x, xi, y = hl.vars("c x xi y")',
        *(f"        {line}" for line in body),
        "",
    ])  # fmt: skip


def arguments(program):
    """The NAME=VALUE arguments of its run."""
    width, height = _width(program) + program.channels + 1, _HEIGHT
    for stage in reversed(program.stages):
        steps = [int(term.step[0]) for term in terms(stage.value) if isinstance(term, Read) and "*" in term.step]
        rounding = stage.lanes * stage.unroll
        width = (width + rounding) * max([stage.taps if stage.update == "dot" else 1, *steps]) + _MOST_OFFSET
        height += 2 + _MOST_TAPS
    given = {"n": program.n, "dst": f"{program.channels}x" * (program.channels > 1) + f"{_width(program)}x{_HEIGHT}"}
    for name, kind in re.findall(r"(\w+_(\w+)) = hl.InputBuffer", source(program)):
        low = -(1 << _bits(kind) - 1) if kind[0] == "i" else 0
        size = (
            "256" if name.startswith("table") else "512x4" if program.clamped else f"{-(-width // 128) * 128}x{height}"
        )
        given[name] = f"random:{size}:{low}..{low + (1 << _bits(kind)) - 1}"
    return given


def _with_a_default(item):
    for field in fields(item):
        if isinstance(field.default, int | str | None) and getattr(item, field.name) != field.default:
            yield replace(item, **{field.name: field.default})


def _simpler_terms(term):
    if isinstance(term, Read):
        yield from _with_a_default(term)
        return
    yield Read(term.type)
    yield from (operand for operand in term.operands if operand.type == term.type)
    for i, operand in enumerate(term.operands):
        for simple in _simpler_terms(operand):
            yield replace(term, operands=(*term.operands[:i], simple, *term.operands[i + 1 :]))


def simpler(program):
    """Programs that are one step simpler, with the boldest steps first."""
    if len(program.stages) > 1:
        yield replace(program, stages=program.stages[:-1])
    yield from _with_a_default(program)
    for i in reversed(_used_stages(program)):
        stage = program.stages[i]
        for simple in [*_with_a_default(stage), *(replace(stage, value=each) for each in _simpler_terms(stage.value))]:
            yield replace(program, stages=(*program.stages[:i], simple, *program.stages[i + 1 :]))
