"""Generators for an app's calls, besides those of support/dsp_pipelines.py."""

import halide as hl

x, y, c = hl.vars("x y c")


@hl.generator(name="any_strides")
class AnyStrides:
    """Accepts any strides and scalars of each size. It leaves the output's cells alone where the input is 0."""

    input = hl.InputBuffer(hl.UInt(16), 3)
    table = hl.InputBuffer(hl.UInt(8), 2)
    negate = hl.InputScalar(hl.Bool())
    wide = hl.InputScalar(hl.Int(64))
    half = hl.InputScalar(hl.Float(64))
    output = hl.OutputBuffer(hl.Int(32), 3)

    def generate(g):
        value = hl.i32(g.input[x, y, c]) + g.table[2, 1] + hl.i32(g.wide >> 32) + hl.i32(g.half * 2)
        g.output[x, y, c] = hl.select(g.input[x, y, c] == 0, hl.undef(hl.Int(32)), hl.select(g.negate, -value, value))
        g.input.dim(0).set_stride(hl.Expr())
        g.output.output_buffer().dim(0).set_stride(hl.Expr())
        g.negate.set_estimate(True)
        g.input.set_estimates([(0, 5), (1, 4), (0, 3)])


@hl.generator(name="scratch")
class Scratch:
    """Each task takes a block from the heap, and the caller's thread needs far more stack than FastRPC gives it."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        row, tables = hl.Func("row"), [hl.Func(f"table{index}") for index in range(4)]
        for index, table in enumerate(tables):
            table[x] = hl.u8(x + index)
            table.compute_root().bound(x, 0, 15 << 10).vectorize(x, 128).store_in(hl.MemoryType.Stack)
        row[x, y] = g.input[x, y] / 2
        g.output[x, y] = row[x, y] + sum(table[(y % 16) * 900] for table in tables)
        g.output.parallel(y).vectorize(x, 128)
        row.compute_at(g.output, y).vectorize(x, 128).store_in(hl.MemoryType.Heap)


@hl.generator(name="tally")
class Tally:
    """Each task of two nested parallel loops adds 1 to its cell. Those of the row `bad` fail."""

    bad = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.Int(32), 2)

    def generate(g):
        g.output[x, y] = hl.undef(hl.Int(32))
        g.output[x, y] += hl.require(y != g.bad, 1, y)
        g.output.update().parallel(x).parallel(y)


@hl.generator(name="pointer")
class Pointer:
    where = hl.InputScalar(hl.Handle())
    output = hl.OutputBuffer(hl.UInt(64), 1)

    def generate(g):
        g.output[x] = hl.reinterpret(hl.UInt(64), g.where)
