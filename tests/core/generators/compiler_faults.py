"""Correct Funcs that Halide 21 alone gets wrong on HVX. Each becomes one row of the output."""

import halide as hl

WIDTH = 512
x, xi, c = hl.vars("x xi c")
GUARD = hl.TailStrategy.GuardWithIf


def narrowed_half(f, g):
    f[x] = hl.u8_sat(hl.rounding_shift_right(g.halves[x], 3))
    f.vectorize(x, 64)


def short_product(f, g):
    f[x] = hl.saturating_add(g.bytes[x], g.bytes[x + 1]) * g.n
    f.vectorize(x, 64)


def accumulated(f, g):
    total, r = hl.Func("column_sums"), hl.RDom([(0, 2)])
    total[x] = hl.u16(0)
    total[x] += hl.u16(g.bytes[x + 128 * r.x])
    total.compute_root().vectorize(x, 128).update().vectorize(x, 128)
    f[x] = total[x]


def misaligned_pair(f, g):
    wide = hl.Func("widened")
    wide[x] = hl.u16(g.bytes[x]) * 3
    f[x] = hl.u8(wide[x + 64] >> 2)
    wide.compute_root().bound(x, 0, WIDTH + 128).vectorize(x, 128, hl.TailStrategy.RoundUp)
    f.vectorize(x, 128)


def stored_sum(f, g):
    shifted = hl.Func("plus_scalar")
    shifted[x] = g.halves[x] + g.halves[hl.Expr(0)]
    f[x] = hl.u8_sat(shifted[x] >> 4)
    shifted.compute_root().vectorize(x, 64)
    f.vectorize(x, 128)


def long_shift(f, g):
    f[x] = hl.u8_sat(g.words[x] >> hl.u32(g.n))
    f.vectorize(x, 32)


def remainder(f, g):
    f[x] = hl.u32(g.words[x] % 7) + hl.u32(g.words[x]) / 10
    f.vectorize(x, 128)


def guarded(f, g):
    part, r = hl.Func("first_cells"), hl.RDom([(0, hl.clamp(hl.i32(g.n), 0, 99))])
    part[x] = hl.u8(0)
    part[r.x] = g.bytes[r.x] + 1
    part.compute_root().update().vectorize(r.x, 16, GUARD)
    f[x] = part[x]


def three_channels(f, g):
    pixels = hl.Func("pixels")
    pixels[c, x] = hl.mux(c, [g.words[x], g.words[x + 1], g.words[x + 2]])
    pixels.compute_root().bound(c, 0, 3).unroll(c).vectorize(x, 16)
    f[x] = pixels[x % 3, x]


def selected(f, g):
    planes, width = hl.Func("planes"), hl.clamp(hl.i32(g.n), 1, 99)
    planes[c, x] = hl.select(c == 0, hl.u8_sat(hl.i16(g.bytes[x]) + 1), c == 1, g.bytes[x], 255)
    planes.compute_root().vectorize(x, 16, GUARD)
    f[x] = planes[x % 4, hl.min(x, width)]


def pair_sums(f, g):
    r = hl.RDom([(0, 2)])
    f[x] = hl.u16(0)
    f[x] += hl.u16(g.bytes[2 * x + r.x])
    f.update().atomic().vectorize(x, 64).vectorize(r.x)


def sums_of_four(f, g):
    tripled = hl.Func("tripled")
    tripled[x] = hl.i32(g.halves[x]) * 3
    f[x] = tripled[4 * x] + tripled[4 * x + 1] + tripled[4 * x + 2] + tripled[4 * x + 3]
    f.split(x, x, xi, 32).vectorize(xi)
    tripled.compute_at(f, x).vectorize(x, 32)


def strided_tuple(f, g):
    both, r = hl.Func("both"), hl.RDom([(0, 128), (0, 2), (0, WIDTH // 256)])
    both[x] = (g.bytes[x], hl.u8(0))
    at = r.z * 128 + r.x
    both[2 * at + r.y] = (hl.undef(hl.UInt(8)), both[at + r.y * (WIDTH // 2)][0])
    both.compute_root().update().allow_race_conditions().vectorize(r.x).unroll(r.y)
    f[x] = both[x][1]


def varying_stack(f, g):
    scratch = hl.Func("on_stack")
    scratch[x] = g.bytes[x] + 1
    f[x] = scratch[x] ^ scratch[x + hl.max(g.bytes.width() - 2000, 0)]
    scratch.compute_root().store_in(hl.MemoryType.Stack).vectorize(x, 128)
    f.vectorize(x, 128)


def one_lane_over(f, g):
    f[x] = g.halves[x] ^ hl.i16(1)
    f.vectorize(x, 65)


def guarded_lookup(f, g):
    part, r = hl.Func("looked_up"), hl.RDom([(0, hl.clamp(hl.i32(g.n), 0, 99))])
    part[x] = hl.i16(0)
    part[r.x] = g.halves[hl.i32(g.bytes[r.x])]
    part.compute_root().update().vectorize(r.x, 16, GUARD)
    f[x] = part[x]


def wide_lanes(f, g):
    f[x] = hl.u32(hl.max(hl.i64(g.words[x]) * g.words[x + 1], hl.i64(g.words[x])) >> 9)
    f.vectorize(x, 32)


MENDED = [
    *[narrowed_half, short_product, accumulated, misaligned_pair, stored_sum, long_shift, remainder],
    *[guarded, three_channels, selected, pair_sums, sums_of_four, strided_tuple, varying_stack],
    *[one_lane_over, guarded_lookup],
]


@hl.generator(name="faults")
class Faults:
    only = hl.GeneratorParam("")
    bytes = hl.InputBuffer(hl.UInt(8), 1)
    halves = hl.InputBuffer(hl.Int(16), 1)
    words = hl.InputBuffer(hl.Int(32), 1)
    n = hl.InputScalar(hl.UInt(8))
    rows = hl.OutputBuffer(hl.UInt(32), 2)

    def generate(g):
        values = []
        for define in [globals()[name] for name in g.only.split()] or MENDED:
            define(f := hl.Func(define.__name__), g)
            values.append(hl.u32(f.compute_root()[x]))
        g.rows[x, c] = hl.mux(c, values)
        g.rows.bound(x, 0, WIDTH).bound(c, 0, len(values))
        for buffer in (g.bytes, g.halves, g.words):
            buffer.set_host_alignment(128).dim(0).set_min(0)
