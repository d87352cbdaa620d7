import halide as hl

x, y = hl.vars("x y")


@hl.generator(name="traps")
class Traps:
    """One Func for each of the usual ways to lose time on HVX, and one that needs its wide lanes."""

    scaled_from = hl.InputBuffer(hl.UInt(8), 2)
    edged_from = hl.InputBuffer(hl.UInt(8), 2)
    wide_from = hl.InputBuffer(hl.UInt(8), 2)
    step = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        scaled, edged, summed, wide, needed = hl.funcs("scaled edged summed wide needed")
        scaled[x, y] = g.scaled_from[(x * hl.clamp(g.step, 256, 512)) >> 8, y]
        edged[x, y] = hl.BoundaryConditions.repeat_edge(g.edged_from)[x - 1, y]
        summed[x, y] = hl.i32(g.wide_from[x, y]) + g.wide_from[x, y + 1]
        wide[x, y] = hl.u8((summed[x, y] + summed[x, y + 1] + summed[x, y + 2] + summed[x, y + 3]) >> 3)
        needed[x, y] = hl.u8((summed[x, y] * 70001 + summed[x, y + 1] * 50021) >> 18)
        g.output[x, y] = scaled[x, y] ^ edged[x, y] ^ wide[x, y] ^ needed[x, y]
        for func in (scaled, edged, summed, wide, needed):
            func.compute_root().vectorize(x, 128)
        g.output.vectorize(x, 128)
