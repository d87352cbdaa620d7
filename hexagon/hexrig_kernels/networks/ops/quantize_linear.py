"""QuantizeLinear and DequantizeLinear. They leave a clamp, and a quantisation that its result must have."""

import math
from dataclasses import replace

import numpy as np

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.clip import clip
from hexrig_kernels.networks.ops.concat import Concat
from hexrig_kernels.networks.ops.select import Select
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader

_FLOAT, _UINT8, _INT8 = 1, 2, 3  # of TensorProto.DataType


def prescribe(builder: Builder, name: str, source: str, quantization: Quantization) -> str:
    """Have a tensor quantised in this way. Its range becomes a clamp, which is often all that remains of a Relu."""
    if builder.tensors[_origin(builder, source)].quantization == quantization:
        return source
    result = clip(builder, name, source, *quantization.limits)
    builder.tensors[result] = replace(builder.tensors[result], quantization=quantization)
    return result


def _origin(builder: Builder, tensor: str) -> str:
    """The tensor that this one's values come from, through views and max pools."""
    for layer in reversed(builder.layers):
        if layer.output == tensor and layer.op.only_moves and not isinstance(layer.op, Concat | Select):
            tensor = layer.inputs[0]
    return tensor


def _quantization(node: Node, signed: bool) -> Quantization:
    scale, zero = node.constant(1), node.constant(2, np.uint8(0))
    if scale.size != 1:
        raise UnsupportedError("only constants can have a scale for each channel")
    if zero.dtype not in (np.uint8, np.int8):
        raise UnsupportedError(f"its integers are {zero.dtype}, and only int8 and uint8 are supported")
    if not 0 < scale.item() < math.inf:
        raise UnsupportedError(f"its scale is {scale.item()}")
    # int8 is kept as uint8, with the zero point moved to match.
    return Quantization(scale.item(), zero.item() + (128 if signed or zero.dtype == np.int8 else 0))


def _read_quantize(node: Node) -> str:
    wanted = node.values.integers[node.output] = _quantization(node, node.attributes.get("output_dtype") == _INT8)
    return prescribe(node.builder, node.name, node.tensor(), wanted)


def _read_dequantize(node: Node) -> str:
    stored = node.values.integers.get(node.inputs[0])
    if stored is None:
        raise UnsupportedError("its input comes neither from QuantizeLinear nor from a constant")
    if stored not in (_quantization(node, False), _quantization(node, not node.has(2))):
        raise UnsupportedError("its scale or zero point is not that of the QuantizeLinear before it")
    return node.tensor()


ONNX = {
    # `axis` means nothing with one scale, nor `saturate` with integers.
    "QuantizeLinear": reader(
        _read_quantize, "axis", "saturate", block_size=[0], output_dtype=[0, _UINT8, _INT8], precision=[0, _FLOAT]
    ),
    "DequantizeLinear": reader(_read_dequantize, "axis", block_size=[0], output_dtype=[0, _FLOAT]),
}
