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
        g.output[x, y] = x + y
        row = hl.clamp(r.y / g.step, 0, 2)
        if g.how == "add":
            g.output[101, row] += r.x + 1
        elif g.how == "store":  # the first and the last of three tasks store the same, so every order ends alike
            g.output[101, row] = r.y % 2
        else:  # a maximum that never rises
            g.output[r.x, row] = hl.max(g.output[r.x, row], -r.y)
        update = g.output.update().allow_race_conditions().parallel(r.y)
        if g.how == "keep_vectors":
            update.vectorize(r.x)
