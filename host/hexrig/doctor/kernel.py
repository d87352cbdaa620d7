"""The tiny pipeline with which `hexrig doctor` proves a device."""

import halide as hl


@hl.generator(name="doctor_kernel")
class Brighten:
    """Halves each pixel and adds 100, in a vectorised and parallel loop."""

    image = hl.InputBuffer(hl.UInt(8), 2)
    brighter = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self) -> None:
        x, y = hl.Var("x"), hl.Var("y")
        self.brighter[x, y] = self.image[x, y] / 2 + 100
        self.brighter.vectorize(x, 128).parallel(y)
