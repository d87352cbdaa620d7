"""One ONNX node, as its converter sees it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.building import Builder
from hexrig_kernels.networks.graph import Quantization, Shape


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
    # The results of QuantizeLinear. Their tensors hold the real values that the integers stand for.
    integers: dict[str, Quantization] = field(default_factory=dict)
    # The scales of the constants that DequantizeLinear made from int8, in a shape that broadcasts.
    scales: dict[str, Array] = field(default_factory=dict)

    def shape(self, name: str) -> Shape:
        return self.constants[name].shape if name in self.constants else self.builder.shape(self.tensors[name])

    def tensor(self, name: str) -> str:
        if name not in self.tensors:
            self.tensors[name] = self.builder.constant(name, self.constants[name])
        return self.tensors[name]


@dataclass
class Node:
    name: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    shape: Shape  # of the output
    values: Values

    @property
    def builder(self) -> Builder:
        return self.values.builder

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and bool(self.inputs[index])

    def is_constant(self, index: int) -> bool:
        return self.inputs[index] in self.values.constants

    def tensor(self, index: int = 0) -> str:
        return self.values.tensor(self.inputs[index])

    def input_shape(self, index: int = 0) -> Shape:
        return self.values.shape(self.inputs[index])

    def constant(self, index: int, default: Any = None) -> Array:
        if not self.has(index):
            return np.asarray(default)
        name = self.inputs[index]
        if (value := self.values.constants.get(name, self.values.fixed_inputs.get(name))) is None:
            raise UnsupportedError(f"its input '{name}' must be a constant")
        return value

    def weight_scales(self, index: int, channel_axis: int) -> Array | None:
        """The scale of each output channel, where a QDQ model prescribes one."""
        scales = self.values.scales.get(self.inputs[index])
        if scales is None or scales.size != scales.shape[channel_axis]:
            return None
        return np.broadcast_to(scales.ravel(), self.input_shape(index)[channel_axis]).astype(np.float64)


@dataclass(frozen=True)
class Converter:
    """`attributes` names all that it understands, each with the values it can run, or None for any."""

    convert: Callable[[Node], str]
    attributes: dict[str, Collection[Any] | None]


def converter(convert: Callable[[Node], str], *free: str, **limited: Collection[Any]) -> Converter:
    return Converter(convert, {**dict.fromkeys(free), **limited})
