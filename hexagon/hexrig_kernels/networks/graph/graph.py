"""A network as a list of layers over named tensors. Shapes and axes are ONNX's, whatever order they are stored in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.quantization import Quantization

if TYPE_CHECKING:
    from hexrig_kernels.networks.graph.operator import Operator

Shape = tuple[int, ...]
# The axes of an NCHW tensor as NHWC.
CHANNELS_LAST = (0, 2, 3, 1)


@dataclass(frozen=True)
class Tensor:
    """The shape and the quantisation of one array that passes between layers.

    In a float graph, `quantization` is what a QDQ model prescribes.

    In a quantised graph it says how the tensor is stored, and a tensor that has none is float32.
    """

    shape: Shape
    quantization: Quantization | None = None
    is_exact: bool = field(default=False, kw_only=True)  # its quantisation loses nothing, as for pixels or indices
    useful: tuple[float, float] = (-math.inf, math.inf)  # beyond these, its readers tell no values apart

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)


def _empty() -> Array:
    return np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Layer:
    """One use of an operator, with its tensors and its constants."""

    name: str
    op: "Operator"
    inputs: tuple[str, ...]
    output: str
    weights: Array = field(default_factory=_empty)
    bias: Array = field(default_factory=_empty)
    weight_scales: Array | None = None  # one for each output channel; in a float graph, what a QDQ model prescribes
    low: float = -math.inf  # the result is clamped, in real values
    high: float = math.inf

    @property
    def is_clamped(self) -> bool:
        """Whether the result has a lower or an upper limit."""
        return self.low > -math.inf or self.high < math.inf


@dataclass(frozen=True, eq=False)
class Graph:
    """A network, as layers over named tensors.

    Layers come in an order in which they can run. Inputs and outputs map buffer names to tensor names.
    """

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    tensors: Mapping[str, Tensor]
    layers: Sequence[Layer]
    quantized: bool = False
    blocked: frozenset[str] = frozenset()  # the tensors that are stored in the blocked layout

    def shape(self, tensor: str) -> Shape:
        """The shape of the tensor of this name."""
        return self.tensors[tensor].shape

    def quantization(self, tensor: str) -> Quantization:
        """The quantisation of a tensor that is known to have one."""
        found = self.tensors[tensor].quantization
        assert found is not None, f"{tensor} is not quantised"
        return found

    def is_float(self, tensor: str) -> bool:
        """Whether the tensor is stored as float32."""
        return not self.quantized or self.tensors[tensor].quantization is None

    def clamp(self, layer: Layer) -> tuple[int, int]:
        """A quantised layer's clamp, as integers of its output."""
        return self.quantization(layer.output).clamp(layer.low, layer.high)

    def maker(self, tensor: str) -> Layer | None:
        """The layer whose result the tensor is, or None for an input."""
        return next((layer for layer in self.layers if layer.output == tensor), None)

    def readers(self, tensor: str) -> list[Layer]:
        """The layers that read the tensor."""
        return [layer for layer in self.layers if tensor in layer.inputs]

    def only_reader(self, tensor: str) -> Layer | None:
        """The one layer that reads a tensor, if it reads it once and the tensor is no output."""
        readers = self.readers(tensor)
        alone = len(readers) == 1 and readers[0].inputs.count(tensor) == 1 and tensor not in self.outputs.values()
        return readers[0] if alone else None

    def is_probabilities(self, tensor: str) -> bool:
        """Whether the tensor is a Softmax's result, or a view of one."""
        source = self.maker(tensor)
        if source and source.op.is_view:
            return self.is_probabilities(source.inputs[0])
        return source is not None and source.op.gives_probabilities

    @property
    def prescribes_quantization(self) -> bool:
        """Whether this float graph comes from a model that says how its tensors are quantised."""
        return any(tensor.quantization and not tensor.is_exact for tensor in self.tensors.values())

    @property
    def multiply_adds(self) -> int:
        """The multiply-adds of one call."""
        return sum(layer.op.multiply_adds(self, layer) for layer in self.layers)
