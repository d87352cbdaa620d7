import halide as hl

x, y = hl.vars("x y")


@hl.generator(name="stages")
class Stages:
    """Three stages of very different cost."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        cheap, scalar = hl.funcs("cheap scalar")
        cheap[x, y] = g.input[x, y] / 2
        scalar[x, y] = hl.u8(hl.i32(cheap[x, y]) * 7919 % (x + y + 3))
        g.output[x, y] = scalar[x, y] + cheap[x, y]
        cheap.compute_root().vectorize(x, 128).parallel(y, 8)
        scalar.compute_at(g.output, y)
        g.output.vectorize(x, 128).parallel(y)


@hl.generator(name="crowded")
class Crowded:
    """More accumulators than HVX has registers."""

    input = hl.InputBuffer(hl.Int(32), 3)
    output = hl.OutputBuffer(hl.Int(32), 2)

    def generate(g):
        total, r = hl.Func("total"), hl.RDom([(0, 200)])
        total[x, y] += g.input[x, y % 2, r.x] >> (y % 31)
        g.output[x, y] = total[x, y]
        g.output.bound(x, 0, 32).bound(y, 0, 40).vectorize(x).unroll(y)
        total.compute_root().store_in(hl.MemoryType.Register).vectorize(x).unroll(y)
        total.update().reorder(x, y, r.x).vectorize(x).unroll(y)


@hl.generator(name="with_extern")
class WithExtern:
    """Its extern stage lies between two parallel loops, so no block of Halide's code is named after it."""

    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        x, halved, summed = hl.Var("x"), hl.Func("halved"), hl.Func("summed")
        halved[x] = g.input[x] / 2
        summed.define_extern("running_sum", [hl.ExternFuncArgument(halved)], hl.UInt(8), [x])
        g.output[x] = summed[x] + 1
        summed.compute_root()
        for func in (halved.compute_root(), g.output):
            func.vectorize(x, 128).parallel(x, 4)


@hl.generator(name="nested")
class Nested:
    """A short loop, inside the loop of a Func that only copies."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        costly, value = hl.Func("costly"), g.input[x, y]
        for turn in range(12):
            value = hl.u8((hl.u16(value) * g.input[x, y + turn]) >> 7)
        costly[x, y] = value
        g.output[x, y] = costly[x, y]
        costly.compute_at(g.output, y).hoist_storage_root().vectorize(x, 128, hl.TailStrategy.RoundUp)
        g.output.vectorize(x, 128, hl.TailStrategy.RoundUp)
