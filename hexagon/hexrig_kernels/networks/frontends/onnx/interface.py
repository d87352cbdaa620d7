"""What the inputs and outputs of an ONNX model hold, where they are integers."""

import math
from collections.abc import Iterator

import onnx
from onnx import TensorProto

from hexrig_kernels.networks.data.inputs import Input
from hexrig_kernels.networks.frontends.onnx.protos import MOVES, declared_shape, stated_constant
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.quantization import Quantization

_INTEGERS = {
    getattr(TensorProto, name.upper()): name for name in ("uint8", "int8", "uint16", "int16", "int32", "int64")
}
_HALF = 2**15


def describe_input(graph: onnx.GraphProto, name: str, kind: onnx.TypeProto) -> Input:
    """An input of short integers stands for what its DequantizeLinear says.

    One of int32 or int64 is a setting, such as a shape, unless it is cast or picks the rows of a table.
    """
    element, shape = kind.tensor_type.elem_type, declared_shape(kind)
    if element not in _INTEGERS:
        return Input(name, shape, element == TensorProto.FLOAT)
    whole, uses = Encoding(_INTEGERS[element]), list(_uses(graph, name))
    if whole.is_short:
        stated = (_stated_encoding(graph, node, whole) for node, _ in uses if node.op_type == "DequantizeLinear")
        encoding = next(stated, whole)
        return Input(name, shape, True, encoding, encoding.quantization)
    tables = [stated_constant(graph, node.input[0]) for node, index in uses if (node.op_type, index) == ("Gather", 1)]
    rows = max((len(table) for table in tables if table is not None and table.ndim), default=0)
    if not rows and all(node.op_type != "Cast" for node, _ in uses):
        return Input(name, shape, False)
    return Input(name, shape, True, whole, Quantization(1.0, 0 if rows > _HALF else _HALF, 16))


def integer_outputs(graph: onnx.GraphProto) -> dict[str, str]:
    """The type of each output that has integers."""
    elements = {value.name: value.type.tensor_type.elem_type for value in graph.output}
    return {name: _INTEGERS[element] for name, element in elements.items() if element in _INTEGERS}


def _uses(graph: onnx.GraphProto, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
    """Each node that reads the input's values, however they were moved, and which of its inputs they are."""
    names = {name}
    for node in graph.node:
        yield from ((node, index) for index, each in enumerate(node.input) if each in names)
        if node.op_type in MOVES and names.intersection(node.input[:1]):
            names.update(node.output)


def _stated_encoding(graph: onnx.GraphProto, node: onnx.NodeProto, whole: Encoding) -> Encoding:
    scale, zero = (stated_constant(graph, name) for name in [*node.input, "", ""][1:3])
    if scale is None or scale.size != 1 or not 0 < scale.item() < math.inf or (zero is not None and zero.size != 1):
        return whole
    return Encoding(whole.dtype, scale.item(), 0 if zero is None else int(zero.item()))
