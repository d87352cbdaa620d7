"""The kernels with which the lowering itself reorders and converts tensors."""

import math
from collections.abc import Sequence

import halide as hl

from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.floats import byte_bits, scaled_bits
from hexrig_kernels.hvx.funcs import start_of
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.machine import HVX_BYTES, Machine, ceil_div
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.kernels.copying import Run, write_runs
from hexrig_kernels.networks.codegen.kernels.streaming import stream

# Halide turns this many unrolled vector stores into shuffles.
_MOST_INTERLEAVED = 4
# A float costs as much to make as this many bytes do to copy.
_FLOAT_WORK = 16
# The HVX packets for a vector.
_LOOKUP_COST = 8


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
        source, table = inputs
        # Each step of a lookup waits for the one before, so HVX takes two vectors at a time.
        stream([source], output, machine, lambda values: table.func[hl.i32(values[0])], _LOOKUP_COST, together=2)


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


class DequantizeBytes(Kernel, frozen=True):
    """Takes at least an HVX vector of bytes, and their `byte_numbers`. Gives the bits of floats."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        (source, numbers), (size,), (lane, vector) = inputs, output.extents, hl.vars("lane vector")
        # From registers, the widened values are shuffled once rather than for every use.
        wide, vectors = hl.Func("wide"), ceil_div(size, HVX_BYTES)
        wide[lane, vector] = hl.u16(source.func[start_of(vector, HVX_BYTES, size) + lane])
        sharing = Sharing(vectors, vectors * _FLOAT_WORK, machine, buffers=0)
        r = sharing.domain([HVX_BYTES // 2, 2], "floats")
        place, known = r.y * (HVX_BYTES // 2) + r.x, [numbers.func[index] for index in range(numbers.extents[0])]
        output.func[lane] = hl.undef(hl.UInt(32))
        output.func[start_of(sharing.turn(r), HVX_BYTES, size) + place] = byte_bits(wide[place, sharing.turn(r)], known)
        sharing.schedule(output.func.update().allow_race_conditions().vectorize(r.x).unroll(r.y), r)
        wide.compute_at(output.func, r.z).store_in(hl.MemoryType.Register).vectorize(lane)
