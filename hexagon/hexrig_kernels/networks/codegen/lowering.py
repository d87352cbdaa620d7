"""What an operator's lowering works with: where each tensor is stored, and ways to call a kernel on it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hexrig import Array, Target, UsageError
from hexrig_kernels.blocked import SLAB, fill_slabs, slabs
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.networks.codegen.boundary import read_input
from hexrig_kernels.networks.codegen.kernels.base import Kernel
from hexrig_kernels.networks.codegen.kernels.streaming import can_stream
from hexrig_kernels.networks.codegen.plan import Buffer, Plan
from hexrig_kernels.networks.codegen.reordering import reorder
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.graph import CHANNELS_LAST, Graph, Layer, Shape

# A tensor's axes as they are stored, from the outermost to the innermost.
Order = tuple[int, ...]
# Stands for the blocked layout. A tensor that has it is stored in no other way.
BLOCKED: Order = (-1,)
# Copying a run takes two packets. Shorter ones are cheaper to transpose, if that makes them this long.
_SHORTEST_RUN, _FEWEST_TURNED = 8, 64
_LONGEST_ROW = 4096


@dataclass
class Lowering:
    """The plan so far, and each tensor's buffers by the order of their axes."""

    graph: Graph
    target: Target
    plan: Plan = field(default_factory=Plan)
    stored: dict[str, dict[Order, Buffer]] = field(default_factory=dict)
    encodings: Mapping[str, Encoding] = field(default_factory=dict)  # by buffer

    def dtype(self, tensor: str) -> np.dtype[Any]:
        """The type in which the tensor is stored."""
        return np.dtype(np.float32) if self.graph.is_float(tensor) else self.graph.quantization(tensor).dtype

    def plain(self, tensor: str) -> Order:
        """The order in which the graph itself lists the tensor's axes."""
        return tuple(range(len(self.graph.shape(tensor))))

    def natural(self, tensor: str) -> Order:
        """The order in which the tensor was made."""
        return next(iter(self.stored[tensor]))

    def image_order(self, tensor: str) -> Order:
        """The order in which the quantised kernels for images read or write the tensor."""
        return BLOCKED if tensor in self.graph.blocked else CHANNELS_LAST

    def stored_shape(self, tensor: str, order: Order) -> Shape:
        """The shape of the tensor's buffer, if it is stored in this order."""
        if order == BLOCKED:
            batch, channels, height, width = self.graph.shape(tensor)
            return slabs(channels) * batch, height, width, SLAB
        return tuple(self.graph.shape(tensor)[axis] for axis in order)

    def write(self, tensor: str, order: Order) -> Buffer:
        """Make room for the tensor in this order. The buffer must then be the last argument of a call."""
        return self.keep(tensor, order, self.plan.allocate(self.stored_shape(tensor, order), self.dtype(tensor)))

    def keep(self, tensor: str, order: Order, buffer: Buffer) -> Buffer:
        """Note that a buffer which exists already holds the tensor in this order."""
        self.stored.setdefault(tensor, {})[order] = buffer.reshape(*self.stored_shape(tensor, order))
        return self.stored[tensor][order]

    def holds(self, tensor: str, order: Order) -> bool:
        """Whether the tensor can be read in this order without a copy."""
        shape = self.graph.shape(tensor)
        wanted, *stored = ([axis for axis in each if shape[axis] > 1] for each in (order, *self.stored[tensor]))
        return wanted in stored

    def read(self, tensor: str, order: Order) -> Buffer:
        """Return the tensor's buffer in this order. It is transposed if it has to be, and only once."""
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
        return self.keep(tensor, order, self.reordered(f"{tensor}.transpose", buffer, shape, axes, wanted))

    def reordered(self, name: str, buffer: Buffer, shape: Shape, have: Sequence[int], wanted: Sequence[int]) -> Buffer:
        """Copy a buffer that holds the axes of `shape` in one order into a new one, with the wanted order."""
        dtype, (have, wanted) = buffer.dtype, ([axis for axis in order if shape[axis] > 1] for order in (have, wanted))
        hvx = bool(self.target.hvx) and self.graph.quantized
        for step in reorder(shape, have, wanted, dtype.itemsize, hvx=hvx) if have != wanted else []:
            moved = np.dtype(f"uint{8 * step.itemsize}") if hvx else dtype
            source, buffer = buffer.view(moved, *step.source), self.plan.allocate(step.result, moved)
            self.call(name, step.kernel, source, buffer)
        return buffer.view(dtype, *(shape[axis] for axis in wanted))

    def uses_hvx(self, dtype: np.dtype[Any]) -> bool:
        """Whether values of this type are handled by HVX, which has no floats."""
        return bool(self.target.hvx) and dtype.kind != "f"

    def order_for_runs(self, tensor: str, cut: Collection[int], length: Callable[[Order], int]) -> Order:
        """The order in which to slice, pad or join the tensor along the axes `cut`.

        `length` says how many values then stay adjacent. Where that is a few, a transposition pays.
        """
        order, shape = self.natural(tensor), self.graph.shape(tensor)
        if order == BLOCKED or not self.uses_hvx(self.dtype(tensor)) or length(order) >= _SHORTEST_RUN:
            return order
        turned = tuple(sorted(order, key=lambda axis: axis not in cut))
        return turned if math.prod(shape[axis] for axis in order if axis not in cut) >= _FEWEST_TURNED else order

    def call(self, name: str, kernel: Kernel, *arguments: Buffer | Array) -> None:
        """Call a kernel with its inputs and then its output. Arrays among them are stored with the weights."""
        buffers = [self.plan.constant(item) if isinstance(item, np.ndarray) else item for item in arguments]
        self.plan.call(name, kernel.part([(buffer.dtype.name, buffer.shape) for buffer in buffers]), *buffers)

    def elementwise(
        self, layer: Layer, kernel: Kernel, broadcast: Sequence[Array] = (), whole: Sequence[Array] = ()
    ) -> None:
        """Call a kernel with the layer's inputs, arrays that broadcast as they do, other arrays, and the output."""
        order = self.natural(max(layer.inputs, key=lambda name: self.graph.tensors[name].size))
        operands = [self.read(name, order) for name in layer.inputs]
        operands += [self.plan.constant(self.arranged(array, layer.output, order)) for array in broadcast]
        self.call_broadcast(layer.name, kernel, operands, whole, self.write(layer.output, order))

    def call_broadcast(
        self, name: str, kernel: Kernel, operands: Sequence[Buffer], whole: Sequence[Array], output: Buffer
    ) -> None:
        """Call a kernel whose operands broadcast against its output, with rows as long as they can be made."""
        *operands, output = _merge_axes([*operands, output])
        if self.target.hvx and self.graph.quantized:
            arrange = _fill_vectors if kernel.streams and _rows_fill_vectors(operands, output) else _lengthen_rows
            *operands, output = arrange([*operands, output], self.plan)
        self.call(name, kernel, *operands, *whole, output)

    def arranged(self, array: Array, tensor: str, order: Order) -> Array:
        """Lay out an array that broadcasts against a tensor as that is stored. To be blocked, it goes by channel."""
        if order != BLOCKED:
            return array.transpose(order)
        if array.size == 1:
            return array
        by_slab = fill_slabs(array.ravel()).reshape(-1, 1, 1, SLAB)
        return by_slab.repeat(self.graph.shape(tensor)[0], 0)

    def along_axis(self, layer: Layer, axis: int, order: Order) -> tuple[Buffer, Buffer]:
        """Return the layer's input and output in this order, as (outer, axis, inner)."""
        shape, place = self.stored_shape(layer.output, order), order.index(axis)
        split = math.prod(shape[:place]), shape[place], math.prod(shape[place + 1 :])
        return self.read(layer.inputs[0], order).reshape(*split), self.write(layer.output, order).reshape(*split)

    def in_plain_order(self, layer: Layer) -> tuple[list[Buffer], Buffer]:
        """Return the layer's inputs and its output, with their axes as the graph lists them."""
        inputs = [self.read(name, self.plain(name)) for name in layer.inputs]
        return inputs, self.write(layer.output, self.plain(layer.output))

    def run(self) -> None:
        """Lower every layer, in order."""
        for index, (name, tensor) in enumerate(self.graph.inputs.items()):
            self.keep(tensor, self.plain(tensor), read_input(self, tensor, index, self.encodings.get(name)))
        for layer in self.graph.layers:
            lower = layer.op.lower_integer if self.graph.quantized else layer.op.lower_float
            lower(self, layer)
            written = {call.blocks[-1] for call in self.plan.calls}
            blocks = [buffer.block for buffer in self.stored.get(layer.output, {}).values()]
            if layer.output not in self.stored or any(b.space == "arena" and b not in written for b in blocks):
                raise UsageError(
                    f"`{lower.__name__}` of the operator {type(layer.op).__name__} leaves '{layer.output}' unwritten. "
                    "It must call a kernel whose last argument is `lowering.write(layer.output, order)`."
                )


def _rows_fill_vectors(operands: Sequence[Buffer], output: Buffer) -> bool:
    """Whether `stream` can take the buffers with their rows as they are."""
    return can_stream([each.shape[::-1] for each in operands], output.shape[::-1])


def _fill_vectors(buffers: Sequence[Buffer], plan: Plan) -> Sequence[Buffer]:
    """Repeat each constant that has one short row, until it fills a vector."""

    def filled(buffer: Buffer) -> Buffer:
        if buffer.block.content is None or buffer.shape == buffers[-1].shape or not 1 < buffer.shape[-1] < HVX_BYTES:
            return buffer
        return plan.constant(np.tile(buffer.block.content.reshape(buffer.shape), HVX_BYTES // buffer.shape[-1]))

    return list(map(filled, buffers))


def _lengthen_rows(buffers: Sequence[Buffer], plan: Plan) -> Sequence[Buffer]:
    """Take several rows as one, to fill an HVX vector. An operand that has only one row is repeated by the kernel."""
    *_, rows, length = 1, *buffers[-1].shape
    columns = {each: each.block.content for each in buffers if each.shape[-2:] == (rows, 1) and length > 1}
    if rows == 1 or (columns and (length >= HVX_BYTES or any(content is None for content in columns.values()))):
        return buffers
    spread = {
        each: plan.constant(np.repeat(np.asarray(x).reshape(each.shape), length, -1)) for each, x in columns.items()
    }
    buffers = [spread.get(each, each) for each in buffers]
    joined = next((count for count in range(ceil_div(HVX_BYTES, length), rows) if rows % count == 0), rows)
    short = {each: each.block.content for each in buffers if each.shape[-2:] == (1, length) and length > 1}
    if short and all(content is not None for content in short.values()):
        # Constants are repeated now, so the rows can be long enough to hide the start of their loop, and aligned.
        counts = [count for count in range(joined, max(_LONGEST_ROW // length, joined) + 1) if rows % count == 0]
        joined = max(counts, key=lambda count: (count * length % HVX_BYTES == 0, count))
        repeated = {
            each: plan.constant(np.tile(np.asarray(x).reshape(each.shape), joined)) for each, x in short.items()
        }
        buffers = [repeated.get(each, each) for each in buffers]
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
