import halide as hl


@hl.generator(name="published")
class Published:
    """Calls one kernel of kernels.c, on the first `size` bytes of each buffer."""

    a = hl.InputBuffer(hl.UInt(8), 1)
    b = hl.InputBuffer(hl.UInt(8), 1)
    kernel = hl.InputScalar(hl.Int(32))
    size = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        arguments = [g.a, g.b, hl.Expr(g.kernel), hl.Expr(g.size)]
        g.output.define_extern("published_kernel", list(map(hl.ExternFuncArgument, arguments)), hl.UInt(8), [hl.Var()])
