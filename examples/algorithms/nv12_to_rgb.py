"""A camera's NV12 frame to interleaved RGB, by BT.601's limited range. It has no schedule."""

import halide as hl
import numpy as np

import hexrig


def colours(luma, u, v):
    """Red, green and blue, 256 times too large."""
    grey = 298 * (luma - 16) + 128
    return [grey + 409 * (v - 128), grey - 100 * (u - 128) - 208 * (v - 128), grey + 516 * (u - 128)]


@hl.generator(name="nv12_to_rgb")
class Nv12ToRgb:
    luma = hl.InputBuffer(hl.UInt(8), 2)
    chroma = hl.InputBuffer(hl.UInt(8), 3)  # channel, x, y
    rgb = hl.OutputBuffer(hl.UInt(8), 3)  # the same

    def generate(g):
        c, x, y = hl.vars("c x y")
        u, v = (hl.i32(g.chroma[channel, x / 2, y / 2]) for channel in (0, 1))
        g.rgb[c, x, y] = hl.u8_sat(hl.mux(c, colours(hl.i32(g.luma[x, y]), u, v)) >> 8)
        g.rgb.output_buffer().dim(0).set_bounds(0, 3)


def reference(luma, chroma):
    height, width = luma.shape
    full = chroma.astype(int).repeat(2, 0).repeat(2, 1)[:height, :width]
    return np.clip(np.stack(colours(luma.astype(int), full[..., 0], full[..., 1]), -1) >> 8, 0, 255)


workload = hexrig.Workload(
    Nv12ToRgb, inputs={"luma": "random:1920x1080", "chroma": "random:2x960x540"}, reference=reference
)
