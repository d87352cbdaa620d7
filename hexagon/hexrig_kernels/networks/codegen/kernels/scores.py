"""The last Dense layer of a quantised network, whose sums become floats instead of bytes."""

from collections.abc import Sequence

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.hvx.funcs import last_update, prefetch_region
from hexrig_kernels.machine import ADVISED_PREFETCH_BYTES, HVX_BYTES, Machine, ceil_div
from hexrig_kernels.networks.codegen.kernels.base import PARALLEL_WORK, Kernel, Operand, clamp_float

_WORD = 4
_LANES = HVX_BYTES // _WORD
_MOST_VECTORS = 4
_UNROLLED = 16
# HVX multiplies a vector by a word of unsigned bytes only if the vector's are unsigned too.
_WEIGHT_OFFSET = 128


def pack_weights(weights: Array) -> Array:
    """From int8 (column, depth) to (block, word, column and byte). A last column of ones sums the input."""
    columns, depth = weights.shape
    block = _LANES * min(ceil_div(columns + 1, _LANES), _MOST_VECTORS)
    blocks = ceil_div(columns, block - 1)
    padded = np.zeros((blocks * (block - 1), ceil_div(depth, _WORD) * _WORD), np.int8)
    padded[:columns, :depth] = weights
    unsigned = padded.view(np.uint8).reshape(blocks, block - 1, -1, _WORD) ^ np.uint8(_WEIGHT_OFFSET)
    with_ones = np.concatenate([unsigned, np.ones_like(unsigned[:, :1])], axis=1)
    return with_ones.transpose(0, 2, 1, 3).reshape(blocks, -1, block * _WORD)


class Scores(Kernel, frozen=True):
    """Takes (depth, row), packed weights, and each column's bias and scale. The bias allows for the zero point."""

    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, weights, bias, scales = inputs
        column, row = output.variables()
        block, lane = hl.Var("block"), hl.Var("lane")
        depth, width = source.extents[0], weights.extents[0] // _WORD
        values = source.func
        if depth % _WORD:
            values = hl.Func("whole_words")
            values[column, row] = source.func[hl.min(column, depth - 1), row]
            machine.place(values.compute_root())

        r = hl.RDom([(0, _WORD), (0, weights.extents[1])])
        sums = hl.Func("sums")
        sums[column, block, row] = hl.u32(0)
        weight = weights.func[column * _WORD + r.x, r.y, block]
        sums[column, block, row] += hl.u32(weight) * hl.u32(values[r.y * _WORD + r.x, row])
        totals = hl.Func("totals")
        totals[column, block, row] = sums[column, block, row]
        # Each block's columns are made in a loop that has no division.
        output.func[column, row] = hl.undef(output.func.type())
        whole, rest = divmod(output.extents[0], width - 1)
        for first, blocks, columns in (0, whole, width - 1), (whole, 1, rest):
            if blocks and columns:
                s = hl.RDom([(0, columns), (first, blocks)])
                own = s.y * (width - 1) + s.x
                total = totals[s.x, s.y, row] - _WEIGHT_OFFSET * totals[width - 1, s.y, row]
                value = hl.f32(hl.i32(total) + bias.func[own]) * scales.func[own]
                output.func[own, row] = clamp_float(value, self.low, self.high)
                # A few would be taken out of their vector one by one.
                last_update(output.func).unroll(s.x, _UNROLLED if columns > _LANES else 1, hl.TailStrategy.GuardWithIf)

        lanes = machine.vector_bytes // _WORD
        stored = totals.compute_root().bound(column, 0, width).split(column, column, lane, lanes)
        stored.vectorize(lane).unroll(column)
        sums.compute_at(stored, block).split(column, column, lane, lanes).vectorize(lane).unroll(column)
        products = sums.update().split(column, column, lane, lanes).reorder(r.x, lane, column, r.y)
        products.atomic().vectorize(r.x).vectorize(lane).unroll(column)
        if weights.extents[2] > 1 and depth * output.extents[0] >= 4 * PARALLEL_WORK:
            stored.parallel(block)
            if machine.hvx:
                _prefetch_weights(products, weights, r.y)
                for constants in bias, scales:
                    prefetch_region(output.func.update(), constants.func, row)
        machine.place(stored)


def _prefetch_weights(products: hl.Stage, weights: Operand, word: hl.RVar) -> None:
    """Each is read once, so the next few KiB are fetched while these are used."""
    chunk = hl.RVar("chunk")
    products.split(word, chunk, word, ADVISED_PREFETCH_BYTES // weights.extents[0], hl.TailStrategy.GuardWithIf)
    prefetch_region(products, weights.func, chunk, 1, guarded=True)
