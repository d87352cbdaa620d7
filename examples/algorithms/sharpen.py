"""An unsharp mask over a 5x5 Gaussian, and then a tone curve. It has no schedule."""

import halide as hl
import numpy as np

import hexrig

TAPS = [1, 4, 6, 4, 1]
CURVE = np.round(255 * (np.arange(256) / 255) ** 0.8).astype(np.uint8)


@hl.generator(name="sharpen")
class Sharpen:
    input = hl.InputBuffer(hl.UInt(8), 2)
    amount = hl.InputScalar(hl.UInt(8))  # in sixteenths, up to 63
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y = hl.vars("x y")
        edged, blurred, sharp = hl.BoundaryConditions.repeat_edge(g.input), hl.Func("blurred"), hl.Func("sharp")
        taps, curve = hl.Buffer(np.array(TAPS, np.int32)), hl.Buffer(CURVE)
        r = hl.RDom([(0, 5), (0, 5)])
        blurred[x, y] = (hl.sum(taps[r.x] * taps[r.y] * edged[x + r.x - 2, y + r.y - 2]) + 128) >> 8
        sharp[x, y] = edged[x, y] + (((edged[x, y] - blurred[x, y]) * hl.min(g.amount, 63)) >> 4)
        g.output[x, y] = curve[hl.clamp(sharp[x, y], 0, 255)]


def reference(input, amount):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(input.astype(int), 2, "edge"), (5, 5))
    blurred = (windows @ TAPS @ TAPS + 128) >> 8
    return CURVE[np.clip(input + (((input - blurred) * min(int(amount), 63)) >> 4), 0, 255)]


workload = hexrig.Workload(Sharpen, inputs={"input": "random:1920x1080", "amount": 24}, reference=reference)
