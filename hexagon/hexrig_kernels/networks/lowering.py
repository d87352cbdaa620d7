"""What both precisions share in making a plan: where tensors are stored, and the layers that move them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hexrig import Array, Target
from hexrig_kernels.blocked import SLAB, slabs
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer, Shape
from hexrig_kernels.networks.kernels import moves
from hexrig_kernels.networks.kernels.base import Kernel
from hexrig_kernels.networks.plan import Block, Buffer, Plan

# A tensor's axes as they are stored, from the outermost to the innermost.
Order = tuple[int, ...]
# Stands for the blocked layout. A tensor that has it is stored in no other way.
BLOCKED: Order = (-1,)


@dataclass
class Lowering:
    graph: Graph
    target: Target
    plan: Plan = field(default_factory=Plan)
    stored: dict[str, dict[Order, Buffer]] = field(default_factory=dict)
    blocked: set[str] = field(default_factory=set)
    homes: dict[str, Layer] = field(default_factory=dict)
    """For each tensor that is written straight into its slabs of a Concat's result, that Concat."""

    def dtype(self, tensor: str) -> np.dtype[Any]:
        is_bytes = self.graph.quantized and self.graph.tensors[tensor].quantization
        return np.dtype(np.uint8 if is_bytes else np.float32)

    def plain(self, tensor: str) -> Order:
        return tuple(range(len(self.graph.shape(tensor))))

    def natural(self, tensor: str) -> Order:
        """The order in which the tensor was made."""
        return next(iter(self.stored[tensor]))

    def image_order(self, tensor: str) -> Order:
        """How the quantised operators read or write the tensor."""
        return BLOCKED if tensor in self.blocked else ops.CHANNELS_LAST

    def stored_shape(self, tensor: str, order: Order) -> Shape:
        if order == BLOCKED:
            batch, channels, height, width = self.graph.shape(tensor)
            return slabs(channels) * batch, height, width, SLAB
        return tuple(self.graph.shape(tensor)[axis] for axis in order)

    def write(self, tensor: str, order: Order) -> Buffer:
        return self.keep(tensor, order, self.plan.allocate(self.stored_shape(tensor, order), self.dtype(tensor)))

    def keep(self, tensor: str, order: Order, buffer: Buffer) -> Buffer:
        self.stored.setdefault(tensor, {})[order] = buffer.reshape(*self.stored_shape(tensor, order))
        return self.stored[tensor][order]

    def read(self, tensor: str, order: Order) -> Buffer:
        """The tensor in this order. It is transposed if it has to be, and only once."""
        if order == BLOCKED:
            return self.stored[tensor][order]
        shape = self.graph.shape(tensor)
        wanted = [axis for axis in order if shape[axis] > 1]
        for have, buffer in self.stored[tensor].items():
            if (axes := [axis for axis in have if shape[axis] > 1]) == wanted:
                return buffer.reshape(*self.stored_shape(tensor, order))
        if buffer.block.content is not None:
            content = buffer.block.content.reshape(buffer.shape).transpose([have.index(axis) for axis in order])
            return self.keep(tensor, order, self.plan.constant(content))
        runs = _runs(axes, wanted)
        reordered = sorted(runs, key=lambda run: wanted.index(run[0]))
        source, output = (
            whole.reshape(*(math.prod(shape[axis] for axis in run) for run in part))
            for whole, part in ((buffer, runs), (self.write(tensor, order), reordered))
        )
        self.call(f"{tensor}.transpose", moves.Permute(tuple(map(reordered[::-1].index, runs[::-1]))), source, output)
        return self.stored[tensor][order]

    def call(self, name: str, kernel: Kernel, *arguments: Buffer | Array) -> None:
        buffers = [self.plan.constant(item) if isinstance(item, np.ndarray) else item for item in arguments]
        self.plan.call(name, kernel.part([(buffer.dtype.name, buffer.shape) for buffer in buffers]), *buffers)

    def elementwise(
        self, layer: Layer, kernel: Kernel, broadcast: Sequence[Array] = (), whole: Sequence[Array] = ()
    ) -> None:
        """The kernel gets the layer's inputs, arrays that broadcast as they do, arrays as they are, and the output."""
        order = self.natural(max(layer.inputs, key=lambda name: self.graph.tensors[name].size))
        operands = [self.read(name, order) for name in layer.inputs]
        operands += [self.plan.constant(array.transpose(order)) for array in broadcast]
        *operands, output = _merge_axes([*operands, self.write(layer.output, order)])
        if self.target.hvx and self.graph.quantized:
            *operands, output = _lengthen_rows([*operands, output])
        self.call(layer.name, kernel, *operands, *whole, output)

    def along_axis(self, layer: Layer, axis: int) -> tuple[Buffer, Buffer]:
        """The layer's input and output as (outer, axis, inner)."""
        order = self.natural(layer.inputs[0])
        shape, place = self.stored_shape(layer.output, order), order.index(axis)
        split = math.prod(shape[:place]), shape[place], math.prod(shape[place + 1 :])
        return self.read(layer.inputs[0], order).reshape(*split), self.write(layer.output, order).reshape(*split)

    def in_plain_order(self, layer: Layer) -> tuple[list[Buffer], Buffer]:
        inputs = [self.read(name, self.plain(name)) for name in layer.inputs]
        return inputs, self.write(layer.output, self.plain(layer.output))

    def pick(self, name: str, select: ops.Select, source: Buffer, output: Buffer) -> None:
        """`select` lists the axes as they are stored."""
        kernel = moves.Pick(replace(select, starts=select.starts[::-1], steps=select.steps[::-1]))
        self.call(name, kernel, source, output)

    def run(self, lower_arithmetic: Callable[["Lowering", Layer], None]) -> None:
        for index, tensor in enumerate(self.graph.inputs.values()):
            dtype, size = self.dtype(tensor), self.graph.tensors[tensor].size
            block = Block("input", size * dtype.itemsize, index=index)
            self.keep(tensor, self.plain(tensor), Buffer(block, (size,), dtype))
        for layer in self.graph.layers:
            if not self._lower_move(layer):
                lower_arithmetic(self, layer)

    def _lower_move(self, layer: Layer) -> bool:
        match layer.op:
            case ops.Constant():
                self.keep(layer.output, self.plain(layer.output), self.plan.constant(layer.weights))
            case ops.Transpose(axes):
                for order, buffer in self.stored[layer.inputs[0]].items():
                    self.keep(layer.output, tuple(map(axes.index, order)), buffer)
            case ops.Reshape():
                self._reshape(layer.inputs[0], layer.output)
            case ops.Select() as select:
                self._select(layer, select)
            case ops.Concat() if layer.inputs[0] in self.homes:
                pass
            case ops.Concat(axis):
                order = self.natural(layer.inputs[0])
                rows = 1 if order == BLOCKED else math.prod(self.stored_shape(layer.output, order)[: order.index(axis)])
                buffers = [*(self.read(name, order) for name in layer.inputs), self.write(layer.output, order)]
                self.call(layer.name, moves.Join(), *(b.reshape(rows, math.prod(b.shape) // rows) for b in buffers))
            case _:
                return False
        return True

    def _reshape(self, source: str, output: str) -> None:
        before, after = ({a: n for a, n in enumerate(self.graph.shape(name)) if n > 1} for name in (source, output))
        if list(before.values()) != list(after.values()):
            self.keep(output, self.plain(output), self.read(source, self.plain(source)))
            return
        # Only axes of extent 1 come or go, so any order serves.
        renamed, order = dict(zip(before, after, strict=True)), self.natural(source)
        units = [axis for axis in self.plain(output) if axis not in after]
        self.keep(output, (*units, *(renamed[axis] for axis in order if axis in before)), self.read(source, order))

    def _select(self, layer: Layer, select: ops.Select) -> None:
        order = self.natural(layer.inputs[0])
        starts, steps = (tuple(values[axis] for axis in order) for values in (select.starts, select.steps))
        fill = self.graph.quantization(layer.output).quantize(select.fill) if self.graph.quantized else select.fill
        stored = ops.Select(starts, steps, select.outside, float(fill))
        self.pick(layer.name, stored, self.read(layer.inputs[0], order), self.write(layer.output, order))


def _runs(have: Sequence[int], wanted: Sequence[int]) -> list[list[int]]:
    """The axes of `have`, in groups that are neighbours in `wanted` too."""
    runs: list[list[int]] = []
    for axis in have:
        if runs and wanted.index(axis) == wanted.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _lengthen_rows(buffers: Sequence[Buffer]) -> Sequence[Buffer]:
    """Take several rows as one, to fill an HVX vector. An operand that has only one row is repeated by the kernel."""
    *_, rows, length = 1, *buffers[-1].shape
    if rows == 1 or any(buffer.shape[-2:] == (rows, 1) for buffer in buffers):
        return buffers
    joined = next((count for count in range(ceil_div(HVX_BYTES, length), rows) if rows % count == 0), rows)
    return [
        buffer.reshape(*buffer.shape[:-2], rows // joined, joined * length) if buffer.shape[-2] == rows else buffer
        for buffer in buffers
    ]


def _merge_axes(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Join neighbouring axes that broadcast alike, for longer vectors. The last buffer has every extent in full."""
    merged = [np.ones(len(buffers), int)]
    for extents in np.array([buffer.shape for buffer in buffers], int).T:
        if extents[-1] == 1 or merged[-1][-1] == 1 or ((extents > 1) == (merged[-1] > 1)).all():
            merged[-1] *= extents
        else:
            merged.append(extents.copy())
    return [buffer.reshape(*shape) for buffer, shape in zip(buffers, np.array(merged).T.tolist(), strict=True)]
