"""The kernels for a quantised graph's arithmetic."""

import math

import numpy as np

from hexrig import Part
from hexrig_kernels.add.kernel import Add
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.networks import fixed_point, lower_conv_int8
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.fixed_point import FixedPoint
from hexrig_kernels.networks.graph import Layer
from hexrig_kernels.networks.kernels import elementwise, reductions, scores
from hexrig_kernels.networks.lowering import Lowering
from hexrig_kernels.pooling.kernel import AveragePool, MaxPool
from hexrig_kernels.shape import Shape


def lower(lowering: Lowering, layer: Layer) -> None:
    graph = lowering.graph
    match layer.op:
        case ops.Dense() if graph.tensors[layer.output].quantization is None:
            _scores(lowering, layer)
        case ops.Conv() | ops.Dense():
            lower_conv_int8.lower(lowering, layer)
        case ops.MatMul():
            _matmul(lowering, layer)
        case ops.Affine():
            fixed = FixedPoint.of(graph, layer)
            kernel = elementwise.FixedArithmetic("affine")
            lowering.elementwise(layer, kernel, [fixed.multipliers, fixed.offsets], [fixed.numbers])
        case ops.Binary() as binary:
            _binary(lowering, layer, binary)
        case ops.Map() as function:
            lowering.elementwise(layer, elementwise.Lookup(), whole=[fixed_point.map_table(graph, layer, function)])
        case ops.Pool() as pool:
            _pool(lowering, layer, pool)
        case ops.Softmax(axis):
            source, output = lowering.along_axis(layer, axis)
            rescaling = [fixed_point.softmax_rescaling(graph, layer)] if output.dtype == np.uint8 else []
            powers = fixed_point.softmax_powers(graph, layer)
            lowering.call(layer.name, reductions.FixedSoftmax(), source, powers, *rescaling, output)


def _scores(lowering: Lowering, layer: Layer) -> None:
    (source,), output = lowering.in_plain_order(layer)
    zero, (columns, depth) = lowering.graph.quantization(layer.inputs[0]).zero, layer.weights.shape
    rows = lowering.graph.tensors[layer.output].size // columns
    bias = (layer.bias - zero * layer.weights.sum(1, np.int64)).astype(np.int32)
    constants = scores.pack_weights(layer.weights), bias, fixed_point.score_scales(lowering.graph, layer)
    kernel = scores.Scores(layer.low, layer.high)
    lowering.call(layer.name, kernel, source.reshape(rows, depth), *constants, output.reshape(rows, columns))


def _pool(lowering: Lowering, layer: Layer, pool: ops.Pool) -> None:
    order = lowering.image_order(layer.output)
    source, output = lowering.read(layer.inputs[0], order), lowering.write(layer.output, order)
    params = window_params(Shape(*source.shape[::-1]), pool.window)
    if pool.kind == "max":
        part = Part(MaxPool, params)
    else:
        part = Part(AveragePool, params | vars(fixed_point.averaging(lowering.graph, layer)))
    lowering.plan.call(layer.name, part, source, output)


def _matmul(lowering: Lowering, layer: Layer) -> None:
    graph, rescale = lowering.graph, fixed_point.rescale(lowering.graph, layer)
    zeros = [graph.quantization(tensor).zero for tensor in layer.inputs]
    numbers = np.concatenate([zeros, rescale.half, rescale.shift, rescale.multiplier]).astype(np.int32)
    inputs, output = lowering.in_plain_order(layer)
    lowering.call(layer.name, reductions.FixedMatMul(fixed_point.output_range(graph, layer)), *inputs, numbers, output)


def _binary(lowering: Lowering, layer: Layer, binary: ops.Binary) -> None:
    if addition := fixed_point.addition(lowering.graph, layer):
        order = lowering.natural(layer.inputs[0])
        size = math.prod(lowering.stored_shape(layer.output, order))
        buffers = [*(lowering.read(tensor, order) for tensor in layer.inputs), lowering.write(layer.output, order)]
        part = Part(Add, {"channels": size, **vars(addition)})
        lowering.plan.call(layer.name, part, *(buffer.reshape(1, 1, 1, size) for buffer in buffers))
    else:
        fixed = FixedPoint.of(lowering.graph, layer)
        kernel = elementwise.FixedArithmetic(binary.kind)
        lowering.elementwise(layer, kernel, whole=[fixed.multipliers, fixed.offsets, fixed.numbers])
