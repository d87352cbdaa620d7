"""Vectors that Halide's own trace writer gets wrong, or that its tools cannot read."""

import halide as hl

x, y, z, w = hl.vars("x y z w")


@hl.generator(name="vectors")
class Vectors:
    result = hl.OutputBuffer(hl.Int(32), 2)

    def generate(self):
        flags, thirds, large, pair = (hl.Func(name) for name in ("flags", "thirds", "large", "pair"))
        flags[x, y] = (x + y) % 4 == 0
        thirds[x, y] = hl.i16(x - 5 * y)
        large[x, y, z, w] = hl.u8(x + y + z + w)
        pair[x, y] = (hl.u8(x), hl.i32(-y))
        self.result[x, y] = hl.i32(flags[x, y]) + thirds[x, y] + large[x, y, 1, 2] + pair[x, y][0] + pair[x, y][1]

        flags.compute_root().vectorize(x, 128)
        thirds.compute_root().vectorize(x, 3)
        large.compute_root().vectorize(x, 256)
        pair.compute_root().vectorize(x, 128)
