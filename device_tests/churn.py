"""A pipeline whose time depends only on the DSP's clock and on its threads: little data, and much arithmetic."""

import halide as hl

STEPS = 400


@hl.generator(name="churn")
class Churn:
    input = hl.InputBuffer(hl.UInt(16), 2)
    output = hl.OutputBuffer(hl.UInt(16), 2)

    def generate(self):
        x, y, lane = hl.Var("x"), hl.Var("y"), hl.Var("lane")
        step, value = hl.RDom([(0, STEPS)]), hl.Func("value")
        value[x, y] = self.input[x, y]
        value[x, y] = value[x, y] * value[x, y] + hl.u16(step.x)
        self.output[x, y] = value[x, y]
        self.output.split(x, x, lane, 64).vectorize(lane).parallel(y)
        value.compute_at(self.output, x).vectorize(x, 64).update().vectorize(x, 64)
