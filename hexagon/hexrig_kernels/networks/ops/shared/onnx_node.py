"""One ONNX node, as the function that reads it sees it. Nodes have the form of opset 22 and later."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.graph import Shape
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.constant import constant


class UnsupportedError(Exception):
    """Why a node cannot run. The importer lists them all."""


@dataclass
class Values:
    """What is known of the model's values so far, by their ONNX names."""

    builder: Builder = field(default_factory=Builder)
    constants: dict[str, Array] = field(default_factory=dict)
    tensors: dict[str, str] = field(default_factory=dict)
    # Inputs that are the same in every call, so that they can serve as weights or shapes.
    fixed_inputs: dict[str, Array] = field(default_factory=dict)
    # The values of integer types. Their tensors hold the real values that the integers stand for.
    integers: dict[str, Encoding] = field(default_factory=dict)
    # The scales of the constants that DequantizeLinear made from int8, in a shape that broadcasts.
    scales: dict[str, Array] = field(default_factory=dict)

    def shape(self, name: str) -> Shape:
        """The shape of a constant or a tensor."""
        return self.constants[name].shape if name in self.constants else self.builder.shape(self.tensors[name])

    def tensor(self, name: str) -> str:
        """The graph's name for a value. A constant becomes a layer when it is first asked for."""
        if name not in self.tensors:
            self.tensors[name] = constant(self.builder, name, self.constants[name])
        return self.tensors[name]


@dataclass
class Node:
    """A node whose attributes have been checked and whose output's shape is known."""

    name: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    shape: Shape  # of the output
    values: Values
    earlier_shapes: Sequence[Shape] = ()  # of the outputs before this one

    @property
    def builder(self) -> Builder:
        """The graph so far."""
        return self.values.builder

    def add(self, op: Operator, *inputs: str) -> str:
        """Add a layer with the node's name and shape, and return its result. By default it reads the first input."""
        return self.builder.add(self.name, op, inputs or [self.tensor()], self.shape)

    def has(self, index: int) -> bool:
        """Whether an optional input is given."""
        return index < len(self.inputs) and bool(self.inputs[index])

    def is_constant(self, index: int) -> bool:
        """Whether the model itself settles an input's value."""
        return self.inputs[index] in self.values.constants

    def tensor(self, index: int = 0) -> str:
        """The graph's name for an input."""
        return self.values.tensor(self.inputs[index])

    def input_shape(self, index: int = 0) -> Shape:
        """The shape of an input."""
        return self.values.shape(self.inputs[index])

    def constant(self, index: int, default: Any = None) -> Array:
        """The value of an input that must be known now, or the default if it is left out."""
        if not self.has(index):
            return np.asarray(default)
        name = self.inputs[index]
        if (value := self.values.constants.get(name, self.values.fixed_inputs.get(name))) is None:
            raise UnsupportedError(f"its input '{name}' must be a constant")
        return value.astype(np.float32) if value.dtype in (np.float16, np.float64) else value

    def weight_scales(self, index: int, channel_axis: int) -> Array | None:
        """The scale of each output channel, where a QDQ model prescribes one."""
        scales = self.values.scales.get(self.inputs[index])
        if scales is None or scales.size != scales.shape[channel_axis]:
            return None
        return np.broadcast_to(scales.ravel(), self.input_shape(index)[channel_axis]).astype(np.float64)


@dataclass(frozen=True)
class Reader:
    """How one ONNX operator is read. `reader` makes one."""

    read: Callable[[Node], str]
    attributes: dict[str, Collection[Any] | None]
    reads_every_output: bool = False
    takes_integers: bool = False

    def on_integers(self) -> "Reader":
        """Let the node read integers. `read` then says in `values.integers` what any that it gives stand for."""
        return replace(self, takes_integers=True)

    def for_each_output(self) -> "Reader":
        """Have `read` called for each output that the model uses. Otherwise only the first may be used."""
        return replace(self, reads_every_output=True)


def reader(read: Callable[[Node], str], *free: str, **limited: Collection[Any]) -> Reader:
    """Say how an ONNX operator is read: `read` adds a node's layers and returns the result.

    `free` names the attributes that may have any value, and `limited` gives the values that others may have. A node
    with any other attribute is refused.
    """
    return Reader(read, {**dict.fromkeys(free), **limited})
