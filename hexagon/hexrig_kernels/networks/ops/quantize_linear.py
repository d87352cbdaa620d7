"""QuantizeLinear and DequantizeLinear. They leave a clamp, and a quantisation that its result must have."""

import math
from dataclasses import replace

import numpy as np

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.clip import clip
from hexrig_kernels.networks.ops.concat import Concat
from hexrig_kernels.networks.ops.select import Select
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader

# Of TensorProto.DataType.
_FLOAT = 1
_INTEGERS = {0: "uint8", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16"}


def prescribe(builder: Builder, name: str, source: str, quantization: Quantization, *, is_exact: bool = False) -> str:
    """Have a tensor quantised in this way. Its range becomes a clamp, which is often all that remains of a Relu."""
    if builder.tensors[_origin(builder, source)].quantization == quantization:
        return source
    result = clip(builder, name, source, *quantization.limits)
    builder.tensors[result] = replace(builder.tensors[result], quantization=quantization, is_exact=is_exact)
    return result


def _origin(builder: Builder, tensor: str) -> str:
    """The tensor that this one's values come from, through views and max pools."""
    for layer in reversed(builder.layers):
        if layer.output == tensor and layer.op.only_moves and not isinstance(layer.op, Concat | Select):
            tensor = layer.inputs[0]
    return tensor


def _encoding(node: Node, dtype: str) -> Encoding:
    """`dtype` is that of the integers, if the node has no zero point."""
    scale, zero = node.constant(1), node.constant(2, np.zeros((), dtype))
    if scale.size != 1:
        raise UnsupportedError("only constants can have a scale for each channel")
    if zero.dtype.name not in _INTEGERS.values():
        raise UnsupportedError(f"its integers are {zero.dtype}, and only those of 8 or 16 bits are supported")
    if not 0 < scale.item() < math.inf:
        raise UnsupportedError(f"its scale is {scale.item()}")
    return Encoding(zero.dtype.name, scale.item(), zero.item())


def _read_quantize(node: Node) -> str:
    wanted = node.values.integers[node.output] = _encoding(node, _INTEGERS[node.attributes.get("output_dtype", 0)])
    return prescribe(node.builder, node.name, node.tensor(), wanted.quantization)


def _read_dequantize(node: Node) -> str:
    stored = node.values.integers.get(node.inputs[0])
    if stored is None:
        raise UnsupportedError("its input is not made of integers")
    if (wanted := _encoding(node, stored.dtype)) == stored:
        return node.tensor()
    # The same integers come to stand for other values. In int8 that costs one pass.
    gain, offset = wanted.scale / stored.scale, (stored.zero - wanted.zero) * wanted.scale
    result = affine(node.builder, node.name, node.tensor(), gain, offset)
    return prescribe(node.builder, node.name, result, wanted.quantization)


ONNX = {
    # `axis` means nothing with one scale, nor `saturate` with integers.
    "QuantizeLinear": reader(
        _read_quantize, "axis", "saturate", block_size=[0], output_dtype=list(_INTEGERS), precision=[0, _FLOAT]
    ),
    "DequantizeLinear": reader(_read_dequantize, "axis", block_size=[0], output_dtype=[0, _FLOAT]).on_integers(),
}
