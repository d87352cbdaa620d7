"""LayerNormalization. passes/normalization.py finds the forms that exporters spell out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.kernels import layer_norm as kernel
from hexrig_kernels.networks.codegen.kernels.base import Kernel
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.add import Add
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.average_pool import AveragePool
from hexrig_kernels.networks.ops.power import Power
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.shared.elementwise import binary
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader
from hexrig_kernels.networks.ops.shared.pooling import reduce_axes


@dataclass(frozen=True)
class LayerNorm(Operator):
    """Gives each row along the last axis a mean of 0 and a deviation of 1, and applies the weights and the bias."""

    epsilon: float

    takes_clamp = True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        centred = operands[0] - operands[0].mean(-1, keepdims=True)
        return np.asarray(centred / self._deviations(operands[0]) * layer.weights + layer.bias)

    def extra_rounding(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array | None:
        """The mean is rounded at the size of the row's values, and moves even a result that is near zero."""
        size = np.abs(operands[0]).mean(-1, keepdims=True)
        return np.asarray(size / self._deviations(operands[0]) * np.abs(layer.weights))

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        # The kernel's gains must fit 16 bits and its offsets 30, with at least one bit after the point.
        return layer, output.at_least(max(float(np.abs(_gains(layer)).max()) / 2**13, np.abs(layer.bias).max() / 2**26))

    def takes_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def gives_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        gains, offsets, numbers = self._fixed_point(graph, layer)
        shift, low, high, epsilon_high, epsilon_low = numbers.tolist()
        values = operands[0].astype(np.int64) << kernel.VALUE_BITS >> 8 * operands[0].itemsize
        count = values.shape[-1]
        centred = values - ((values.sum(-1, keepdims=True) * ((2**31 - 1) // count) + (1 << 30)) >> 31)
        squares = np.square(centred).sum(-1, keepdims=True) + (epsilon_high << 16) + epsilon_low
        # The sum is mantissa * 4 ** exponent, with a mantissa of 15 or 16 bits.
        exponent = (np.frexp(squares)[1] - 15) >> 1
        mantissa = squares << np.maximum(-2 * exponent, 0) >> np.maximum(2 * exponent, 0)
        root = np.searchsorted(np.arange(1 << 15) ** 2 >> 15, kernel.ROOT_LIMIT // mantissa, "right") - 1
        shares = ((centred << 16 >> exponent + 9) * root + (1 << 14)) >> 15
        result = np.clip((shares * gains + offsets) >> shift, low, high)
        return np.asarray(result, graph.quantization(layer.output).dtype)

    def lower_float(self, lowering: Lowering, layer: Layer) -> None:
        rows = kernel.FloatLayerNorm(self.epsilon, layer.low, layer.high)
        _call(lowering, layer, rows, layer.weights, layer.bias)

    def lower_integer(self, lowering: Lowering, layer: Layer) -> None:
        rows = kernel.FixedLayerNorm(8 * lowering.dtype(layer.output).itemsize)
        _call(lowering, layer, rows, *self._fixed_point(lowering.graph, layer))

    def _deviations(self, x: Array) -> Array:
        return np.asarray(np.sqrt(x.var(-1, keepdims=True) + self.epsilon))

    def _fixed_point(self, graph: Graph, layer: Layer) -> list[Array]:
        """The gains, the offsets, and a list of the shift, the clamp and both halves of what epsilon adds."""
        source, output = graph.quantization(layer.inputs[0]), graph.quantization(layer.output)
        gains, offsets = _gains(layer) / output.scale, layer.bias.astype(np.float64) / output.scale + output.zero + 0.5
        shift = min(15 - math.frexp(np.abs(gains).max() * 1.001)[1], 29 - math.frexp(np.abs(offsets).max())[1], 30)
        step = math.ldexp(source.scale, 8 * source.dtype.itemsize - kernel.VALUE_BITS)
        epsilon = min(max(round(self.epsilon * len(gains) / step**2), 1), 2**46)
        numbers = np.array([shift, *graph.clamp(layer), *divmod(epsilon, 1 << 16)], np.int32)
        return [
            np.rint(np.ldexp(gains, shift)).astype(np.int16),
            np.rint(np.ldexp(offsets, shift)).astype(np.int32),
            numbers,
        ]


def _gains(layer: Layer) -> Array:
    """What one unit of a share, which is a value over the root of its row's sum of squares, adds to the result."""
    return np.ldexp(layer.weights.astype(np.float64) * math.sqrt(len(layer.weights)), -kernel.SHARE_BITS)


def _call(lowering: Lowering, layer: Layer, rows: Kernel, *constants: Array) -> None:
    last = len(lowering.graph.shape(layer.output)) - 1
    order = (*(axis for axis in lowering.natural(layer.inputs[0]) if axis != last), last)
    shape = lowering.graph.tensors[layer.output].size // len(layer.weights), len(layer.weights)
    source, output = lowering.read(layer.inputs[0], order), lowering.write(layer.output, order)
    lowering.call(layer.name, rows, source.reshape(*shape), *constants, output.reshape(*shape))


def layer_norm(builder: Builder, name: str, source: str, weights: Array, bias: Array, epsilon: float) -> str:
    """Add a normalisation along the last axis."""
    return builder.add(
        name, LayerNorm(epsilon), [source], weights=weights.astype(np.float32), bias=bias.astype(np.float32)
    )


def _read_statistic(node: Node, axes: range, epsilon: float) -> str:
    """The second output is each row's mean, and the third is 1 over its deviation."""
    builder, name = node.builder, node.output
    mean = reduce_axes(AveragePool, node, node.tensor(), axes)
    if len(node.earlier_shapes) == 1:
        return mean
    squares = builder.add(name, Power(2.0), [binary(builder, name, Add(-1), node.tensor(), mean)])
    return node.add(Power(-0.5), affine(builder, name, reduce_axes(AveragePool, node, squares, axes), 1, epsilon))


def _read(node: Node) -> str:
    axis, epsilon = node.attributes.get("axis", -1) % len(node.shape), node.attributes.get("epsilon", 1e-5)
    if node.earlier_shapes:
        return _read_statistic(node, range(axis, len(node.shape)), epsilon)
    row, parameters = node.shape[axis:], (node.constant(1), node.constant(2, 0.0))
    if math.prod(row) > kernel.LONGEST_ROW:
        raise UnsupportedError(f"it normalises {math.prod(row):,} values, and the most is {kernel.LONGEST_ROW:,}")
    shape = (1,) * axis + row
    if any(np.broadcast_shapes(each.shape, shape) != shape for each in parameters):
        raise UnsupportedError("its scale or bias differs from row to row")
    weights, bias = (np.broadcast_to(each, shape).ravel() for each in parameters)
    rows = reshape(node.builder, node.name, node.tensor(), (*node.shape[:axis], len(weights)))
    result = layer_norm(node.builder, node.name, rows, weights, bias, epsilon)
    return reshape(node.builder, node.name, result, node.shape)


ONNX = {"LayerNormalization": reader(_read, "axis", "epsilon", "stash_type").for_each_output()}
