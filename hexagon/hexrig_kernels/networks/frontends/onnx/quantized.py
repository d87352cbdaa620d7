"""Rewrites the other quantised forms of ONNX as QDQ: QOperator, and the operators of ONNX Runtime's own domain.

Each becomes its float operator, between DequantizeLinear and QuantizeLinear.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx

from hexrig_kernels.networks.frontends.onnx.protos import ONNX_DOMAINS, Writer, attributes_of

_MICROSOFT = "com.microsoft"


@dataclass
class _Rewrite:
    """One node that is being rewritten."""

    writer: Writer
    node: onnx.NodeProto
    attributes: dict[str, Any]

    def input(self, index: int) -> str:
        return str(self.node.input[index]) if index < len(self.node.input) else ""

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.writer.node(kind, self.node.name or self.node.output[0], *inputs, **attributes)

    def real(self, first: int, axis: int = 0) -> str:
        """Dequantise the integers that are this input, by the scale and the zero point that follow it."""
        return self.add("DequantizeLinear", *map(self.input, range(first, first + 3)), axis=axis)

    def bias(self, index: int, first_scale: int, second_scale: int) -> str:
        """A bias is in the units of the sums of products."""
        if not self.input(index):
            return ""
        scale = self.add("Mul", self.input(first_scale), self.input(second_scale))
        return self.add("Mul", self.add("Cast", self.input(index), to=onnx.TensorProto.FLOAT), scale)

    def finish(self, result: str, scale: int, zero_like: int = 2) -> None:
        """Quantise the result by the scale that is this input. With no zero point, it has the first input's type."""
        if not self.input(scale):
            self.add("Identity", result, output=self.node.output[0])
            return
        zero = self.input(scale + 1) or (self.input(zero_like) and self.add("Sub", *[self.input(zero_like)] * 2))
        self.add("QuantizeLinear", result, self.input(scale), zero, output=self.node.output[0])


def _conv(old: _Rewrite) -> None:
    is_last = old.attributes.pop("channels_last", 0)
    source = old.add("Transpose", old.real(0), perm=[0, 3, 1, 2]) if is_last else old.real(0)
    result = old.add("Conv", source, old.real(3), old.bias(8, 1, 4), **old.attributes)
    old.finish(old.add("Transpose", result, perm=[0, 2, 3, 1]) if is_last else result, 6)


def _gemm(old: _Rewrite) -> None:
    weights, alpha = old.real(3, 0 if old.attributes.get("transB") else 1), old.attributes.get("alpha", 1.0)
    old.finish(old.add("Gemm", old.real(0), weights, old.bias(6, 1, 4), beta=alpha, **old.attributes), 7)


def _binary(kind: str, old: _Rewrite) -> None:
    old.finish(old.add(kind, old.real(0), old.real(3, -1)), 6)


def _unary(kind: str, old: _Rewrite) -> None:
    is_last = old.attributes.pop("channels_last", 0)
    source = old.add("Transpose", old.real(0), perm=[0, 3, 1, 2]) if is_last else old.real(0)
    result = old.add(kind, source, **old.attributes)
    old.finish(old.add("Transpose", result, perm=[0, 2, 3, 1]) if is_last else result, 3)


def _softmax(old: _Rewrite) -> None:
    source, axis = old.real(0), old.attributes.get("axis", -1)
    if old.attributes.get("opset", 13) >= 13 or axis == -1:
        old.finish(old.add("Softmax", source, axis=axis), 3)
        return
    # Before opset 13 it took all the axes from this one on together.
    rows = old.add("Softmax", old.add("Flatten", source, axis=axis))
    old.finish(old.add("Reshape", rows, old.add("Shape", source)), 3)


def _reduce_mean(old: _Rewrite) -> None:
    axes = old.writer.constant(old.attributes.pop("axes", []), "int64")
    old.finish(old.add("ReduceMean", old.real(0), axes, **old.attributes), 3)


def _concat(old: _Rewrite) -> None:
    old.finish(old.add("Concat", *map(old.real, range(2, len(old.node.input), 3)), **old.attributes), 0, 4)


def _renamed(kind: str, old: _Rewrite) -> None:
    old.add(kind, *old.node.input, output=old.node.output[0], **old.attributes)


Rewriter = Callable[[_Rewrite], None]
_STANDARD: dict[str, Rewriter] = {"QLinearConv": _conv, "QLinearMatMul": partial(_binary, "MatMul")}
_OF_MICROSOFT: dict[str, Rewriter] = {
    **{kind: partial(_renamed, kind) for kind in ("QuantizeLinear", "DequantizeLinear", "Gelu")},
    **{f"QLinear{kind}": partial(_binary, kind) for kind in ("Add", "Mul")},
    **{
        f"QLinear{kind}": partial(_unary, kind) for kind in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
    },
    "QLinearConv": _STANDARD["QLinearConv"],
    "QLinearSoftmax": _softmax,
    "QLinearReduceMean": _reduce_mean,
    "QLinearConcat": _concat,
    "QGemm": _gemm,
}


def as_qdq(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Rewrite a model in place. It must have the opset that the readers know."""
    nodes: Sequence[onnx.NodeProto] = list(proto.graph.node)
    writer = Writer(proto.graph, (name for node in nodes for name in node.output))
    del proto.graph.node[:]
    for node in nodes:
        table = _STANDARD if node.domain in ONNX_DOMAINS else _OF_MICROSOFT if node.domain == _MICROSOFT else {}
        if node.op_type in table and node.output:
            table[node.op_type](_Rewrite(writer, node, attributes_of(node)))
        else:
            proto.graph.node.append(node)
    return proto
