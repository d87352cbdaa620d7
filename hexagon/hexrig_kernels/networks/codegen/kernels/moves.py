"""The kernels with which the lowering itself reorders and converts tensors."""

from collections.abc import Sequence

import halide as hl

from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep

# Halide turns this many unrolled vector stores into shuffles.
_MOST_INTERLEAVED = 4


class Permute(Kernel, frozen=True):
    """Dimension d of the input is dimension `places[d]` of the output, in Halide's order."""

    places: tuple[int, ...]

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        output.func[at] = inputs[0].func[[at[place] for place in self.places]]
        if self.places[0] == 1 and output.extents[0] <= _MOST_INTERLEAVED:
            output.func.bound(at[0], 0, output.extents[0]).unroll(at[0])
            sweep(output, at, machine, along=1)
        else:
            sweep(output, at, machine, along=0 if self.places[0] == 0 else None, only_copies=True)


class Lookup(Kernel, frozen=True):
    """Takes integers, and then a table with the result for each of them."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        source, table = inputs
        output.func[at] = table.func[hl.i32(source.func[at])]
        sweep(output, at, machine)
