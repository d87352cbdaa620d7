"""Bilinear demosaicking of 10-bit RGGB samples into planar 8-bit RGB. It has no schedule."""

import halide as hl
import numpy as np

import hexrig

# For red, green and blue, the neighbours that are averaged at each place in a 2x2 cell.
HERE, SIDES, ENDS = [(0, 0)], [(-1, 0), (1, 0)], [(0, -1), (0, 1)]
CORNERS = [(-1, -1), (1, -1), (-1, 1), (1, 1)]
NEIGHBOURS = [[HERE, SIDES, ENDS, CORNERS], [SIDES + ENDS, HERE, HERE, SIDES + ENDS], [CORNERS, ENDS, SIDES, HERE]]


@hl.generator(name="demosaic")
class Demosaic:
    raw = hl.InputBuffer(hl.UInt(16), 2)
    rgb = hl.OutputBuffer(hl.UInt(8), 3)

    def generate(g):
        x, y, c = hl.vars("x y c")
        edged, sample = hl.BoundaryConditions.mirror_interior(g.raw), hl.Func("sample")
        sample[x, y] = hl.i32(hl.min(edged[x, y], 1023))

        def mean(places):
            return sum(sample[x + dx, y + dy] for dx, dy in places) / (4 * len(places))

        cell = x % 2 + 2 * (y % 2)
        g.rgb[x, y, c] = hl.u8(hl.mux(c, [hl.mux(cell, [mean(each) for each in colour]) for colour in NEIGHBOURS]))
        g.rgb.output_buffer().dim(2).set_bounds(0, 3)


def reference(raw):
    height, width = raw.shape
    padded = np.pad(np.minimum(raw, 1023).astype(int), 1, "reflect")
    cell = np.arange(width) % 2 + 2 * (np.arange(height)[:, None] % 2)

    def mean(places):
        return sum(padded[1 + dy :, 1 + dx :][:height, :width] for dx, dy in places) // (4 * len(places))

    return np.stack([np.choose(cell, [mean(each) for each in colour]) for colour in NEIGHBOURS])


workload = hexrig.Workload(Demosaic, inputs={"raw": "random:1920x1080:0..1023"}, reference=reference)
