"""Unscheduled algorithms of the kinds that the examples lack."""

import halide as hl

x, y, c = hl.vars("x y c")
BYTE = hl.UInt(8)


def algorithm(dimensions=(2, 2), input_type=BYTE, output_type=BYTE, **more):
    def make(generate):
        members = {"input": hl.InputBuffer(input_type, dimensions[0])}
        members |= {name: kind for name, kind in more.items() if not isinstance(kind, hl.OutputBuffer)}
        members |= {"output": hl.OutputBuffer(output_type, dimensions[1]), **more}
        own = type(generate.__name__, (), {**members, "generate": generate, "__module__": __name__})
        return hl.generator(name=generate.__name__)(own)

    return make


def box(edged):
    across = hl.Func("across")
    across[x, y, c] = hl.u16(edged[x - 1, y, c]) + edged[x, y, c] + edged[x + 1, y, c]
    return hl.u8((across[x, y - 1, c] + across[x, y, c] + across[x, y + 1, c]) / 9)


@algorithm()
def exterior(g):
    r = hl.RDom([(-2, 5), (-1, 3)])
    g.output[x, y] = hl.minimum(hl.BoundaryConditions.constant_exterior(g.input, 7)[x + r.x, y + r.y])


@algorithm((3, 3))
def interleaved(g):
    g.output[x, y, c] = box(hl.BoundaryConditions.repeat_edge(g.input))
    for buffer in (g.input, g.output.output_buffer()):
        buffer.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)


@algorithm((3, 3))
def planar(g):
    g.output[x, y, c] = box(hl.BoundaryConditions.mirror_image(g.input))


@algorithm((3, 2))
def grey(g):
    g.output[x, y] = hl.u8(sum(weight * hl.i32(g.input[at, x, y]) for at, weight in enumerate([77, 150, 29])) >> 8)


@algorithm(gain=hl.InputScalar(hl.Float(32)))
def gamma(g):
    g.output[x, y] = hl.u8(hl.sqrt(hl.f32(g.input[x, y])) * g.gain)


@algorithm()
def magnitude(g):
    edged, length = hl.BoundaryConditions.repeat_edge(g.input), hl.Func("length")
    across, down = hl.i32(edged[x + 1, y]) - edged[x - 1, y], hl.i32(edged[x, y + 1]) - edged[x, y - 1]
    length[x, y] = hl.u8(hl.min(hl.sqrt(hl.f32(across * across + down * down)), 255))
    g.output[x, y] = hl.max(length[x, y], length[x, y + 1])


@algorithm()
def clamps(g):
    right, bottom, mean = g.input.width() - 1, g.input.height() - 1, hl.Func("mean")
    mean[x, y] = hl.u8((hl.u16(g.input[hl.max(x - 1, 0), y]) + g.input[hl.min(x + 1, right), y] + 1) / 2)
    g.output[x, y] = hl.absd(*(mean[hl.clamp(x + 2 * by, 0, right), hl.clamp(y + by, 0, bottom)] for by in (-1, 1)))


@algorithm(output_type=hl.Int(16))
def no_boundary(g):
    g.output[x, y] = hl.i16(g.input[x - 1, y - 1]) - g.input[x + 1, y + 1]


@algorithm((2, 0), output_type=hl.UInt(32), peak=hl.OutputBuffer(BYTE, 0))
def totals(g):
    r = hl.RDom([(0, g.input.width()), (0, g.input.height())])
    g.output[()] = hl.sum(hl.u32(g.input[r.x, r.y]))
    g.peak[()] = hl.maximum(g.input[r.x, r.y] / 3)


@algorithm(radius=hl.InputScalar(hl.Int(32)))
def any_radius(g):
    r = hl.RDom([(-g.radius, 2 * g.radius + 1)])
    g.output[x, y] = hl.u8(hl.sum(hl.u16(hl.BoundaryConditions.repeat_edge(g.input)[x + r.x, y])) >> 4)


@algorithm()
def doubled(g):
    edged, wide = hl.BoundaryConditions.repeat_edge(g.input), hl.Func("wide")
    wide[x, y] = 3 * hl.i32(edged[x / 2, y]) + edged[x / 2 - 1 + 2 * (x % 2), y]
    g.output[x, y] = hl.u8((3 * wide[x, y / 2] + wide[x, y / 2 - 1 + 2 * (y % 2)] + 8) / 16)


@algorithm()
def two_thirds(g):
    g.output[x, y] = g.input[x * 3 / 2, y * 3 / 2]


@algorithm(input_type=hl.UInt(16), table=hl.InputBuffer(BYTE, 1))
def long_table(g):
    g.output[x, y] = g.table[hl.i32(hl.min(g.input[x, y], 1023))]


@algorithm(output_type=[BYTE, hl.Int(16)])
def pairs(g):
    pixel = g.input[x, y]
    g.output[x, y] = (hl.select((x + y) % 2 == 0, pixel, 255 - pixel), hl.i16(pixel * hl.u8(x / 77) + y))


@algorithm((1, 1), hl.Int(16), hl.Int(16))
def sound(g):
    g.output[x] = hl.i16_sat(sum(tap * hl.i32(g.input[x + at]) for at, tap in enumerate([3000, -12000, 3000])) >> 13)


@algorithm(output_type=hl.UInt(32))
def column_sums(g):
    r = hl.RDom([(1, g.input.height() - 1)])
    g.output[x, y] = hl.u32(g.input[x, y])
    g.output[x, r.x] += g.output[x, r.x - 1]


@algorithm(block=hl.InputScalar(hl.Int(32)))
def blocks(g):
    g.output[x, y] = hl.BoundaryConditions.repeat_edge(g.input)[x / g.block * g.block, y] / 3 + g.input[x, y] / 5


@algorithm(scale=hl.InputScalar(hl.Float(32)))
def float_resize(g):
    edged, place = hl.BoundaryConditions.repeat_edge(g.input), x * g.scale
    first = hl.i32(hl.floor(place))
    g.output[x, y] = hl.lerp(edged[first, y], edged[first + 1, y], hl.u8((place - first) * 255))


@algorithm(step=hl.InputScalar(hl.Int(32)))
def long_resize(g):
    g.output[x, y] = hl.BoundaryConditions.repeat_edge(g.input)[hl.i32(hl.i64(x) * g.step >> 16), y]


@algorithm()
def bits(g):
    g.output[x, y] = (hl.u8(1) << (g.input[x, y] & 7)) * 3 / 5


@algorithm((2, 1), output_type=hl.Int(32), bins=hl.InputScalar(hl.Int(32)))
def any_bins(g):
    r = hl.RDom([(0, g.input.width()), (0, g.input.height())])
    g.output[x] = 0
    g.output[hl.clamp(hl.i32(g.input[r.x, r.y]) * g.bins / 256, 0, g.bins - 1)] += 1


@algorithm()
def wide_maximum(g):
    r = hl.RDom([(-8, 17), (-8, 17)])
    g.output[x, y] = hl.maximum(hl.BoundaryConditions.repeat_edge(g.input)[x + r.x, y + r.y])


@algorithm((2, 3))
def by_channel(g):
    g.output[x, y, c] = hl.undef(BYTE)
    for channel in range(3):
        g.output[x, y, channel] = g.input[x, y] / (channel + 2)


@algorithm(shifts=hl.InputBuffer(BYTE, 2))
def warp(g):
    g.output[x, y] = hl.u8(hl.u16(g.input[x + (g.shifts[x, y] & 7), y]) * g.shifts[x, y] / 300)
