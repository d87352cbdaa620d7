"""What the two kinds of pool have in common."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import halide as hl
import numpy as np

from hexrig import Array, Part
from hexrig_kernels.blocked import slabs
from hexrig_kernels.convolution.problem import DotProduct
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, decode, encode, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import CHANNELS_LAST, Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.select import Select
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError
from hexrig_kernels.networks.ops.shared.windows import describe_window, read_axes
from hexrig_kernels.networks.ops.transpose import transpose
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window

REDUCTION_ATTRIBUTES = ("keepdims", "noop_with_empty_axes")
# The packets that a pool takes to start a row of its result. Each slab has rows of its own.
_ROW_COST = 80
# The taps of a wide pool are unrolled. One with more along an axis works on bytes.
_MOST_WIDE_TAPS = 128


@dataclass(frozen=True)
class Pool(Operator):
    """Reduces each window of each NCHW map to one value. Padding takes no part in that."""

    window: Window

    def expression(self, value: hl.Expr, inside: hl.Expr) -> hl.Expr:
        """Reduce the taps of one window in Halide. `inside` is false where a tap lies on padding."""
        raise self.lacks("float32 lowering", "expression")

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        source, output = lowering.read(layer.inputs[0], CHANNELS_LAST), lowering.write(layer.output, CHANNELS_LAST)
        lowering.call(layer.name, FloatPool(encode(self)), source, output)

    def call_generator(self, lowering: Lowering, layer: Layer, generator: type, params: Mapping[str, float]) -> None:
        """Lower the quantised layer to one of the pooling workloads' generators."""
        order = lowering.image_order(layer.output)
        source, output = lowering.read(layer.inputs[0], order), lowering.write(layer.output, order)
        part = Part(generator, {**window_params(Shape(*source.shape[::-1]), self.window), **params})
        lowering.plan.call(layer.name, part, source, output)

    def along(self, axis: int, taps: tuple[tuple[int, ...], ...]) -> Operator:
        """Make the operator that reduces these taps of one axis, on 16 bits. It gets equal weights for them."""
        raise self.lacks("16-bit form", "along")

    def wide_steps(self, graph: Graph, layer: Layer) -> list[tuple[Operator, tuple[int, ...], Array]]:
        if max(self.window.x.filter, self.window.y.filter) > _MOST_WIDE_TAPS:
            return []
        steps, shape = [], list(graph.shape(layer.inputs[0]))
        for axis, side in (2, self.window.y), (3, self.window.x):
            extent, shape[axis] = shape[axis], graph.shape(layer.output)[axis]
            taps = side.source(np.arange(shape[axis])[:, None], np.arange(side.filter))
            inside = (taps >= 0) & (taps < extent)
            # A tap on the padding repeats one that is inside, with no weight.
            taps = np.where(inside, taps, np.where(inside, taps, 0).max(1, keepdims=True))
            steps.append((self.along(axis, tuple(map(tuple, taps.tolist()))), tuple(shape), inside.astype(np.float32)))
        return steps

    def keeps_gains(self, graph: Graph, layer: Layer, gains: Array) -> bool:
        return bool(gains.size == gains.shape[1])

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        return True

    def layout_cost(self, graph: Graph, layer: Layer, dot: DotProduct) -> float:
        batch, channels, height, _ = graph.shape(layer.output)
        return _ROW_COST * (slabs(channels) - 1) * height * batch if layer.output in graph.blocked else 0

    def describe(self, layer: Layer) -> str:
        return f"{super().describe(layer)} {describe_window(self.window)}"


class FloatPool(Kernel, frozen=True):
    """The float32 kernel of a `Pool`, on (channel, x, y, batch)."""

    operator: str

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        channel, x, y, batch = at = output.variables()
        op, (_, width, height, _) = decode(self.operator), inputs[0].extents
        taps = hl.RDom([(0, op.window.x.filter), (0, op.window.y.filter)])
        column, row = op.window.x.source(x, taps.x), op.window.y.source(y, taps.y)
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        value = inputs[0].func[channel, hl.clamp(column, 0, width - 1), hl.clamp(row, 0, height - 1), batch]
        output.func[at] = op.expression(value, inside)
        sweep(output, at, machine, work=op.window.taps)


def pool(builder: Builder, name: str, source: str, op: Pool) -> str:
    """Add a pool over an NCHW tensor."""
    batch, channels, height, width = builder.shape(source)
    return builder.add(name, op, [source], (batch, channels, *op.window.outputs(width, height)[::-1]))


def read_pool(kind: type[Pool], node: Node) -> str:
    """Read an ONNX pool with any number of spatial axes."""
    builder, source = node.builder, node.tensor()
    axes = read_axes(node, node.attributes["kernel_shape"])
    if node.attributes.get("count_include_pad") and any(axis.before or axis.after for axis in axes):
        extents = [axis.before + n + axis.after for axis, n in zip(axes, node.input_shape()[2:], strict=True)]
        zeros = Select((0, 0, *(-axis.before for axis in axes)), (1,) * len(node.shape))
        source = builder.add(node.name, zeros, [source], (*node.shape[:2], *extents))
        axes = [replace(axis, before=0, after=0) for axis in axes]
    for index, (extent, count) in enumerate(zip(builder.shape(source)[2:], node.shape[2:], strict=True)):
        # This is more than the model's padding in ceil mode.
        axis = axes[index] = replace(axes[index], after=max(0, axes[index].reach(count) - extent - axes[index].before))
        if not all(any(0 <= axis.source(at, tap) < extent for tap in range(axis.filter)) for at in range(count)):
            raise UnsupportedError("one of its windows holds nothing but padding")
    if len(axes) == 2:
        return pool(builder, node.name, source, kind(Window(axes[1], axes[0])))
    # Both kinds are separable, so any other rank goes one axis at a time.
    for index, axis in enumerate(axes, 2):
        shape = builder.shape(source)
        maps = (shape[0], math.prod(shape[1:index]), shape[index], math.prod(shape[index + 1 :]))
        pooled = pool(builder, node.name, reshape(builder, node.name, source, maps), kind(Window(Axis(), axis)))
        source = reshape(builder, node.name, pooled, (*shape[:index], node.shape[index], *shape[index + 1 :]))
    return source


def read_global_pool(kind: type[Pool], node: Node) -> str:
    """Read a pool over every axis after the channels."""
    return reduce_axes(kind, node, node.tensor(), range(2, len(node.shape)))


def read_reduction(kind: type[Pool], node: Node) -> str:
    """Read a ReduceMean or its like as a pool."""
    axes = node.constant(1, []).tolist()
    if not axes and node.attributes.get("noop_with_empty_axes"):
        return node.tensor()
    return reduce_axes(kind, node, node.tensor(), axes or range(len(node.input_shape())))


def reduce_axes(kind: type[Pool], node: Node, source: str, axes: Sequence[int]) -> str:
    """Pool these axes whole, from a tensor with the shape of the node's input to one with that of its output."""
    builder, name, shape = node.builder, node.name, node.input_shape()
    reduced = sorted({axis % len(shape) for axis in axes})
    kept = [axis for axis in range(len(shape)) if axis not in reduced]
    source = transpose(builder, name, source, [*kept, *reduced])
    if (len(kept), len(reduced)) != (2, 2):
        source = reshape(builder, name, source, (1, math.prod(node.shape), 1, math.prod(shape[a] for a in reduced)))
    _, _, height, width = builder.shape(source)
    return reshape(builder, name, pool(builder, name, source, kind(Window(Axis(width), Axis(height)))), node.shape)
