"""Winograd's 3x3 convolution: a square of `tile` x `tile` outputs from (tile + 2) ** 2 products for each channel pair.

The products are a grouped 1x1 convolution, between the two transforms here. The matrices come from evaluating and
interpolating polynomials at a few points and at infinity.
"""

from collections.abc import Callable, Sequence
from functools import cache

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import PARALLEL_WORK, Kernel, Operand, clamp_float, lanes_for

FILTER = 3
# Pairing 2 with -1/2 keeps the powers small, and with them the rounding errors.
POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -0.5)}

channel, lane, i, j, x, y, batch = hl.vars("channel lane i j x y batch")


@cache
def _matrices(tile: int) -> tuple[Array, Array, Array]:
    """The transforms of the weights, the input and the output, along one axis."""

    def powers(count: int) -> Array:
        return np.vstack([np.vander(POINTS[tile], count, increasing=True), np.eye(count)[-1]])

    interpolation = np.linalg.inv(powers(tile + FILTER - 1)).T
    # Moving each row's scale to the weights leaves the input's transform with factors that are exact.
    scales = np.abs(np.where(np.abs(interpolation) > 1e-9, interpolation, np.inf)).min(1, keepdims=True)
    return powers(FILTER) * scales, np.round(interpolation / scales, 9), powers(tile).T


def transform_weights(weights: Array, tile: int) -> Array:
    """From (O, I, 3, 3) to one 1x1 filter for each product: (products x O, I, 1, 1)."""
    both_axes = np.kron(*[_matrices(tile)[0]] * 2).astype(np.float32)
    return np.asarray(both_axes @ weights.reshape(-1, FILTER**2).T).reshape(-1, weights.shape[1], 1, 1)


class InputTransform(Kernel, frozen=True):
    """From (channel, x, y, batch), padded with zeros, to (channel, i, j, tile x, tile y, batch)."""

    tile: int
    left: int
    top: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        _, width, height, _ = inputs[0].extents

        def read(across: int) -> hl.Expr:
            column, row = x * self.tile + across - self.left, y * self.tile + j - self.top
            value = inputs[0].func[channel, hl.clamp(column, 0, width - 1), hl.clamp(row, 0, height - 1), batch]
            return hl.select((column >= 0) & (column < width) & (row >= 0) & (row < height), value, 0.0)

        matrix, rows = _matrices(self.tile)[1], hl.Func("rows")
        rows[channel, i, j, x, y, batch] = _times(matrix, i, read)
        output.func[channel, i, j, x, y, batch] = _times(matrix, j, lambda down: rows[channel, i, down, x, y, batch])
        _schedule(output, rows, machine)


class OutputTransform(Kernel, frozen=True):
    """From (channel, i, j, tile x, tile y, batch), a bias and any residual to (channel, x, y, batch)."""

    tile: int
    low: float
    high: float

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        products, bias, *residuals = (operand.func for operand in inputs)
        matrix, rows, tile, at = _matrices(self.tile)[2], hl.Func("rows"), self.tile, (channel, x, y, batch)
        rows[channel, i, j, x, y, batch] = _times(matrix, i, lambda across: products[channel, across, j, x, y, batch])
        value = _times(matrix, y % tile, lambda down: rows[channel, x % tile, down, x // tile, y // tile, batch])
        output.func[at] = clamp_float(sum((term[at] for term in residuals), value + bias[channel]), self.low, self.high)
        output.func.tile(x, y, x, y, i, j, tile, tile, hl.TailStrategy.GuardWithIf)
        rows.bound(i, 0, tile)
        _schedule(output, rows, machine)


def _times(matrix: Array, index: hl.Expr, term: Callable[[int], hl.Expr]) -> hl.Expr:
    """One element of the matrix times a vector. Once `index` is unrolled, only that row's terms remain."""
    rows = [[term(at) * hl.f32(factor) for at, factor in enumerate(row) if factor] for row in matrix.tolist()]
    return hl.mux(index, [sum(row[1:], row[0]) for row in rows])


def _schedule(output: Operand, rows: hl.Func, machine: Machine) -> None:
    func, lanes = output.func, lanes_for(output, output.extents[0], machine, only_copies=False)
    func.split(channel, channel, lane, lanes, hl.TailStrategy.ShiftInwards).reorder(lane, j, i, channel, x, y, batch)
    func.vectorize(lane).unroll(j).unroll(i).never_partition_all()
    rows.compute_at(func, channel).bound_extent(channel, lanes).vectorize(channel).unroll(i).unroll(j)
    if np.prod(output.extents) >= PARALLEL_WORK:
        func.fuse(y, batch, y).parallel(y)
