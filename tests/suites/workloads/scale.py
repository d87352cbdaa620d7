"""A plain generator, with no reference. Wider vectors are cheaper, and each fault would look cheaper still."""

import halide as hl
from scale_constants import OFFSET


@hl.generator(name="scale")
class Scale:
    lanes = hl.GeneratorParam(8)
    fault = hl.GeneratorParam("none")
    input = hl.InputBuffer(hl.UInt(8), 1)
    shift = hl.InputScalar(hl.UInt(8))
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(self):
        x = hl.Var("x")
        if self.fault == "compile":
            raise ValueError("this schedule is refused")
        self.output[x] = self.input[x] + 1 if self.fault == "wrong" else (self.input[x] >> self.shift) * 3 + OFFSET
        self.output.vectorize(x, self.lanes)
        if self.fault == "hang":
            endless = hl.RDom([(0, 1 << 30)])
            self.output[x] = self.output[x] * self.output[x] + hl.u8(endless.x)
        self.shift.set_estimate(1)
        self.input.set_estimates([(0, 4096)])
        self.output.set_estimates([(0, 4096)])
