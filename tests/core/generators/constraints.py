"""Pipelines of two inputs that are particular about their sizes."""

import halide as hl

x, y, inner = hl.vars("x y inner")


@hl.generator(name="constraints")
class Constraints:
    kind = hl.GeneratorParam("")
    a = hl.InputBuffer(hl.UInt(8), 2)
    b = hl.InputBuffer(hl.UInt(8), 2)
    out = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        a, b, out = g.a, g.b, g.out
        copy = hl.Func("copy")
        copy[x, y] = a[x, y] + b[0, 0]
        across, window = hl.RDom([(0, a.width())]), hl.RDom([(0, b.width()), (0, b.height())])
        algorithms = {
            "product": lambda: hl.sum(a[across.x, y] * b[x, across.x]),
            "kernel": lambda: hl.sum(a[x + window.x, y + window.y] * b[window.x, window.y]),
            "table": lambda: b[hl.BoundaryConditions.repeat_edge(a)[x, y], 0],
            "planes": lambda: b[x / 2, y / 2] + a[x, y],
            "centred": lambda: copy[x - 1, y] + copy[x + 1, y],
            "offset": lambda: copy[2 * x + 1, y + 3],
        }
        out[x, y] = algorithms.get(g.kind, lambda: copy[x, y])()
        if g.kind in ("centred", "offset"):
            a.dim(0).set_min(0).dim(1).set_min(0)
        if g.kind == "tied":
            a.dim(0).set_extent(out.output_buffer().width())
        if g.kind == "bounded":
            copy.compute_root().bound(y, 0, 20)
        if g.kind == "rounded":
            out.split(x, x, inner, 48, hl.TailStrategy.RoundUp)
        if g.kind == "shifted":
            copy.compute_root().split(x, x, inner, 64, hl.TailStrategy.ShiftInwards)
