"""The app's image filter."""

import halide as hl


@hl.generator(name="smooth")
class Smooth:
    """Each pixel becomes a weighted mean of 3x3 pixels, so the input is two wider and two taller than the output."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y, strip = hl.vars("x y strip")
        columns = hl.Func("columns")
        columns[x, y] = hl.u16(g.input[x, y]) + 2 * hl.u16(g.input[x, y + 1]) + g.input[x, y + 2]
        g.output[x, y] = hl.u8((columns[x, y] + 2 * columns[x + 1, y] + columns[x + 2, y] + 8) >> 4)
        g.output.split(y, strip, y, 16).parallel(strip).vectorize(x, 128)
        columns.compute_at(g.output, y).vectorize(x, 128)
