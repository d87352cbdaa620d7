"""The kernels with which the lowering itself reorders and converts tensors."""

import math
from collections.abc import Sequence

import halide as hl

from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.floats import scaled_bits
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.kernels.copying import Run, write_runs

# Halide turns this many unrolled vector stores into shuffles.
_MOST_INTERLEAVED = 4
# A float costs as much to make as this many bytes do to copy.
_FLOAT_WORK = 16


class Permute(Kernel, frozen=True):
    """Dimension d of the input is dimension `places[d]` of the output, in Halide's order."""

    places: tuple[int, ...]

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, at = inputs[0], output.variables()
        if self.places[0] == 0:

            def value(within: hl.Expr, row: Sequence[hl.Expr]) -> hl.Expr:
                starts = (row[place - 1] * math.prod(source.extents[:d]) for d, place in enumerate(self.places) if d)
                return Flat(source.func, source.extents)[sum(starts, within)]

            write_runs(output, source.func.type(), [Run(source.extents[0], value)], output.extents[1:], machine)
            return
        output.func[at] = source.func[[at[place] for place in self.places]]
        if self.places[0] == 1 and output.extents[0] <= _MOST_INTERLEAVED and not machine.hvx:
            output.func.bound(at[0], 0, output.extents[0]).unroll(at[0])
            sweep(output, at, machine, along=1)
        else:
            sweep(output, at, machine, along=None)


class Lookup(Kernel, frozen=True):
    """Takes integers, and then a table with the result for each of them."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        source, table = inputs
        output.func[at] = table.func[hl.i32(source.func[at])]
        # Each step of a lookup waits for the one before, so HVX takes two vectors at a time.
        sweep(output, at, machine, work=4, vectors=2 if machine.hvx else 1)


class Dequantize(Kernel, frozen=True):
    """Takes integers, their scales, which broadcast, and their zero point. For HVX, floats are given as bits."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at, (source, scales, zero) = output.variables(), inputs
        value, scale = source.func[at], scales.broadcast(at, output, machine)
        if output.is_float:
            output.func[at] = hl.f32(hl.i32(value) - hl.i32(zero.func[0])) * scale
        else:
            output.func[at] = scaled_bits(value, zero.func[0], scale)
        sweep(output, at, machine, work=_FLOAT_WORK)
