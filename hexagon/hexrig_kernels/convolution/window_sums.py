"""The sum of the activations in each window, which takes the weights' offset back out of the products."""

import math

import halide as hl

from hexrig_kernels.convolution.problem import WEIGHT_OFFSET
from hexrig_kernels.convolution.reduction import Reduction
from hexrig_kernels.convolution.rows import Rows
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.convolution.views import block, column, image, lane, row
from hexrig_kernels.hvx.funcs import choose
from hexrig_kernels.machine import STACK_BYTES, WORD, ceil_div, round_up

unit, vector, chunk, length = hl.vars("unit vector chunk length")

# LLVM shares the halves of unaligned loads among many of them, and then spills.
MOST_UNROLLED_LOADS = 8


class WindowSums:
    """Each window's sum times the weights' offset, indexed by column, vector of the tile, row, image and block.

    Its scratch in memory is int32, because Halide reuses freed stack for the same type. Accumulators that shared it
    would have to be stored, and so would hold their registers long after they were done.
    """

    def __init__(self, name: str, rows: Rows, tiling: Tiling, zero: hl.Expr) -> None:
        # By a constant, the shift would become a multiplication, which HVX takes four instructions for.
        self._shift = hl.u32(zero + WEIGHT_OFFSET.bit_length() - 1)
        self._name, self._rows, self._tiling = name, rows, tiling
        self.func = hl.Func(f"{name}_window_sums")
        self._reduction = reduction = Reduction(tiling)
        # Blocks that read different bytes of a pixel find their sums at different places of one sliding row.
        self._by_block = tiling.conv.groups > 1 and not (reduction.sum_unit and tiling.reads_part_of_a_pixel)
        windows = tiling.reach // reduction.sum_unit if reduction.sum_unit else tiling.columns
        kinds = len(reduction.lengths) * (tiling.blocks if self._by_block else 1)
        self.row_bytes = WORD * round_up(windows, tiling.dot.lanes) * kinds
        if reduction.sum_unit:
            self._slide(reduction.sum_unit)
        else:
            self._sum_each_window()

    def __getitem__(self, index: tuple[hl.Expr, ...]) -> hl.Expr:
        at, own_vector, down, batch, which = index
        tiling, reduction, width = self._tiling, self._reduction, self._tiling.dot.width
        own_length = choose(own_vector, [reduction.lengths.index(len(span) * width) for span in reduction.spans])
        if size := reduction.sum_unit:
            at = at * (tiling.column_pitch // size) + tiling.first_input(which)[0] / size
            at += choose(own_vector, [span.start * width // size for span in reduction.spans])
        return self.func[at, own_length, down, batch, which if self._by_block else 0]

    def _slide(self, size: int) -> None:
        """Sum the row in units of `size` bytes, and then slide the window along the units, a vector at a time."""
        tiling, lanes = self._tiling, self._tiling.dot.lanes
        unit_words = size // WORD
        # A chunk is one vector of units. What lies beyond the row only fills unused lanes.
        start = hl.min(chunk * unit_words + vector, (tiling.reach - 1) // (lanes * WORD)) * lanes * WORD
        wanted = vector < ceil_div(tiling.reach, lanes * WORD)
        words = self._sum_words(
            "word_sums", [lane, vector, chunk, row, image, block], start + lane * WORD, wanted=wanted
        )

        def running_on(index: hl.Expr) -> hl.Expr:
            return hl.unsafe_promise_clamped(index, 0, lanes - 1)

        where = unit, chunk, row, image, block
        units, kept = hl.Func(f"{self._name}_unit_sums"), hl.Func(f"{self._name}_kept_sums")
        r = hl.RDom([(0, unit_words)], "across")
        units[where] = hl.u32(0)
        units[where] += words[running_on(unit * unit_words + r.x), 0, chunk, row, image, block]
        kept[where] = hl.i32(units[where])

        def window(bytes_of_run: int) -> hl.Expr:
            offsets = (run * tiling.run_pitch + at for run in range(tiling.runs) for at in range(0, bytes_of_run, size))
            return sum(hl.u32(kept[running_on(column + at // size), 0, row, image, block]) for at in offsets)

        lengths = self._reduction.lengths
        self.func[column, length, row, image, block] = choose(length, list(map(window, lengths))) << self._shift
        self.func.split(column, chunk, column, lanes, hl.TailStrategy.RoundUp).vectorize(column)
        self.func.bound(length, 0, len(lengths)).reorder(column, length, chunk).unroll(length)
        chunks = ceil_div(tiling.reach, size * lanes)
        kept.compute_at(self.func, row).bound(unit, 0, lanes).bound(chunk, 0, chunks)
        # The last windows' vectors hang over the end, which LLVM does not allow even for unused lanes.
        kept.bound_storage(chunk, chunks + 2).vectorize(unit).never_partition_all()
        if (chunks + 2) * lanes * WORD > STACK_BYTES:
            kept.store_in(hl.MemoryType.Heap)
        units.compute_at(kept, chunk).vectorize(unit).store_in(hl.MemoryType.Register)
        units.update().atomic().vectorize(r.x).vectorize(unit)
        words.compute_at(kept, chunk).bound(lane, 0, lanes).bound(vector, 0, unit_words).unroll(vector)
        words.update().unroll(vector)

    def _sum_each_window(self) -> None:
        """Sum each window into one vector, and then add up the lanes of many such vectors at once."""
        tiling, words = self._tiling, self._tiling.run // WORD
        # A CPU may not read past the input, so its vectors divide the run.
        lanes = tiling.dot.lanes if tiling.dot.machine.hvx else math.gcd(words, tiling.dot.lanes)
        whole, rest = divmod(words, lanes)
        where = [lane, column, row, image, block]
        start = hl.min(column, tiling.columns - 1) * tiling.column_pitch + tiling.first_input(block)[0] + lane * WORD
        parts = [self._sum_words("word_sums", where, start, tiling.runs, whole, lanes)] if whole else []
        total = sum(part[*where] for part in parts)
        if rest:
            parts.append(self._sum_words("last_word_sums", where, start + whole * lanes * WORD, tiling.runs))
            total += parts[-1][*where] & hl.select(lane < rest, ~hl.u32(0), 0)
        partial = hl.Func(f"{self._name}_lane_sums")
        partial[*where] = hl.i32(total << self._shift)

        r = hl.RDom([(0, lanes)], "across")
        self.func[column, length, row, image, block] = hl.u32(0)
        self.func[column, length, row, image, block] += hl.u32(partial[r.x, column, row, image, block])

        summed = self.func
        self.func = summed.in_()
        self.func.split(column, chunk, column, tiling.dot.lanes, hl.TailStrategy.RoundUp).vectorize(column)
        summed.compute_at(self.func, chunk).vectorize(column).store_in(hl.MemoryType.Register)
        summed.update().atomic().vectorize(r.x).vectorize(column)
        partial.compute_at(self.func, chunk).vectorize(lane).never_partition_all()
        for part in parts:
            part.compute_at(partial, column)

    def _sum_words(
        self,
        name: str,
        where: list[hl.Var],
        start: hl.Expr,
        runs: int = 1,
        vectors: int = 1,
        lanes: int = 0,
        wanted: hl.Expr | None = None,
    ) -> hl.Func:
        """For each lane, the sum of its word in `vectors` adjacent vectors of each run, in all rows and slabs."""
        tiling, down = self._tiling, self._tiling.window.y
        sums = hl.Func(f"{self._name}_{name}")
        r = hl.RDom([(0, WORD), (0, vectors), (0, runs), (0, down.filter), (0, tiling.slabs)], "word")
        if wanted is not None:
            r.where(wanted)
        slab = tiling.first_input(block)[1] + r[4]
        along = start + r.z * tiling.run_pitch + r.y * lanes * WORD + r.x
        sums[*where] = hl.u32(0)
        sums[*where] += hl.u32(self._rows[along, slab, row * down.stride + r.w * down.dilation, image])

        sums.vectorize(lane).store_in(hl.MemoryType.Register)
        # A chunk's vectors are summed side by side, so that none waits for the last.
        beside = [each for each in where if each is vector]
        stage = sums.update().reorder(r.x, lane, r.y, r.z, r.w, *beside, r[4]).atomic().vectorize(r.x).vectorize(lane)
        loads = 1
        for loop, extent in (r.y, vectors), (r.z, runs), (r.w, down.filter), (r[4], tiling.slabs):
            if (loads := loads * extent) <= MOST_UNROLLED_LOADS:
                stage.unroll(loop)
        return sums
