"""Puts a graph together, one layer at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape, Tensor
from hexrig_kernels.networks.graph.operator import Operator


@dataclass
class Builder:
    """The tensors and layers so far. Some operators' files have a function that adds their layer, such as `reshape`."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)

    def shape(self, tensor: str) -> Shape:
        """The shape of the tensor of this name."""
        return self.tensors[tensor].shape

    def tensor(self, name: str, shape: Iterable[int]) -> str:
        """Declare a tensor and return its name, which gets a number if it was taken."""
        unique, count = name, 1
        while unique in self.tensors:
            count += 1
            unique = f"{name}#{count}"
        self.tensors[unique] = Tensor(tuple(map(int, shape)))
        return unique

    def add(
        self, name: str, op: Operator, inputs: Sequence[str], shape: Iterable[int] | None = None, **fields: Any
    ) -> str:
        """Add a layer and return the name of its result, which by default has the first input's shape."""
        output = self.tensor(name, self.shape(inputs[0]) if shape is None else shape)
        self.layers.append(Layer(output, op, tuple(inputs), output, **fields))
        return output

    def finish(self, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Graph:
        """Return the graph, without the layers that no output needs."""
        needed = {*inputs.values(), *outputs.values()}
        layers = []
        for layer in reversed(self.layers):
            if layer.output in needed:
                needed.update(layer.inputs)
                layers.append(layer)
        tensors = {name: tensor for name, tensor in self.tensors.items() if name in needed}
        return Graph(dict(inputs), dict(outputs), tensors, layers[::-1])
