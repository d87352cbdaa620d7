"""A network as a list of layers over named tensors. Shapes and axes are ONNX's; layouts belong to the lowering."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hexrig import Array
from hexrig_kernels.window import Window

Shape = tuple[int, ...]
# The axes of an NCHW tensor as NHWC.
CHANNELS_LAST = (0, 2, 3, 1)
# Of the tensors between a quantised network's layers.
LayoutChoice = Literal["auto", "dense", "blocked"]


@dataclass(frozen=True)
class Conv:
    """NCHW, with weights (O, I / groups, H, W) and bias (O). A second input is added before the clamp."""

    window: Window
    groups: int = 1


@dataclass(frozen=True)
class Dense:
    """Along the last axis, with weights (O, I) and bias (O)."""


@dataclass(frozen=True)
class MatMul:
    """The product of two tensors of one rank, at least 2. Their leading axes broadcast."""


@dataclass(frozen=True)
class Affine:
    """input * weights + bias. All three have one rank, and they broadcast."""


@dataclass(frozen=True)
class Binary:
    """Two tensors of one rank, which broadcast."""

    kind: Literal["add", "sub", "mul", "div"]


@dataclass(frozen=True)
class Map:
    """A function of each value alone. With the layer's clamp, "clip" is Relu and Clip."""

    kind: Literal["clip", "leaky_relu", "sigmoid", "hard_sigmoid", "exp"]
    alpha: float = 0.0
    beta: float = 0.0
    gated: bool = False  # x * f(x), as in HardSwish and SiLU


@dataclass(frozen=True)
class Pool:
    """NCHW. Padding takes no part in the maximum or the average."""

    kind: Literal["max", "average"]
    window: Window


@dataclass(frozen=True)
class Softmax:
    axis: int


@dataclass(frozen=True)
class Reshape:
    """To the output's shape."""


@dataclass(frozen=True)
class Transpose:
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Select:
    """Slice and Pad: along each axis, output i is input start + i * step. `outside` says what lies past the ends."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]
    outside: Literal["constant", "edge", "reflect", "wrap"] = "constant"
    fill: float = 0.0


@dataclass(frozen=True)
class Concat:
    axis: int


@dataclass(frozen=True)
class Constant:
    """The layer's weights, as a tensor."""


Operator = (
    Conv | Dense | MatMul | Affine | Binary | Map | Pool | Softmax | Reshape | Transpose | Select | Concat | Constant
)


@dataclass(frozen=True)
class Quantization:
    """The uint8 q stands for (q - zero) * scale."""

    scale: float
    zero: int

    def quantize(self, values: Array | float) -> Array:
        steps = np.rint(np.asarray(values, np.float32) / np.float32(self.scale))
        return np.asarray(np.clip(steps + self.zero, 0, 255), np.uint8)

    def dequantize(self, values: Array) -> Array:
        return (values.astype(np.float32) - np.float32(self.zero)) * np.float32(self.scale)


@dataclass(frozen=True)
class Tensor:
    """In a float graph, `quantization` is what a QDQ model prescribes.

    In a quantised graph a tensor is uint8, save that those from a final Dense or Softmax on have none and are float32.
    """

    shape: Shape
    quantization: Quantization | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def _empty() -> Array:
    return np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Layer:
    """In a quantised graph, Conv and Dense have int8 weights, and an int32 bias in the steps of their products."""

    name: str
    op: Operator
    inputs: tuple[str, ...]
    output: str
    weights: Array = field(default_factory=_empty)
    bias: Array = field(default_factory=_empty)
    weight_scales: Array | None = None  # one for each output channel; in a float graph, what a QDQ model prescribes
    low: float = -math.inf  # the result is clamped, in real values
    high: float = math.inf

    @property
    def is_clamped(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.op, Conv) and self.op.groups > 1 and self.weights.shape[:2] == (self.op.groups, 1)

    @property
    def only_moves(self) -> bool:
        """Whether every result is one of the input's values, or padding."""
        is_max_pool = isinstance(self.op, Pool) and self.op.kind == "max"
        return is_max_pool or isinstance(self.op, Reshape | Transpose | Select | Concat)


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers come in an order in which they can run. Inputs and outputs map buffer names to tensor names."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    tensors: Mapping[str, Tensor]
    layers: Sequence[Layer]
    quantized: bool = False

    def shape(self, tensor: str) -> Shape:
        return self.tensors[tensor].shape

    def quantization(self, tensor: str) -> Quantization:
        found = self.tensors[tensor].quantization
        assert found is not None, f"{tensor} is not quantised"
        return found

    def clamp(self, layer: Layer) -> tuple[int, int]:
        """A quantised layer's clamp, in its output's steps."""
        steps = self.quantization(layer.output)
        return int(steps.quantize(layer.low)), int(steps.quantize(layer.high))

    def readers(self, tensor: str) -> list[Layer]:
        return [layer for layer in self.layers if tensor in layer.inputs]

    def only_reader(self, tensor: str) -> Layer | None:
        """The one layer that reads a tensor, if it reads it once and the tensor is no output."""
        readers = self.readers(tensor)
        alone = len(readers) == 1 and readers[0].inputs.count(tensor) == 1 and tensor not in self.outputs.values()
        return readers[0] if alone else None

    @property
    def prescribes_steps(self) -> bool:
        return any(tensor.quantization for tensor in self.tensors.values())

    def is_probabilities(self, tensor: str) -> bool:
        """Whether the tensor is a Softmax's result, or a view of one."""
        source = next((layer for layer in self.layers if layer.output == tensor), None)
        if source and isinstance(source.op, Reshape | Transpose):
            return self.is_probabilities(source.inputs[0])
        return source is not None and isinstance(source.op, Softmax)

    def multiply_adds(self, layer: Layer) -> int:
        if isinstance(layer.op, Conv | Dense):
            return self.tensors[layer.output].size * layer.weights[0].size  # type: ignore[no-any-return]
        if isinstance(layer.op, MatMul):
            return self.tensors[layer.output].size * self.shape(layer.inputs[0])[-1]
        return 0
