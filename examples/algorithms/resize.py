"""A bilinear resize by a step that is given at run time, with 7-bit weights. It has no schedule."""

import halide as hl
import numpy as np

import hexrig


@hl.generator(name="resize")
class Resize:
    input = hl.InputBuffer(hl.UInt(8), 2)
    step = hl.InputScalar(hl.Int(32))  # of the input, for each 4096 pixels of the output
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y = hl.vars("x y")
        edged, tall = hl.BoundaryConditions.repeat_edge(g.input), hl.Func("tall")

        def blend(position, at):
            first, weight = (position * g.step) >> 12, ((position * g.step) >> 5) & 127
            return hl.u8((hl.i32(at(first)) * (128 - weight) + hl.i32(at(first + 1)) * weight + 64) >> 7)

        tall[x, y] = blend(y, lambda row: edged[x, row])
        g.output[x, y] = blend(x, lambda column: tall[column, y])


def reference(input, step, output_extents):
    image = input.astype(int)
    for axis, size in enumerate(output_extents[::-1]):
        places = np.arange(size) * step
        first, second = (image.take((places >> 12) + offset, axis, mode="clip") for offset in (0, 1))
        weight = np.expand_dims((places >> 5) & 127, 1 - axis)
        image = (first * (128 - weight) + second * weight + 64) >> 7
    return image


workload = hexrig.Workload(
    Resize, inputs={"input": "random:1920x1080", "step": 6144}, outputs={"output": (1280, 720)}, reference=reference
)
