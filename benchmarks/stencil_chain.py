"""3x3 blurs in a row, with a schedule to search."""

import halide as hl


@hl.generator(name="stencil_chain")
class StencilChain:
    rows = hl.GeneratorParam(2)
    vectors = hl.GeneratorParam(1)
    prefetch = hl.GeneratorParam(0)
    stages = hl.GeneratorParam(6)
    salt = hl.GeneratorParam("")

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        x, y, yi = hl.vars("x y yi")
        inner = [hl.Func(f"blur{index}") for index in range(self.stages - 1)]
        for stage, source in zip([*inner, self.output], [self.input, *inner], strict=True):
            total = sum(hl.u16(source[x + dx, y + dy]) for dx in range(3) for dy in range(3))
            stage[x, y] = hl.u8(total * 7 >> 6)

        lanes = 128 * self.vectors
        self.output.split(y, y, yi, self.rows).vectorize(x, lanes)
        for stage in inner:
            stage.compute_at(self.output, y).vectorize(x, 128)
        if self.prefetch:
            self.output.prefetch(self.input, y, y, self.prefetch)
        self.input.set_estimates([(0, 512 + 2 * self.stages), (0, 64 + 2 * self.stages)])
        self.output.set_estimates([(0, 512), (0, 64)])
