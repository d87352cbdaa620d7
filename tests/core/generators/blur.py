import halide as hl


@hl.generator()
class Blur:
    """No explicit name, no estimates and no boundary condition."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y = hl.vars("x y")
        across = hl.Func("across")
        across[x, y] = hl.u16(g.input[x - 1, y]) + g.input[x, y] + g.input[x + 1, y]
        g.output[x, y] = hl.u8((across[x, y - 1] + across[x, y] + across[x, y + 1]) / 9)
        g.output.hexagon().vectorize(x, 128, hl.TailStrategy.GuardWithIf).parallel(y)
        across.compute_at(g.output, y).vectorize(x, 128, hl.TailStrategy.GuardWithIf)


hl.main()
