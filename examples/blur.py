"""A 3x3 box blur, with a schedule for HVX. `hexrig run blur.py input=photo.png` builds, checks and counts it."""

import halide as hl


@hl.generator(name="blur")
class Blur:
    tile = hl.GeneratorParam(16)  # rows for each task
    unroll = hl.GeneratorParam(1)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y, row = hl.vars("x y row")
        blur_x = hl.Func("blur_x")
        # The algorithm. The output is two pixels smaller than the input each way.
        blur_x[x, y] = hl.u8((hl.u16(g.input[x, y]) + g.input[x + 1, y] + g.input[x + 2, y]) / 3)
        g.output[x, y] = hl.u8((hl.u16(blur_x[x, y]) + blur_x[x, y + 1] + blur_x[x, y + 2]) / 3)

        # The schedule. A vector holds 128 bytes.
        g.output.split(y, y, row, g.tile).parallel(y).vectorize(x, 128).unroll(x, g.unroll)
        blur_x.compute_at(g.output, y).vectorize(x, 128)
