"""The kernels that `hexrig calibrate` times. Each task takes one slice of `data`, whose rows are one vector each."""

from typing import Any

import halide as hl

LANES = 32
_UNROLLED, _PREFETCHED_ROWS = 8, 32
x, y, task = hl.vars("x y task")


def _align(buffer: Any) -> None:
    buffer.set_host_alignment(4 * LANES)
    buffer.dim(0).set_bounds(0, LANES)
    buffer.dim(1).set_min(0).set_stride(LANES)
    if buffer.dimensions() > 2:
        buffer.dim(2).set_min(0).set_stride(LANES * buffer.dim(1).extent())


@hl.generator(name="reduction")
class Reduction:
    """A task reduces its rows to one vector, `passes` times over. The kind decides what it waits for."""

    kind = hl.GeneratorParam("vectors")
    data = hl.InputBuffer(hl.Int(32), 3)
    rows = hl.InputScalar(hl.Int(32))
    passes = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.Int(32), 2)

    def generate(self) -> None:
        total = hl.Func("total")
        r = hl.RDom([(0, _PREFETCHED_ROWS), (0, self.rows / _PREFETCHED_ROWS), (0, self.passes)])
        row = _PREFETCHED_ROWS * r.y + r.x
        total[x, y, task] = x + y
        if self.kind == "arithmetic":
            total[x, 0, task] += (total[x, 0, task] >> 3) ^ r.z
        elif self.kind == "scalars":
            total[0, 0, task] += self.data[0, row, task]
        elif self.kind == "stored":
            # The compiler cannot know that each turn loads what the one before it stored.
            total[x, hl.clamp(self.data[0, r.x, task], 0, 1), task] += x
        elif self.kind == "prefetched":
            # With two packets for each row, the loads' own misses overlap too little to hide those of l2fetch.
            total[x, 0, task] = (total[x, 0, task] ^ x) + self.data[x, row, task]
        else:
            total[x, 0, task] += self.data[x, row, task]
        self.output[x, task] = total[x, 0, task] + total[x, 1, task]

        self.output.vectorize(x).parallel(task)
        total.compute_at(self.output, task).vectorize(x)
        update = total.update().unroll(r.x, _UNROLLED)
        if self.kind != "scalars":
            update.vectorize(x)
        if self.kind == "prefetched":
            # Passed by position, the buffer would be taken for its wrapper Func, and the prefetch would be dropped.
            update.prefetch(**{"image": self.data, "at": r.y, "from": r.y}, offset=2)
        _align(self.data)
        _align(self.output.output_buffer())


@hl.generator(name="stencil")
class Stencil:
    """Each output row comes from three rows of `data`. No figure is fitted to it."""

    kind = hl.GeneratorParam("sum")
    data = hl.InputBuffer(hl.Int(32), 3)
    output = hl.OutputBuffer(hl.Int(32), 3)

    def generate(self) -> None:
        taps = [self.data[x, y + tap, task] for tap in range(3)]
        if self.kind == "weighted":
            taps = [value * self.data[tap, y, task] for tap, value in enumerate(taps)]
        self.output[x, y, task] = (taps[0] + 2 * taps[1] + taps[2]) >> 2
        self.output.vectorize(x).unroll(y, 2).parallel(task)
        _align(self.data)
        _align(self.output.output_buffer())
