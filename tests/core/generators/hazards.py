"""Schedules that share or reuse memory. Each function gives a Func's definition and schedule, and NumPy's result."""

import halide as hl
import numpy as np

import hexrig

x, y, outer, inner = hl.vars("x y outer inner")
WIDTH, HEIGHT = 128, 10


def copy_of(g, name="staged"):
    func = hl.Func(name)
    func[x, y] = g.src[x, y]
    return func


def column_sums(g, total=None):
    total = hl.Func("total") if total is None else total
    rows = hl.RDom([(0, HEIGHT)])
    total[x] = hl.u8(0)
    total[x] += g.src[x, rows.x]
    g.dst[x, y] = total[x]
    return total.compute_at(g.root).update(), rows.x


def lost_update(g):
    update, row = column_sums(g)
    update.reorder(x, row).allow_race_conditions().parallel(row)


def lost_update_in_async(g):
    total = hl.Func("total")
    update, row = column_sums(g, total)
    update.reorder(x, row).allow_race_conditions().parallel(row)
    total.async_()


def atomic(g):
    update, row = column_sums(g)
    update.reorder(x, row).atomic().parallel(row)


def rfactor(g):
    update, row = column_sums(g)
    update.rfactor(row, outer).compute_at(g.root).update().parallel(outer)


def last_store_wins(g):
    rows, last = hl.RDom([(0, HEIGHT)]), hl.Func("last")
    last[x] = hl.u8(0)
    last[x] = g.src[x, rows.x]
    g.dst[x, y] = last[x]
    last.compute_at(g.root).update().reorder(x, rows.x).allow_race_conditions().parallel(rows.x)


def reads_another_task(g):
    rows = hl.RDom([(1, HEIGHT - 1)])
    sums = copy_of(g)
    sums[x, rows.x] += sums[x, rows.x - 1]
    g.dst[x, y] = sums[x, y]
    sums.compute_at(g.root).update().reorder(x, rows.x).allow_race_conditions().parallel(rows.x)


def shared_scratch(g):
    """Each task copies its row by way of one spare row."""
    r, rows = hl.RDom([(0, WIDTH), (0, 2), (0, HEIGHT)]), hl.Func("rows")
    rows[x, y] = hl.u8(0)
    rows[r.x, hl.select(r.y == 0, HEIGHT, r.z)] = hl.select(r.y == 0, g.src[r.x, r.z], rows[r.x, HEIGHT])
    g.dst[x, y] = rows[x, y]
    rows.compute_at(g.root).update().allow_race_conditions().parallel(r.z)


def restored_scratch(g):
    """As `shared_scratch`, but each task leaves the spare row as it found it."""
    r, rows = hl.RDom([(0, WIDTH), (0, 3), (0, HEIGHT)]), hl.Func("rows")
    rows[x, y] = hl.u8(0)
    rows[r.x, hl.select(r.y == 1, r.z, HEIGHT)] = hl.mux(r.y, [g.src[r.x, r.z], rows[r.x, HEIGHT], hl.u8(0)])
    g.dst[x, y] = rows[x, y]
    rows.compute_at(g.root).update().allow_race_conditions().parallel(r.z)


def beside_atomic(g):
    """Pairs of tasks add to one row without atomic(), and each takes its values from a Func that uses it."""
    r, one, inner, pairs = hl.RDom([(0, HEIGHT)]), hl.RDom([(0, 2)]), hl.Func("inner"), hl.Func("pairs")
    inner[x, y] = hl.u8(0)
    inner[x, y] += g.src[x, y] * hl.u8(one.x)
    pairs[x, y] = hl.u8(0)
    pairs[x, r.x / 2] += inner[x, r.x]
    g.dst[x, y] = pairs[x, y / 2]
    pairs.compute_at(g.root).update().reorder(x, r.x).allow_race_conditions().parallel(r.x)
    inner.compute_at(pairs, r.x).update().reorder(x, one.x).atomic().parallel(one.x)


def rows_in_c(g):
    row = hl.Func("row")
    row.define_extern("copy_row", [hl.ExternFuncArgument(g.src)], hl.UInt(8), [x, y])
    g.dst[x, y] = row[x, y]
    g.dst.parallel(y)
    row.compute_at(g.dst, y)


def overlapping_tiles(g):
    staged = copy_of(g)
    g.dst[x, y] = staged[x, y]
    g.dst.split(y, outer, y, 4).split(x, inner, x, 48).reorder(x, y, inner, outer).parallel(outer).parallel(inner)
    staged.compute_at(g.dst, inner)


def memoized(g):
    table = hl.Func("table")
    table[x] = hl.u8(x)
    g.dst[x, y] = table[hl.i32(g.src[x, y])]
    g.dst.parallel(y)
    table.compute_at(g.dst, y).memoize()


def producers(g):
    first, second = copy_of(g), hl.Func("second")
    second[x, y] = first[x, y]
    g.dst[x, y] = second[x, y]
    for func in (first, second):
        func.store_at(g.root).compute_at(g.dst, y).fold_storage(y, 2).async_().split(x, outer, x, 32).parallel(outer)


def never_initialised(g, combine=hl.max):
    rows, best = hl.RDom([(0, 2)]), hl.Func("best")
    best[x, y] = hl.undef(hl.UInt(8))
    best[x, y] = combine(best[x, y], g.src[x, hl.min(y + rows.x, HEIGHT - 1)])
    g.dst[x, y] = best[x, y]
    return best


def undef_heap(g):
    never_initialised(g).compute_at(g.root).store_in(hl.MemoryType.Heap)


def undef_stack(g):
    never_initialised(g, hl.min).compute_at(g.root).store_in(hl.MemoryType.Stack)


def undef_vtcm(g):
    never_initialised(g).compute_at(g.root).store_in(hl.MemoryType.VTCM if g.on_dsp else hl.MemoryType.Heap)


def undef_root(g):
    """For `offload`, the CPU allocates it."""
    best = never_initialised(g).compute_root()
    if g.offloads:
        best.update().hexagon()


def left_by_another_task(g, memory=hl.MemoryType.Stack):
    """Only the first task fills the table, and the others find it where that one left it."""
    table = hl.Func("table")
    table[x, y] = hl.select(y == 0, g.src[x, 0], hl.undef(hl.UInt(8)))
    g.dst[x, y] = table[hl.clamp(hl.i32(g.src[x, y]), 0, WIDTH - 1), y]
    g.dst.parallel(y)
    table.compute_at(g.dst, y).store_in(memory)


def left_on_the_heap(g):
    left_by_another_task(g, hl.MemoryType.Heap)


def past(func, g):
    g.dst[x, y] = hl.max(func[x, y], func[x, hl.unsafe_promise_clamped(y + (y == HEIGHT - 1), 0, HEIGHT - 1)])


def past_the_input(g):
    past(g.src, g)


def past_the_heap(g):
    past(copy_of(g).compute_at(g.root).store_in(hl.MemoryType.Heap), g)


def between_rows(g):
    g.src.dim(1).set_stride(2 * WIDTH)
    g.dst[x, y] = g.src[x, y] | g.src[hl.unsafe_promise_clamped(x + (x == WIDTH - 1), 0, WIDTH - 1), y]


def _rows_below(src):
    return np.concatenate([src[1:], src[-1:]])


def _sums(src):
    return np.tile(src.sum(0, np.uint8), (HEIGHT, 1))


def _looked_up(src):
    return src[0][np.minimum(src, WIDTH - 1)]


REFERENCES = {
    **dict.fromkeys([lost_update, lost_update_in_async, atomic, rfactor], _sums),
    beside_atomic: lambda src: (src[::2] + src[1::2]).repeat(2, 0),
    last_store_wins: lambda src: np.tile(src[-1], (HEIGHT, 1)),
    reads_another_task: lambda src: src.cumsum(0, np.uint8),
    **dict.fromkeys([undef_heap, undef_vtcm, undef_root], lambda src: np.maximum(src, _rows_below(src))),
    undef_stack: lambda src: np.minimum(src, _rows_below(src)),
    **dict.fromkeys([left_by_another_task, left_on_the_heap], _looked_up),
}


@hl.generator(name="hazard")
class Hazard:
    case = hl.GeneratorParam("atomic")
    src = hl.InputBuffer(hl.UInt(8), 2)
    dst = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        parts = Parts(g)
        globals()[g.case](parts)
        # One turn of an outer loop holds everything, so that `offload` sends it all to the DSP.
        parts.dst.bound(x, 0, WIDTH).bound(y, 0, HEIGHT)
        if parts.offloads:
            parts.dst.hexagon()


class Parts:
    def __init__(self, g):
        self.src, self.dst = g.src, g.dst
        self.on_dsp = g.target().has_feature(hl.TargetFeature.HVX)
        self.offloads = self.on_dsp and g.target().arch != hl.TargetArch.Hexagon
        self.root = hl.LoopLevel(g.dst, hl.Var.outermost())


def workload(case: str = "atomic", reference: bool = True):
    right = REFERENCES.get(globals()[case], lambda src: src)
    return hexrig.Workload(
        Hazard,
        params={"case": case},
        inputs={"src": f"random:{WIDTH}x{HEIGHT}"},
        outputs={"dst": f"{WIDTH}x{HEIGHT}"},
        reference=right if reference else None,
    )
