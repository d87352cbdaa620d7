import halide as hl


@hl.generator(name="lazy")
class Lazy:
    """A layer that stores nothing."""

    input = hl.InputBuffer(hl.Float(32), 4)
    output = hl.OutputBuffer(hl.Float(32), 4)

    def generate(g):
        g.output[hl.vars("a b c d")] = hl.undef(hl.Float(32))
