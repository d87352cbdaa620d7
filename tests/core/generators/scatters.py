"""Parallel updates of a few cells. With `step=1` each task has a cell of its own, and with more, two share one."""

import halide as hl


@hl.generator(name="scatter")
class Scatter:
    how = hl.GeneratorParam("add")
    step = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.Int(32), 2)

    def generate(g):
        x, y = hl.vars("x y")
        r = hl.RDom([(0, 8), (0, 3)])
        cells = hl.Func("cells")
        cells[x, y] = x + y
        row = hl.clamp(r.y / g.step, 0, 2)
        if g.how == "add":
            cells[101, row] += r.x + 1
        elif g.how == "store":  # the first and the last of three tasks store the same, so every order ends alike
            cells[101, row] = r.y % 2
        else:  # a maximum that never rises
            cells[r.x, row] = hl.max(cells[r.x, row], -r.y)
        g.output[x, y] = cells[x, y]
        cells.compute_root()
        update = cells.update().allow_race_conditions()
        if g.how == "keep_in_pairs":  # Halide gives the last task code of its own, in which the row is a constant
            update.split(r.y, outer := hl.RVar("outer"), r.y, 2).parallel(outer)
        else:
            update.parallel(r.y)
        if g.how == "keep_in_async":
            cells.async_()
        if g.how == "keep_vectors":
            update.vectorize(r.x)
