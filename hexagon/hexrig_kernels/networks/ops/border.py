"""A border of one colour round an image. It stands in for a first layer's padding; passes/pixels.py says why."""

from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.hvx.funcs import prefetch_region
from hexrig_kernels.machine import PREFETCH_BYTES, Machine, ceil_div
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, lanes_for
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move

_MOST_UNROLLED = 16
# So many rows are fetched while those before them are copied.
_ROWS_AHEAD = 16


@dataclass(frozen=True)
class Border(Move):
    """Pads NHWC images to the output's shape, with a value for each channel."""

    top: int
    left: int
    colour: tuple[float, ...]

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        height, width, _ = operands[0].shape[-3:]
        result = np.empty((len(operands[0]), *graph.shape(layer.output)), operands[0].dtype)
        result[...] = self._stored_colour(graph, layer)
        result[..., self.top : self.top + height, self.left : self.left + width, :] = operands[0]
        return result

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        self.paint(lowering, layer, lowering.write(layer.output, lowering.plain(layer.output)))

    def paint(self, lowering: Lowering, layer: Layer, output: Buffer) -> None:
        """Fill a buffer, which may be wider than the layer's output."""
        source = lowering.read(layer.inputs[0], lowering.plain(layer.inputs[0]))
        row = np.tile(self._stored_colour(lowering.graph, layer), output.shape[2])
        source, output = (each.reshape(*each.shape[:2], each.shape[2] * len(self.colour)) for each in (source, output))
        lowering.call(layer.name, Frame(self.top, self.left * len(self.colour)), source, row, output)

    def _stored_colour(self, graph: Graph, layer: Layer) -> Array:
        colour = np.array(self.colour, np.float32)
        return colour if graph.is_float(layer.output) else graph.quantization(layer.output).quantize(colour)


class Frame(Kernel, frozen=True):
    """Takes (cell, y, image), and a whole row of the border's colour."""

    top: int
    left: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        (source, colour), (cell, y, image) = inputs, output.variables()
        (length, height, _), (width, rows, _) = source.extents, output.extents
        output.func[cell, y, image] = hl.undef(source.func.type())
        # The sides are painted a whole vector wide, and the image then covers what was too much.
        side = min(max(self.left, width - self.left - length, machine.vector_bytes), width)
        copies = [(0, width, 0, self.top), (0, width, self.top + height, rows - self.top - height)]
        copies += [(0, side, self.top, height * (self.left > 0))]
        copies += [(width - side, side, self.top, height * (self.left + length < width))]
        picture = self.left, length, self.top, height
        for index, copy in enumerate([*(each for each in copies if each[3]), picture]):
            start, count, first, lines = copy
            lanes = lanes_for(source, count, machine, only_copies=True)
            r = hl.RDom([(0, lanes), (0, ceil_div(count, lanes)), (0, lines)])
            place = hl.min(r.y * lanes, count - lanes) + r.x
            value = source.func[place, r.z, image] if copy is picture else colour.func[start + place]
            output.func[start + place, first + r.z, image] = value
            stage = output.func.update(index)
            stage.allow_race_conditions().vectorize(r.x) if lanes > 1 else stage.unscheduled()
            if ceil_div(count, lanes) <= _MOST_UNROLLED:
                stage.unroll(r.y)
            if copy is picture and machine.hvx and length * _ROWS_AHEAD <= PREFETCH_BYTES:
                rows_at_once = hl.RVar("rows")
                stage.split(r.z, rows_at_once, r.z, _ROWS_AHEAD, hl.TailStrategy.GuardWithIf)
                prefetch_region(stage, source.func, rows_at_once, 1, guarded=True)
            machine.place(stage)
