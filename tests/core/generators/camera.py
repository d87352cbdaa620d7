"""Pipelines that take a camera's buffers, or that go wrong only at some sizes, strides or origins."""

import halide as hl

x, y, c = hl.vars("x y c")


@hl.generator(name="probe")
class Probe:
    """Copies its input, and says how both buffers lay."""

    rule = hl.GeneratorParam("")
    input = hl.InputBuffer(hl.UInt(16), 2)
    output = hl.OutputBuffer(hl.UInt(16), 2)
    seen = hl.OutputBuffer(hl.Int(32), 1)

    def generate(g):
        g.output[x, y] = g.input[x, y]
        source, result = g.input, g.output.output_buffer()
        facts = [(each.dim(1).stride(), each.dim(0).min(), each.dim(1).min()) for each in (source, result)]
        g.seen[x] = hl.mux(x, [*facts[0], *facts[1]])
        g.seen.output_buffer().dim(0).set_bounds(0, 6)
        if g.rule == "aligned":
            source.dim(1).set_stride(source.dim(1).stride() / 64 * 64)
            result.dim(0).set_min(0)
        if g.rule == "tied":
            result.dim(1).set_stride(source.dim(1).stride())
        if g.rule == "required":
            g.add_requirement(result.width() % 24 == 0, "The width must be a multiple of", 24)


@hl.generator(name="planes")
class Planes:
    """Inverts the brightness of a 4:2:0 frame, which also reads U."""

    luma = hl.InputBuffer(hl.UInt(8), 2)
    chroma = hl.InputBuffer(hl.UInt(8), 3)
    out_y = hl.OutputBuffer(hl.UInt(8), 2)
    out_uv = hl.OutputBuffer(hl.UInt(8), 3)

    def generate(g):
        g.out_y[x, y] = 255 - g.luma[x, y] + g.chroma[x / 2, y / 2, 0] / 255
        g.out_uv[x, y, c] = g.chroma[x, y, c]
        for buffer in (g.chroma, g.out_uv.output_buffer()):
            buffer.dim(0).set_stride(2).dim(2).set_stride(1).set_bounds(0, 2)


@hl.generator(name="fragile")
class Fragile:
    """Adds neighbours. `fault` chooses where it goes wrong, so that one build serves every test."""

    fault = hl.InputScalar(hl.Int(32))
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        result = g.output.output_buffer()
        width, height = result.width(), result.height()
        faults = [
            width < 0,
            (width > 100) & (height > 2),
            width % 16 == 15,
            result.dim(1).stride() != width,
            result.dim(1).min() < 0,
        ]
        g.output[x, y] = g.input[x, y] + g.input[x + 1, y] + hl.u8(hl.mux(g.fault, faults) & (g.fault < 5))
        g.add_requirement((g.fault != 5) | (width == 700))
