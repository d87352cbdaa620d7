"""Three stages, tiled so that both schedules compute values from memory that nothing wrote."""

import halide as hl

x, y, tile, inner, strip = hl.vars("x y tile inner strip")


@hl.generator(name="stages")
class Stages:
    fault = hl.GeneratorParam(False)
    source = hl.InputBuffer(hl.UInt(8), 2)
    result = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        on_dsp = self.target().has_feature(hl.TargetFeature.HVX)
        clamped = hl.BoundaryConditions.repeat_edge(self.source)
        wide, halved, middle, late = (hl.Func(name) for name in ("wide", "halved", "middle", "late"))
        wide[x, y] = hl.u16(clamped[x, y]) * 6
        halved[x, y] = wide[x, y] // 2
        planted = hl.select((x >= 70) & (y == 5), 3, 0) if self.fault and on_dsp else 0
        middle[x, y] = halved[x, y] + halved[x + 1, y] + hl.u16(planted)
        late[x, y] = middle[x, y] + middle[x, y + 1]
        self.result[x, y] = hl.u8(late[x, y] % 251)

        self.result.split(y, strip, y, 4, hl.TailStrategy.GuardWithIf)
        wide.compute_at(self.result, strip)
        late.compute_at(self.result, strip).split(x, tile, inner, 192 if on_dsp else 160, hl.TailStrategy.RoundUp)
        if on_dsp:
            late.vectorize(inner, 64)
            middle.compute_at(late, tile).vectorize(x, 64)
            self.result.parallel(strip)
            if self.target().arch != hl.TargetArch.Hexagon:
                self.result.hexagon()
