"""One level of a Laplacian pyramid: the image at half its size, and the detail that this loses. It has no schedule."""

import halide as hl
import numpy as np

import hexrig

TAPS = [1, 3, 3, 1]


@hl.generator(name="pyramid")
class Pyramid:
    input = hl.InputBuffer(hl.UInt(8), 2)
    half = hl.OutputBuffer(hl.UInt(8), 2)
    detail = hl.OutputBuffer(hl.Int(16), 2)

    def generate(g):
        x, y = hl.vars("x y")
        edged, short, small = hl.BoundaryConditions.repeat_edge(g.input), hl.Func("short"), hl.Func("small")
        short[x, y] = sum(tap * hl.i32(edged[x, 2 * y + offset - 1]) for offset, tap in enumerate(TAPS))
        small[x, y] = (sum(tap * short[2 * x + offset - 1, y] for offset, tap in enumerate(TAPS)) + 32) >> 6
        g.half[x, y] = hl.u8(small[x, y])
        g.detail[x, y] = hl.i16(g.input[x, y] - small[x / 2, y / 2])


def reference(input, half_extents, detail_extents):
    width, height = np.maximum(half_extents, detail_extents)
    padded = np.pad(input.astype(int), ((1, 2 * height), (1, 2 * width)), "edge")
    small = (np.lib.stride_tricks.sliding_window_view(padded, (4, 4))[::2, ::2] @ TAPS @ TAPS + 32) >> 6
    shown = np.s_[: detail_extents[1], : detail_extents[0]]
    detail = input[shown] - small.repeat(2, 0).repeat(2, 1)[shown]
    return {"half": small[: half_extents[1], : half_extents[0]], "detail": detail}


workload = hexrig.Workload(
    Pyramid, inputs={"input": "random:1920x1080"}, outputs={"half": (960, 540)}, reference=reference
)
