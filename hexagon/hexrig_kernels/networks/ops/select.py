"""Slice and Pad."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.blocked import SLAB, slabs
from hexrig_kernels.convolution.problem import DotProduct
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand
from hexrig_kernels.networks.codegen.kernels.copying import Run, copying_cost, write_runs
from hexrig_kernels.networks.codegen.lowering import BLOCKED, Lowering, Order
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader


@dataclass(frozen=True)
class Select(Move):
    """Slices or pads a tensor.

    Along each axis, output i is input start + i * stride. `outside` says what lies past the ends.
    """

    starts: tuple[int, ...]
    strides: tuple[int, ...]
    outside: Literal["constant", "edge", "reflect", "wrap"] = "constant"
    fill: float = 0.0

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        source, shape = operands[0], graph.shape(layer.output)
        padding, picks = [(0, 0)], [np.arange(len(source))]
        for start, stride, count, extent in zip(self.starts, self.strides, shape, source.shape[1:], strict=True):
            wanted = start + stride * np.arange(count)
            padding.append((max(0, -int(wanted.min())), max(0, int(wanted.max()) + 1 - extent)))
            picks.append(wanted + padding[-1][0])
        if self.outside == "constant":
            padded = np.pad(source, padding, constant_values=self._stored_fill(graph, layer))
        else:
            padded = np.pad(source, padding, self.outside)
        return np.asarray(padded[np.ix_(*picks)])

    def sets_range(self) -> bool:
        return self.fill != 0

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        before, after = map(lowering.graph.shape, (layer.inputs[0], layer.output))
        if layer.output in lowering.graph.blocked:
            source, output = lowering.read(layer.inputs[0], BLOCKED), lowering.write(layer.output, BLOCKED)
            kernel = PickSlabs(self.starts[1] // SLAB, before[1], int(self._stored_fill(lowering.graph, layer)))
            size = math.prod(before) // before[1] * SLAB
            lowering.call(
                layer.name, kernel, source.reshape(slabs(before[1]), size), output.reshape(slabs(after[1]), size)
            )
            return

        def length(order: Order) -> int:
            """The values that stay adjacent."""
            extents = ([shape[axis] for axis in order[::-1]] for shape in (before, after))
            return self._stored(order).row(*extents)[2]

        cut = [axis for axis in range(len(before)) if not self.keeps(axis, before, after)]
        order = lowering.order_for_runs(layer.inputs[0], cut, length)
        stored = replace(self._stored(order), fill=self._stored_fill(lowering.graph, layer))
        source, output = lowering.read(layer.inputs[0], order), lowering.write(layer.output, order)
        lowering.call(layer.name, Pick(stored), source, output)

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        """Only whole slabs can be left out, and channels can be added only at the end."""
        before, after = map(graph.shape, (layer.inputs[0], layer.output))
        if len(before) != 4 or not all(self.keeps(axis, before, after) for axis in (0, 2, 3)):
            return False
        return self.starts[1] >= 0 and self.starts[1] % SLAB == 0 and (self.strides[1], self.outside) == (1, "constant")

    def layout_cost(self, graph: Graph, layer: Layer, dot: DotProduct) -> float:
        channels = graph.shape(layer.output)[1]
        pixels, copied = graph.tensors[layer.output].size // channels, min(graph.shape(layer.inputs[0])[1], channels)
        if layer.output in graph.blocked:
            return copying_cost([pixels * SLAB], slabs(channels))
        return copying_cost([length for length in (copied, channels - copied) if length], pixels)

    def keeps(self, axis: int, before: Sequence[int], after: Sequence[int]) -> bool:
        """Whether it leaves an axis as it is, given the extents of the input and of the output."""
        return (self.starts[axis], self.strides[axis], before[axis]) == (0, 1, after[axis])

    def row(self, before: Sequence[int], after: Sequence[int]) -> tuple[int, int, int]:
        """How many of the first axes make up a row, and the padding and the adjacent values that it starts with."""
        axes = next((axis for axis in range(len(before)) if not self.keeps(axis, before, after)), len(before))
        unit = math.prod(before[:axes])
        if axes < len(before) and self.strides[axes] == 1:
            start, count = self.starts[axes], after[axes]
            padding = min(max(-start, 0), count)
            copied = max(min(before[axes] - start, count) - padding, 0)
            if copied == count or self.outside == "constant":
                return axes + 1, padding * unit, copied * unit
        return axes, 0, unit

    def _stored(self, order: Order) -> "Select":
        starts, strides = (tuple(values[axis] for axis in order[::-1]) for values in (self.starts, self.strides))
        return replace(self, starts=starts, strides=strides)

    def _stored_fill(self, graph: Graph, layer: Layer) -> float:
        return (
            self.fill
            if graph.is_float(layer.output)
            else float(graph.quantization(layer.output).quantize(self.fill).max())
        )


class Pick(Kernel, frozen=True):
    """The kernel of a `Select`, whose axes are here in Halide's order, and whose `fill` has the operand's type."""

    select: Select

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, select, kind = Flat(inputs[0].func, inputs[0].extents), self.select, inputs[0].func.type()
        before, after = source.extents, output.extents
        axes, padding, copied = select.row(before, after)
        fill = hl.f32(select.fill) if output.is_float else hl.cast(kind, int(select.fill))

        # Neighbouring axes that stay as they are make one loop.
        loops: list[list[int]] = []
        for axis in range(axes, len(after)):
            if loops and all(select.keeps(each, before, after) for each in (axis - 1, axis)):
                loops[-1].append(axis)
            else:
                loops.append([axis])

        def value(within: hl.Expr, row: Sequence[hl.Expr]) -> hl.Expr:
            offset = within + sum(max(select.starts[axis], 0) * math.prod(before[:axis]) for axis in range(axes))
            inside = hl.Expr(True)
            for index, (axis, *_) in zip(row, loops, strict=False):
                start, stride, extent = select.starts[axis], select.strides[axis], before[axis]
                wanted = start + stride * index
                if not (0 <= start < extent and 0 <= start + stride * (after[axis] - 1) < extent):
                    inside &= (wanted >= 0) & (wanted < extent)
                    wanted = self._bring_inside(wanted, extent)
                offset += wanted * math.prod(before[:axis])
            return hl.select(inside, source[offset], fill) if select.outside == "constant" else source[offset]

        rest = math.prod(after[:axes]) - padding - copied
        runs = [Run(padding, lambda *_: fill), Run(copied, value), Run(rest, lambda *_: fill)]
        write_runs(output, kind, runs, [math.prod(after[axis] for axis in loop) for loop in loops], machine)

    def _bring_inside(self, wanted: hl.Expr, extent: int) -> hl.Expr:
        if self.select.outside == "wrap":
            return wanted % extent
        if self.select.outside == "reflect" and extent > 1:
            wanted = extent - 1 - hl.i32(hl.abs(wanted % (2 * extent - 2) - (extent - 1)))
        return hl.clamp(wanted, 0, extent - 1)


def slice_along(builder: Builder, name: str, source: str, axis: int, start: int, count: int, stride: int = 1) -> str:
    """Take `count` places along one axis. No layer is added if that is all of them."""
    shape = builder.shape(source)
    if (start, count, stride) == (0, shape[axis], 1):
        return source
    starts, strides, extents = [0] * len(shape), [1] * len(shape), list(shape)
    starts[axis], strides[axis], extents[axis] = start, stride, count
    return builder.add(name, Select(tuple(starts), tuple(strides)), [source], extents)


class PickSlabs(Kernel, frozen=True):
    """Takes the slabs from `first` on, of a blocked tensor of so many `channels`. Any further channel holds `fill`."""

    first: int
    channels: int
    fill: int

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, kind, (length, count) = Flat(inputs[0].func, inputs[0].extents), inputs[0].func.type(), output.extents

        def value(within: hl.Expr, row: Sequence[hl.Expr]) -> hl.Expr:
            slab = self.first + row[0]
            found = source[hl.min(slab, slabs(self.channels) - 1) * length + within]
            if (self.first + count) * SLAB <= self.channels:
                return found
            own = hl.cast(kind, hl.clamp(self.channels - slab * SLAB, 0, SLAB))
            return hl.select(hl.cast(kind, within) & SLAB - 1 < own, found, hl.cast(kind, self.fill))

        write_runs(output, kind, [Run(length, value)], [count], machine)


def resized(lowering: Lowering, name: str, source: Buffer, shape: tuple[int, ...]) -> Buffer:
    """Give a buffer this shape, by cutting its axes short or by padding them with zeros at their ends."""
    if source.shape == shape:
        return source
    result = lowering.plan.allocate(shape, source.dtype)
    lowering.call(name, Pick(Select((0,) * len(shape), (1,) * len(shape))), source, result)
    return result


def _read_slice(node: Node) -> str:
    shape, firsts = node.input_shape(), node.constant(1).tolist()
    starts, strides = [0] * len(shape), [1] * len(shape)
    axes, given = node.constant(3, range(len(firsts))), node.constant(4, [1] * len(firsts))
    for axis, first, stride in zip(axes.tolist(), firsts, given.tolist(), strict=True):
        starts[axis] = min(max(first + shape[axis] if first < 0 else first, 0), shape[axis] - 1)
        strides[axis] = stride if node.shape[axis] > 1 else 1
    return node.add(Select(tuple(starts), tuple(strides)))


def _read_pad(node: Node) -> str:
    source, shape = node.tensor(), node.input_shape()
    pads = np.zeros((2, len(shape)), int)
    pads[:, node.constant(3, range(len(shape)))] = node.constant(1).reshape(2, -1)
    ones, cut = (1,) * len(shape), np.maximum(-pads, 0)
    if (cut.sum(0) >= shape).any():
        raise UnsupportedError("its negative pads leave nothing")
    if cut.any():
        source = node.builder.add(node.name, Select(tuple(cut[0].tolist()), ones), [source], shape - cut.sum(0))
    starts = tuple(np.minimum(-pads[0], 0).tolist())
    fill, stored = node.constant(2, 0.0), node.values.integers.get(node.inputs[0])
    fill = stored.decode(fill) if stored else fill
    return node.add(Select(starts, ones, node.attributes.get("mode", "constant"), fill.item()), source)


ONNX = {"Slice": reader(_read_slice), "Pad": reader(_read_pad, mode=["constant", "edge", "reflect", "wrap"])}
