"""Generators with every kind of argument and constraint."""

import halide as hl

x, y, c = hl.vars("x y c")
SCALARS = {
    "flag": hl.Bool(),
    "i8": hl.Int(8),
    "u16": hl.UInt(16),
    "i64": hl.Int(64),
    "u64": hl.UInt(64),
    "f32": hl.Float(32),
    "f64": hl.Float(64),
}


@hl.generator(name="everything")
class Everything:
    negate = hl.GeneratorParam(True)
    label = hl.GeneratorParam("plain")
    deep = hl.InputBuffer(hl.Int(16), 5)
    single = hl.InputBuffer(hl.Float(32), 0)

    def configure(g):
        for name, kind in SCALARS.items():
            g.add_input(name, hl.InputScalar(kind))
        g.add_output("pair", hl.OutputBuffer([hl.Int(32), hl.Bool()], 5))
        g.add_output("echo", hl.OutputBuffer(hl.Float(64), 1))

    def generate(g):
        place = hl.vars("a b c d e")
        value = hl.i32(g.deep[place])
        g.pair[place] = (-value if g.negate else value, value > 0)
        values = [hl.f64(getattr(g, name)) for name in SCALARS]
        g.echo[x] = hl.mux(x, [*values, hl.f64(g.single[()]), hl.f64(len(g.label))])
        g.echo.output_buffer().dim(0).set_bounds(0, len(values) + 2)
        g.deep.set_estimates([(0, 2), (0, 3), (0, 2), (0, 1), (0, 4)])
        g.pair.set_estimates([(0, 2), (0, 3), (0, 2), (0, 1), (0, 4)])
        g.i8.set_range(hl.i8(-100), hl.i8(100))
        g.u16.set_estimate(777)


@hl.generator(name="aligned")
class Aligned:
    """The constraints that Hexagon schedules usually carry."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = 255 - g.input[x, y]
        g.output.vectorize(x, 128, hl.TailStrategy.RoundUp)
        for buffer in (g.input, g.output.output_buffer()):
            buffer.set_host_alignment(128)
            buffer.dim(0).set_min(0)
            buffer.dim(1).set_stride(buffer.dim(1).stride() / 256 * 256)
        width = g.output.output_buffer().dim(0)
        width.set_extent(width.extent() / 128 * 128)


@hl.generator(name="tall")
class Tall:
    """Strips that are higher than a small image, and cannot shift above its first row."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = hl.BoundaryConditions.repeat_edge(g.input)[x, y + 1]
        g.output.split(y, y, c, 64).output_buffer().dim(1).set_min(0)


@hl.generator(name="interleaved")
class Interleaved:
    input = hl.InputBuffer(hl.Float(32), 3)
    output = hl.OutputBuffer(hl.Float(32), 3)

    def generate(g):
        g.output[x, y, c] = g.input[x, y, 2 - c]
        for buffer in (g.input, g.output.output_buffer()):
            buffer.dim(0).set_stride(3)
            buffer.dim(2).set_stride(1).set_bounds(0, 3)


@hl.generator(name="halve")
class Halve:
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = g.input[2 * x + 1, 2 * y + 1]


@hl.generator(name="asynchronous")
class Asynchronous:
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        early = hl.Func("early")
        early[x, y] = g.input[x, y] / 2
        g.output[x, y] = early[x, y] + early[x, y + 1]
        early.store_root().compute_at(g.output, y).async_()


@hl.generator(name="lookup")
class Lookup:
    """A gather, which needs VTCM."""

    input = hl.InputBuffer(hl.UInt(16), 1)
    output = hl.OutputBuffer(hl.UInt(16), 1)

    def generate(g):
        table, gathered = hl.funcs("table gathered")
        table[x] = hl.u16(x * 7)
        gathered[x] = table[hl.clamp(hl.i32(g.input[x]), 0, 1023)]
        g.output[x] = gathered[x]
        g.output.split(x, y, x, 64).vectorize(x)
        table.compute_root().vectorize(x, 64)
        gathered.compute_at(g.output, y).vectorize(x)
        if g.target().has_feature(hl.TargetFeature.HVX):
            table.store_in(hl.MemoryType.VTCM)
            gathered.store_in(hl.MemoryType.VTCM)
