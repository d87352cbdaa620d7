"""ONNX's operators as layers, in the form that they have from opset 22 on."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks import onnx_windows
from hexrig_kernels.networks.graph import Quantization
from hexrig_kernels.networks.onnx_node import Node, UnsupportedError, converter


def _map(function: ops.Map, node: Node) -> str:
    return node.builder.add(node.name, replace(function, **node.attributes), [node.tensor()])


def _clip(node: Node) -> str:
    low, high = node.constant(1, -math.inf).item(), node.constant(2, math.inf).item()
    return node.builder.clip(node.name, node.tensor(), low, high)


def _binary(op: ops.Binary, node: Node) -> str:
    side = 0 if node.is_constant(0) else 1
    if not node.is_constant(side) or (op.kind == "div" and (side == 0 or not node.constant(1).all())):
        return node.builder.binary(node.name, op, node.tensor(0), node.tensor(1))
    value, source = node.constant(side), node.tensor(1 - side)
    if op.kind in ("mul", "div"):
        return node.builder.affine(node.name, source, value if op.kind == "mul" else 1 / value, 0)
    sign = -1 if op.kind == "sub" else 1
    return node.builder.affine(node.name, source, *((1, sign * value) if side else (sign, value)))


def _batch_norm(node: Node) -> str:
    gamma, beta, mean, variance = map(node.constant, range(1, 5))
    epsilon = node.attributes.get("epsilon", 1e-5)
    return node.builder.batch_norm(node.name, node.tensor(), gamma, beta, mean, variance, epsilon)


def _product(node: Node, left: str, transposed: bool = False) -> str:
    builder = node.builder
    if node.is_constant(1) and len(node.input_shape(1)) == 2:
        weights = node.constant(1) if transposed else np.ascontiguousarray(node.constant(1).T)
        return builder.dense(node.name, left, weights, weight_scales=node.weight_scales(1, 0 if transposed else 1))
    right = builder.transpose(node.name, node.tensor(1), (1, 0)) if transposed else node.tensor(1)
    if len(builder.shape(right)) == 1:
        right = builder.reshape(node.name, right, (*builder.shape(right), 1))
    rank = max(len(builder.shape(left)), len(builder.shape(right)))
    sides = [builder.with_rank(node.name, side, rank) for side in (left, right)]
    first, second = map(builder.shape, sides)
    shape = (*np.broadcast_shapes(first[:-2], second[:-2]), first[-2], second[-1])
    return builder.reshape(node.name, builder.add(node.name, ops.MatMul(), sides, shape), node.shape)


def _gemm(node: Node) -> str:
    builder, alpha, beta = node.builder, node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)
    axes = list(range(len(node.input_shape())))
    left = builder.transpose(
        node.name, node.tensor(), axes[:-2] + axes[-2:][::-1] if node.attributes.get("transA") else axes
    )
    result = _product(node, left, bool(node.attributes.get("transB")))
    if not node.has(2) or not beta or node.is_constant(2):
        return builder.affine(node.name, result, alpha, beta and beta * node.constant(2, 0.0))
    terms = [builder.affine(node.name, term, factor, 0) for term, factor in ((result, alpha), (node.tensor(2), beta))]
    return builder.binary(node.name, ops.Binary("add"), *terms)


def _softmax(node: Node) -> str:
    return node.builder.add(node.name, ops.Softmax(node.attributes.get("axis", -1) % len(node.shape)), [node.tensor()])


def _reshape(node: Node) -> str:
    if math.prod(node.shape) != math.prod(node.input_shape()):
        raise UnsupportedError(f"the shape {node.input_shape()} cannot become {node.shape}")
    return node.builder.reshape(node.name, node.tensor(), node.shape)


def _dropout(node: Node) -> str:
    if node.constant(2, False) and node.constant(1, 0.5):
        raise UnsupportedError("it is in training mode")
    return node.tensor()


def _transpose(node: Node) -> str:
    return node.builder.transpose(node.name, node.tensor(), node.attributes.get("perm", range(len(node.shape))[::-1]))


def _concat(node: Node) -> str:
    sources = [node.tensor(index) for index in range(len(node.inputs)) if math.prod(node.input_shape(index))]
    return node.builder.add(node.name, ops.Concat(node.attributes["axis"] % len(node.shape)), sources, node.shape)


def _slice(node: Node) -> str:
    shape, firsts = node.input_shape(), node.constant(1).tolist()
    starts, steps = [0] * len(shape), [1] * len(shape)
    axes, strides = node.constant(3, range(len(firsts))), node.constant(4, [1] * len(firsts))
    for axis, first, step in zip(axes.tolist(), firsts, strides.tolist(), strict=True):
        starts[axis] = min(max(first + shape[axis] if first < 0 else first, 0), shape[axis] - 1)
        steps[axis] = step if node.shape[axis] > 1 else 1
    return node.builder.add(node.name, ops.Select(tuple(starts), tuple(steps)), [node.tensor()], node.shape)


def _pad(node: Node) -> str:
    builder, source, shape = node.builder, node.tensor(), node.input_shape()
    pads = np.zeros((2, len(shape)), int)
    pads[:, node.constant(3, range(len(shape)))] = node.constant(1).reshape(2, -1)
    ones, cut = (1,) * len(shape), np.maximum(-pads, 0)
    if (cut.sum(0) >= shape).any():
        raise UnsupportedError("its negative pads leave nothing")
    if cut.any():
        source = builder.add(node.name, ops.Select(tuple(cut[0].tolist()), ones), [source], shape - cut.sum(0))
    starts = tuple(np.minimum(-pads[0], 0).tolist())
    select = ops.Select(starts, ones, node.attributes.get("mode", "constant"), node.constant(2, 0.0).item())
    return builder.add(node.name, select, [source], node.shape)


def _steps(node: Node, signed: bool) -> Quantization:
    scale, zero = node.constant(1), node.constant(2, np.uint8(0))
    if scale.size != 1:
        raise UnsupportedError("only constants can have a scale for each channel")
    if zero.dtype not in (np.uint8, np.int8):
        raise UnsupportedError(f"its integers are {zero.dtype}, and only int8 and uint8 are supported")
    if not 0 < scale.item() < math.inf:
        raise UnsupportedError(f"its scale is {scale.item()}")
    # int8 is kept as uint8, with the zero point moved to match.
    return Quantization(scale.item(), zero.item() + (128 if signed or zero.dtype == np.int8 else 0))


def _quantize(node: Node) -> str:
    """The range becomes a clamp, which is often all that remains of a Relu. The rounding is left to int8."""
    steps = node.values.integers[node.output] = _steps(node, node.attributes.get("output_dtype") == _INT8)
    builder, source = node.builder, node.tensor()
    if builder.tensors[builder.origin(source)].quantization == steps:
        return source
    result = builder.clip(node.name, source, -steps.zero * steps.scale, (255 - steps.zero) * steps.scale)
    builder.tensors[result] = replace(builder.tensors[result], quantization=steps)
    return result


def _dequantize(node: Node) -> str:
    stored = node.values.integers.get(node.inputs[0])
    if stored is None:
        raise UnsupportedError("its input comes neither from QuantizeLinear nor from a constant")
    if stored not in (_steps(node, False), _steps(node, not node.has(2))):
        raise UnsupportedError("its scale or zero point is not that of the QuantizeLinear before it")
    return node.tensor()


_FLOAT, _UINT8, _INT8 = 1, 2, 3  # of TensorProto.DataType

CONVERTERS = {
    **onnx_windows.CONVERTERS,
    "BatchNormalization": converter(_batch_norm, "epsilon", "momentum", training_mode=[0]),
    "Relu": converter(lambda node: node.builder.clip(node.name, node.tensor(), 0.0)),
    "Clip": converter(_clip),
    "LeakyRelu": converter(partial(_map, ops.Map("leaky_relu", 0.01)), "alpha"),
    "Sigmoid": converter(partial(_map, ops.Map("sigmoid"))),
    "HardSigmoid": converter(partial(_map, ops.Map("hard_sigmoid", 0.2, 0.5)), "alpha", "beta"),
    "HardSwish": converter(partial(_map, ops.Map("hard_sigmoid", 1 / 6, 0.5, gated=True))),
    "Exp": converter(partial(_map, ops.Map("exp"))),
    "Add": converter(partial(_binary, ops.Binary("add"))),
    "Sub": converter(partial(_binary, ops.Binary("sub"))),
    "Mul": converter(partial(_binary, ops.Binary("mul"))),
    "Div": converter(partial(_binary, ops.Binary("div"))),
    "Gemm": converter(_gemm, "alpha", "beta", "transA", "transB"),
    "MatMul": converter(lambda node: _product(node, node.tensor())),
    "Softmax": converter(_softmax, "axis"),
    "Reshape": converter(_reshape, "allowzero"),
    "Flatten": converter(_reshape, "axis"),
    "Squeeze": converter(_reshape),
    "Unsqueeze": converter(_reshape),
    "Identity": converter(Node.tensor),
    "Dropout": converter(_dropout, "seed"),
    "Transpose": converter(_transpose, "perm"),
    "Concat": converter(_concat, "axis"),
    "Slice": converter(_slice),
    "Pad": converter(_pad, mode=["constant", "edge", "reflect", "wrap"]),
    # `axis` means nothing with one scale, nor `saturate` with integers.
    "QuantizeLinear": converter(
        _quantize, "axis", "saturate", block_size=[0], output_dtype=[0, _UINT8, _INT8], precision=[0, _FLOAT]
    ),
    "DequantizeLinear": converter(_dequantize, "axis", block_size=[0], output_dtype=[0, _FLOAT]),
}
