"""Generators with no reference, whose only check is their algorithm with a plain schedule."""

import halide as hl

x, y, inner, lane = hl.vars("x y inner lane")


@hl.generator(name="counted")
class Counted:
    """`fault` picks a mistake."""

    fault = hl.GeneratorParam("none")
    input = hl.InputBuffer(hl.UInt(8), 2)
    zoom = hl.InputScalar(hl.Float(32))
    output = hl.OutputBuffer(hl.Int(32), 1)

    def generate(g):
        r = hl.RDom([(0, 128), (0, 4)])
        g.output[x] = 0
        g.output[hl.i32(g.input[r.x, r.y]) % 4] += 1
        g.output.bound(x, 0, 4)
        if g.fault == "schedule":
            g.output.update().allow_race_conditions().vectorize(r.x, 32)
        if g.fault == "weighted":
            g.output[hl.i32(g.input[r.x, r.y]) % 4] += 1
            g.output.update(1).allow_race_conditions().vectorize(r.x, 32)
            g.output[x] *= hl.i32(g.zoom)
        if g.fault == "peak":
            g.output[0] = hl.max(g.output[0], hl.min(hl.i32(g.input[r.x, r.y]) * 1000, 5000))
            g.output.update(1).allow_race_conditions().parallel(r.y)
        if g.fault == "cpu_typo" and g.target().arch != hl.TargetArch.Hexagon:
            g.output.vectorise(x)
        if g.fault == "warning":
            g.output.update()  # unscheduled, though the pure definition is not
            g.output.vectorize(x)
        if g.fault == "crash":
            far = (r.x + 128) * hl.select(g.zoom == 0, -8_000_000, 0)
            g.output[0] += g.input[hl.unsafe_promise_clamped(far % 2_000_000_000, 0, 127), 0]


@hl.generator(name="scheduled")
class Scheduled:
    """It uses the directives that a plain schedule must be able to leave out."""

    wrapped = hl.GeneratorParam(False)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(32), 1)

    def generate(g):
        r = hl.RDom([(0, 256)])
        wide, total = hl.Func("wide"), hl.Func("total")
        wide[x] = hl.u32(x) * 3
        total[y] = hl.u32(0)
        total[y] += wide[hl.i32(g.input[r.x, y])]
        g.output[y] = total[y]
        outer, part = hl.RVar("outer"), hl.RVar("part")
        partial = total.update().split(r.x, outer, part, 32).rfactor(part, lane)
        partial.compute_at(total, y).update().unroll(lane, 2)
        if g.wrapped:
            wide.in_(partial).compute_at(partial, lane)
        total.compute_at(g.output, inner)
        g.output.split(y, y, inner, 2).parallel(y).specialize(g.input.height() > 100).unroll(inner)


@hl.generator(name="sparse")
class Sparse:
    """Over the whole image, `table` would take gigabytes."""

    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.Int(32), 1)

    def generate(g):
        table = hl.Func("table")
        table[x, y] = x ^ y
        g.output[x] = table[x * 100_000, x * 100_000 + 1] + g.input[x]
        table.compute_at(g.output, x)


@hl.generator(name="boxed")
class Boxed:
    """Unrolled, its float sum is reordered. `slip` is a real fault of the same size."""

    slip = hl.GeneratorParam(False)
    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        r = hl.RDom([(0, 9)])
        mean = hl.Func("mean")
        mean[x] = 0.0
        mean[x] += hl.f32(g.input[x + r.x]) * hl.f32(1 / 9)
        slips = g.slip and g.target().arch == hl.TargetArch.ARM
        g.output[x] = hl.u8(mean[x]) + hl.u8(x == (5 if slips else -1))
        mean.compute_at(g.output, x).update().unroll(r.x)


@hl.generator(name="root")
class Root:
    input = hl.InputBuffer(hl.Float(32), 1)
    output = hl.OutputBuffer(hl.Float(32), 1)

    def generate(g):
        g.output[x] = hl.sqrt(g.input[x])
