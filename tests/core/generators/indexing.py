"""Pipelines whose sizes and origins differ from their input's."""

import halide as hl

x, y = hl.vars("x y")


@hl.generator(name="indexing")
class Indexing:
    kind = hl.GeneratorParam("copy")
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        places = {
            "left": (x - 1, y),
            "right": (x + 1, y),
            "transposed": (y, x),
            "enlarged": (x / 2, y / 2),
            "mirrored": (g.input.width() - 1 - x, y),
            "four_rows": (x, hl.clamp(y, 0, 2)),
        }
        g.output[x, y] = g.input[places.get(g.kind, (x, y))]
        if g.kind == "mirrored":
            g.output.vectorize(x, 64)
        if g.kind == "four_rows":
            g.output.bound(y, 0, 4)
        if g.kind == "fixed":
            g.input.dim(0).set_bounds(0, 16).dim(1).set_bounds(0, 8)


@hl.generator(name="histogram")
class Histogram:
    input = hl.InputBuffer(hl.UInt(8), 2)
    counts = hl.OutputBuffer(hl.Int(32), 1)

    def generate(g):
        cell = hl.RDom([(0, g.input.width()), (0, g.input.height())])
        g.counts[x] = 0
        g.counts[hl.i32(g.input[cell.x, cell.y])] += 1
