import halide as hl

x, y, inner = hl.vars("x y inner")


@hl.generator(name="behaviour")
class Behaviour:
    """Calls a kernel of behaviours.c."""

    kernel = hl.InputScalar(hl.Int(32))
    size = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        arguments = [hl.ExternFuncArgument(hl.Expr(scalar)) for scalar in (g.kernel, g.size)]
        g.output.define_extern("behave", arguments, hl.UInt(8), [x])


@hl.generator(name="strips")
class Strips:
    """One strip takes the fewest packets, and leaves all threads but one idle."""

    strip = hl.GeneratorParam(16)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = g.input[x, y] / 2 + 7
        g.output.split(y, y, inner, g.strip).parallel(y).vectorize(x, 128)
        g.input.set_estimates([(0, 2048), (0, 128)])
        g.output.set_estimates([(0, 2048), (0, 128)])
