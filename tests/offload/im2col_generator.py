"""Im2col with its window given at run time, as Halide's benchmark driver for it expects."""

import halide as hl


@hl.generator(name="Im2col")
class Im2col:
    input = hl.InputBuffer(hl.UInt(8), 4)
    stride = hl.InputScalar(hl.Int(32))
    pad_width = hl.InputScalar(hl.Int(32))
    pad_height = hl.InputScalar(hl.Int(32))
    filter_width = hl.InputScalar(hl.Int(32))
    filter_height = hl.InputScalar(hl.Int(32))
    byte_zero = hl.InputScalar(hl.UInt(8))
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def generate(g):
        c, x, y, b = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Var("b")
        padded = hl.BoundaryConditions.constant_exterior(g.input, g.byte_zero)
        channels = g.input.dim(0).extent()
        tap = c / channels
        column = x * g.stride - g.pad_width + tap % g.filter_width
        row = y * g.stride - g.pad_height + tap / g.filter_width
        g.output[c, x, y, b] = padded[c % channels, column, row, b]
        g.output.hexagon().parallel(y)
