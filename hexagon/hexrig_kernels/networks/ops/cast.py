"""Cast, and the functions that round. A tensor of integers holds the real values that they stand for."""

from dataclasses import dataclass
from typing import Literal

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.ops.affine import affine
from hexrig_kernels.networks.ops.quantize_linear import prescribe
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader

# Of TensorProto.DataType. Halves and doubles are computed as float32.
_FLOATS = (1, 10, 11)
_INTEGERS = {2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"}


@dataclass(frozen=True)
class Round(Map):
    """Rounds to a multiple of `step`. The modes are NumPy's functions."""

    mode: Literal["round", "trunc", "floor", "ceil"] = "round"
    step: float = 1.0

    def apply(self, x: Array) -> Array:
        return np.asarray(getattr(np, self.mode)(x / self.step) * self.step)

    def expression(self, x: hl.Expr) -> hl.Expr:
        return getattr(hl, self.mode)(x / hl.f32(self.step)) * hl.f32(self.step)


def _read(node: Node) -> str:
    result, stored = node.tensor(), node.values.integers.get(node.inputs[0])
    if stored and (stored.scale, stored.zero) != (1, 0):
        result = affine(node.builder, node.name, result, 1 / stored.scale, stored.zero)
    if (dtype := _INTEGERS.get(node.attributes["to"])) is None:
        return result
    wanted = node.values.integers[node.output] = Encoding(dtype)
    result = result if stored else node.add(Round("trunc"), result)
    return prescribe(node.builder, node.name, result, wanted.quantization, is_exact=True) if wanted.is_short else result


ONNX = {
    "Cast": reader(_read, "saturate", "round_mode", to=[*_FLOATS, *_INTEGERS]).on_integers(),
    "Round": reader(lambda node: node.add(Round())),
    "Floor": reader(lambda node: node.add(Round("floor"))),
    "Ceil": reader(lambda node: node.add(Round("ceil"))),
}
