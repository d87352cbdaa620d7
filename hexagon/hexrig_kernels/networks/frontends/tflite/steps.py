"""One operation, as the function that translates it sees it.

TensorFlow Lite's maps are NHWC and ONNX's are NCHW. A tensor keeps the form in which it was made, and is transposed
only for an operator that needs the other, so that a convolution and its activation stay neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.frontends.onnx.protos import Writer
from hexrig_kernels.networks.frontends.tflite.files import Operation, Tensor
from hexrig_kernels.networks.ops.shared.onnx_node import UnsupportedError

TO_MAPS, TO_PIXELS = (0, 3, 1, 2), (0, 2, 3, 1)


@dataclass
class Values:
    """The ONNX names of the real values of each tensor so far, by whether they are NCHW maps."""

    writer: Writer
    forms: dict[Tensor, dict[bool, str]] = field(default_factory=dict)
    # The constants that DEQUANTIZE and DENSIFY pass on.
    aliases: dict[Tensor, Tensor] = field(default_factory=dict)

    def get(self, tensor: Tensor, as_maps: bool) -> str:
        """The tensor in this form."""
        if tensor.cells is not None:
            real = np.array(tensor.real, ndmin=len(TO_MAPS)).transpose(TO_MAPS) if as_maps else tensor.real
            return self.writer.constant(real)
        if tensor not in self.forms:
            raise UnsupportedError(f"its input '{tensor.name}' has no value")
        forms = self.forms[tensor]
        if as_maps not in forms:
            axes = TO_MAPS if as_maps else TO_PIXELS
            forms[as_maps] = self.writer.node("Transpose", tensor.name, forms[not as_maps], perm=axes)
        return forms[as_maps]

    def steps(self, tensor: Tensor) -> list[str]:
        """The scale and the zero point of a quantised activation."""
        assert tensor.scales is not None
        assert tensor.zeros is not None
        if tensor.scales.size > 1:
            raise UnsupportedError("only constants can have a scale for each channel")
        scale, zero = tensor.scales.item(), tensor.zeros.item()
        return [self.writer.constant(scale, np.float32), self.writer.constant(zero, tensor.dtype)]


class Step:
    """An operation whose result is wanted. With `as_maps`, its operands and its result are NCHW."""

    def __init__(self, values: Values, operation: Operation, output: int) -> None:
        self.values, self.options, self.output = values, operation.options, output
        self.inputs = [each and values.aliases.get(each, each) for each in operation.inputs]
        self.results = operation.outputs
        self.name, self.shape = self.results[output].name, self.results[output].shape
        self.as_maps = False

    def tensor(self, index: int = 0) -> Tensor:
        """An input that must be given."""
        if index >= len(self.inputs) or (tensor := self.inputs[index]) is None:
            raise UnsupportedError(f"its input {index} is missing")
        return tensor

    def operand(self, index: int = 0) -> str:
        """The ONNX name of an input's real values."""
        return self.values.get(self.tensor(index), self.as_maps)

    def constant(self, index: int) -> Array:
        """The values of an input that must be a constant."""
        if self.tensor(index).cells is None:
            raise UnsupportedError(f"its input '{self.tensor(index).name}' must be a constant")
        return self.tensor(index).real

    def optional(self, index: int) -> str:
        """An input that may be left out, such as a bias, in its own form."""
        tensor = self.inputs[index] if index < len(self.inputs) else None
        return self.values.get(tensor, False) if tensor else ""

    def weights(self, index: int, axes: Sequence[int]) -> str:
        """A constant with its axes in this order. Integers keep their scales."""
        tensor, real, writer = self.tensor(index), self.constant(index), self.values.writer
        if tensor.cells is None or tensor.scales is None or tensor.zeros is None or tensor.cells.itemsize > 1:
            return writer.constant(real.transpose(axes))
        scales, axis = tensor.scales.astype(np.float32), int(np.argmax(tensor.scales.transpose(axes).shape))
        arrays = tensor.cells.transpose(axes), scales.squeeze(), tensor.zeros.astype(tensor.dtype).squeeze()
        return self.add("DequantizeLinear", *map(writer.constant, arrays), axis=axis)

    def on_maps(self) -> str:
        """Work on NCHW maps, and return the first input so."""
        self.as_maps = True
        return self.operand()

    def in_any_form(self, *indices: int) -> list[str]:
        """Work in the form that spares these inputs a transposition, and return them so."""
        varying = [tensor for tensor in map(self.tensor, indices) if tensor.cells is None]
        are_maps = [next(iter(self.values.forms.get(tensor, [False]))) for tensor in varying]
        self.as_maps = any(are_maps) and all(len(each.shape) == len(self.shape) == len(TO_MAPS) for each in varying)
        return list(map(self.operand, indices))

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Where one of the model's axes is, in the form in use."""
        axis %= rank or len(self.shape)
        return TO_MAPS.index(axis) if self.as_maps else axis

    def integers(self, values: Any) -> str:
        """Add a constant of int64, such as a list of axes."""
        return self.values.writer.constant(values, np.int64)

    def number(self, value: float) -> str:
        """Add a constant of float32."""
        return self.values.writer.constant(value, np.float32)

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add an ONNX node and return its result."""
        return self.values.writer.node(kind, self.name, *inputs, **attributes)

    def shaped(self, source: str) -> str:
        """Give a result that is not NCHW the shape that the model declares for it."""
        return self.add("Reshape", source, self.integers(self.shape))
