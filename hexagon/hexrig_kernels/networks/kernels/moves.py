"""Layers that only move values. Their fields list axes in Halide's order."""

from collections.abc import Sequence

import halide as hl

from hexrig_kernels.machine import Machine, ceil_div
from hexrig_kernels.networks.graph import Select
from hexrig_kernels.networks.kernels.base import Kernel, Operand, lanes_for, sweep

# Halide turns this many unrolled vector stores into shuffles.
_MOST_INTERLEAVED = 4


class Permute(Kernel, frozen=True):
    """Dimension d of the input is dimension `places[d]` of the output."""

    places: tuple[int, ...]

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at = output.variables()
        output.func[at] = inputs[0].func[[at[place] for place in self.places]]
        if self.places[0] == 1 and output.extents[0] <= _MOST_INTERLEAVED:
            output.func.bound(at[0], 0, output.extents[0]).unroll(at[0])
            sweep(output, at, machine, along=1)
        else:
            sweep(output, at, machine, along=0 if self.places[0] == 0 else None, only_copies=True)


class Pick(Kernel, frozen=True):
    """`fill` is in the operand's own type."""

    select: Select

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        at, source, select = output.variables(), inputs[0], self.select
        coordinates, inside = [], hl.Expr(True)
        for variable, start, step, count, extent in zip(
            at, select.starts, select.steps, output.extents, source.extents, strict=True
        ):
            wanted = start + step * variable
            if not (0 <= start < extent and 0 <= start + step * (count - 1) < extent):
                inside &= (wanted >= 0) & (wanted < extent)
                wanted = self._bring_inside(wanted, extent)
            coordinates.append(wanted)
        value = source.func[coordinates]
        if select.outside == "constant":
            value = hl.select(inside, value, hl.f32(select.fill) if source.is_float else hl.u8(int(select.fill)))
        output.func[at] = value
        is_run = select.steps[0] == 1 and 0 <= select.starts[0] <= source.extents[0] - output.extents[0]
        sweep(output, at, machine, along=0 if is_run else None, only_copies=True)

    def _bring_inside(self, wanted: hl.Expr, extent: int) -> hl.Expr:
        if self.select.outside == "wrap":
            return wanted % extent
        if self.select.outside == "reflect" and extent > 1:
            wanted = extent - 1 - hl.i32(hl.abs(wanted % (2 * extent - 2) - (extent - 1)))
        return hl.clamp(wanted, 0, extent - 1)


class Join(Kernel, frozen=True):
    """Every buffer is a list of rows, and the output's rows are the inputs', end to end."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        column, row = output.variables()
        output.func[column, row] = hl.undef(inputs[0].func.type())
        start = 0
        for index, source in enumerate(inputs):
            length = source.extents[0]
            lanes = lanes_for(source, length, machine, only_copies=True)
            pieces = hl.RDom([(0, lanes), (0, ceil_div(length, lanes))])
            # The last vector of a row overlaps the one before it.
            place = hl.min(pieces.y * lanes, length - lanes) + pieces.x
            output.func[start + place, row] = source.func[place, row]
            stage = output.func.update(index)
            if lanes > 1:
                stage.allow_race_conditions().vectorize(pieces.x)
            else:
                stage.unscheduled()
            machine.place(stage)
            start += length
