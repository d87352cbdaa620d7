"""Puts a graph together, one layer at a time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hexrig import Array
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer, Operator, Shape, Tensor


@dataclass
class Builder:
    """Each method adds a layer and returns the name of its result."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)

    def shape(self, tensor: str) -> Shape:
        return self.tensors[tensor].shape

    def tensor(self, name: str, shape: Iterable[int]) -> str:
        unique, count = name, 1
        while unique in self.tensors:
            count += 1
            unique = f"{name}#{count}"
        self.tensors[unique] = Tensor(tuple(map(int, shape)))
        return unique

    def origin(self, tensor: str) -> str:
        """The tensor that this one's values come from, through views and max pools."""
        for layer in reversed(self.layers):
            if layer.output == tensor and layer.only_moves and not isinstance(layer.op, ops.Concat | ops.Select):
                tensor = layer.inputs[0]
        return tensor

    def add(
        self, name: str, op: Operator, inputs: Sequence[str], shape: Iterable[int] | None = None, **fields: Any
    ) -> str:
        """By default the result has the first input's shape."""
        output = self.tensor(name, self.shape(inputs[0]) if shape is None else shape)
        self.layers.append(Layer(output, op, tuple(inputs), output, **fields))
        return output

    def constant(self, name: str, value: Array) -> str:
        return self.add(name, ops.Constant(), [], value.shape, weights=value.astype(np.float32))

    def reshape(self, name: str, source: str, shape: Iterable[int]) -> str:
        wanted = tuple(shape)
        assert math.prod(wanted) == self.tensors[source].size
        return source if wanted == self.shape(source) else self.add(name, ops.Reshape(), [source], wanted)

    def with_rank(self, name: str, source: str, rank: int) -> str:
        shape = self.shape(source)
        return self.reshape(name, source, (1,) * (rank - len(shape)) + shape)

    def transpose(self, name: str, source: str, axes: Sequence[int]) -> str:
        if list(axes) == sorted(axes):
            return source
        return self.add(name, ops.Transpose(tuple(axes)), [source], [self.shape(source)[axis] for axis in axes])

    def clip(self, name: str, source: str, low: float, high: float = math.inf) -> str:
        return self.add(name, ops.Map("clip"), [source], low=min(low, high), high=high)

    def affine(self, name: str, source: str, weights: Array | float, bias: Array | float) -> str:
        shape = np.broadcast_shapes(self.shape(source), np.shape(weights), np.shape(bias))
        scale, shift = (np.array(part, np.float32, ndmin=len(shape)) for part in np.broadcast_arrays(weights, bias))
        source = self.with_rank(name, source, len(shape))
        return self.add(name, ops.Affine(), [source], shape, weights=scale, bias=shift)

    def binary(self, name: str, op: ops.Binary, left: str, right: str) -> str:
        shape = np.broadcast_shapes(self.shape(left), self.shape(right))
        return self.add(name, op, [self.with_rank(name, side, len(shape)) for side in (left, right)], shape)

    def batch_norm(
        self, name: str, source: str, gamma: Array, beta: Array, mean: Array, variance: Array, epsilon: float
    ) -> str:
        scale = gamma / np.sqrt(variance.astype(np.float64) + epsilon)
        shape = scale.shape + (1,) * (len(self.shape(source)) - 1 - scale.ndim)
        return self.affine(name, source, scale.reshape(shape), (beta - mean * scale).reshape(shape))

    def conv(self, name: str, source: str, op: ops.Conv, weights: Array, bias: Array | None, **fields: Any) -> str:
        batch, _, height, width = self.shape(source)
        shape = (batch, len(weights), *op.window.outputs(width, height)[::-1])
        bias = np.zeros(len(weights), np.float32) if bias is None else bias
        return self.add(name, op, [source], shape, weights=weights, bias=bias, **fields)

    def dense(self, name: str, source: str, weights: Array, **fields: Any) -> str:
        shape = (*self.shape(source)[:-1], len(weights))
        bias = np.zeros(len(weights), np.float32)
        return self.add(name, ops.Dense(), [source], shape, weights=weights, bias=bias, **fields)

    def pool(self, name: str, source: str, op: ops.Pool) -> str:
        batch, channels, height, width = self.shape(source)
        return self.add(name, op, [source], (batch, channels, *op.window.outputs(width, height)[::-1]))

    def finish(self, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Graph:
        """The graph, without the layers that no output needs."""
        needed = {*inputs.values(), *outputs.values()}
        layers = []
        for layer in reversed(self.layers):
            if layer.output in needed:
                needed.update(layer.inputs)
                layers.append(layer)
        tensors = {name: tensor for name, tensor in self.tensors.items() if name in needed}
        return Graph(dict(inputs), dict(outputs), tensors, layers[::-1])
