"""Workloads for what is rare in tracing."""

import halide as hl
import numpy as np

import hexrig

x, tile, inner = hl.vars("x tile inner")


@hl.generator(name="overlapping")
class Overlapping:
    """Each tile of `middle` is too narrow for its vector, which shifts back over the cells of the tile before."""

    source = hl.InputBuffer(hl.UInt(8), 1)
    result = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(self):
        early, middle = hl.Func("early"), hl.Func("middle")
        early[x] = hl.BoundaryConditions.repeat_edge(self.source)[x] + 1
        middle[x] = early[x] * 3
        self.result[x] = middle[x]
        self.result.split(x, tile, inner, 8)
        early.compute_at(self.result, tile)
        middle.compute_at(self.result, tile).vectorize(x, 32, hl.TailStrategy.ShiftInwards)


@hl.generator(name="summed")
class Summed:
    """The sum is produced inside a vector loop, and then copied by a wrapper."""

    source = hl.InputBuffer(hl.Int(32), 1)
    result = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self):
        total = hl.Func("total")
        total[x] = hl.sum(self.source[x + hl.RDom([hl.Range(0, 3)]).x])
        self.result[x] = total[x]
        total.in_().compute_root().vectorize(x, 32)


@hl.generator(name="picky")
class Picky:
    """Wrong on the DSP where it meets a 7, and fails where it meets a 9."""

    source = hl.InputBuffer(hl.UInt(8), 1)
    result = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(self):
        middle = hl.Func("middle")
        planted = hl.u8(self.source[x] == 7) if self.target().arch == hl.TargetArch.Hexagon else 0
        middle[x] = self.source[x] + planted
        self.result[x] = hl.require(middle[x] != 9, middle[x])
        middle.compute_root()


@hl.generator(name="packed")
class Packed:
    """Its input is laid out for one processor, and no other accepts it."""

    source = hl.InputBuffer(hl.UInt(8), 1)
    result = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(self):
        self.result[x] = self.source[x] + 1
        self.source.dim(0).set_bounds(0, self.natural_vector_size(hl.UInt(8)))


def stacked(last: int = 7) -> hexrig.Workload:
    source = np.array([[1, 2, 3], [4, 5, last], [1, 1, 1]], np.uint8)
    return hexrig.Workload(Picky, inputs={"source": source}, outputs={"result": [3]}, stacked=["source"])


def packed_for_hvx() -> hexrig.Workload:
    source = np.arange(128, dtype=np.uint8)
    return hexrig.Workload(Packed, inputs={"source": source}, outputs={"result": [128]}, reference=lambda: source + 1)


@hl.generator(name="laid_out")
class LaidOut:
    """`shifted` has another layout on the DSP. With `fault`, the schedule vectorises a running sum there."""

    fault = hl.GeneratorParam(False)
    source = hl.InputBuffer(hl.UInt(8), 1)
    result = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(self):
        on_dsp = self.target().has_feature(hl.TargetFeature.HVX)
        shifted, sums, step = hl.Func("shifted"), hl.Func("sums"), hl.RDom([hl.Range(1, 128)]).x
        shifted[x] = self.source[x - int(on_dsp)]
        sums[x] = shifted[x + int(on_dsp)]
        sums[step] = sums[step] + sums[step - 1]
        self.result[x] = sums[x]
        shifted.compute_root()
        sums.compute_root()
        if self.fault and on_dsp:
            sums.update().allow_race_conditions().vectorize(step, 128)


@hl.generator(name="floating")
class Floating:
    """`rest` is what is left of large terms, and the DSP scales them first. `faint` is small in row 0."""

    fault = hl.GeneratorParam(0.0)
    source = hl.InputBuffer(hl.Float(32), 2)
    result = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        on_dsp, y = self.target().has_feature(hl.TargetFeature.HVX), hl.Var("y")
        rest, faint, value = hl.Func("rest"), hl.Func("faint"), self.source[x, y]
        first, second = self.source[x, 0], self.source[x, 1]
        rest[x, y] = hl.strict_float(first * 1000 - second * 1000 if on_dsp else (first - second) * 1000)
        faint[x, y] = hl.select(y == 0, value / 2**24 * (1 + self.fault * on_dsp), value)
        self.result[x, y] = faint[x, y] * (1 + rest[x, y] / 1024)
        rest.compute_root()
        faint.compute_root()


@hl.generator(name="dealt")
class Dealt:
    """Halide keeps the widened lanes of `total` dealt out, and `strided` has a ramp of step 2."""

    source = hl.InputBuffer(hl.UInt(8), 1)
    result = hl.OutputBuffer(hl.UInt(16), 1)

    def generate(self):
        total, strided = hl.Func("total"), hl.Func("strided")
        total[x] = hl.u16(self.source[x]) + self.source[x + 1]
        strided[x] = hl.u16(0)
        step = hl.RDom([hl.Range(0, 64)]).x
        strided[2 * step] = hl.u16(7)
        self.result[x] = total[x] + strided[x]
        total.compute_root().vectorize(x, 128)
        strided.compute_root().update().vectorize(step, 64)


@hl.generator(name="columns")
class Columns:
    """Halide alone compiles `sums` wrongly for HVX, and cannot compile it with tracing."""

    source = hl.InputBuffer(hl.UInt(8), 2)
    result = hl.OutputBuffer(hl.UInt(16), 1)

    def generate(self):
        sums, row = hl.Func("sums"), hl.RDom([(0, self.source.height())]).x
        sums[x] = hl.u16(0)
        sums[x] += hl.u16(self.source[x, row])
        self.result[x] = sums[x]
        self.result.bound(x, 0, 128)
        sums.compute_root().vectorize(x, 128).update().vectorize(x, 128)
