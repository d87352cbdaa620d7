"""Histogram equalisation. It has no schedule."""

import halide as hl
import numpy as np

import hexrig


@hl.generator(name="equalise")
class Equalise:
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y = hl.vars("x y")
        counts, below, curve = hl.Func("counts"), hl.Func("below"), hl.Func("curve")
        pixel = hl.RDom([(0, g.input.width()), (0, g.input.height())])
        counts[x] = 0
        counts[hl.i32(g.input[pixel.x, pixel.y])] += 1
        level = hl.RDom([(0, 256)]).x
        below[x] = 0
        below[level] = below[level - 1] + counts[level]
        curve[x] = hl.u8(hl.i64(below[x]) * 255 / (g.input.width() * g.input.height()))
        g.output[x, y] = curve[hl.i32(g.input[x, y])]


def reference(input):
    return (np.bincount(input.ravel(), minlength=256).cumsum() * 255 // input.size)[input]


workload = hexrig.Workload(Equalise, inputs={"input": "random:1920x1080"}, reference=reference)
