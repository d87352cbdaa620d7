"""Finds what 8 bits ruin, by rounding it in the float graph and watching the outputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.checking.classes import score_tensors
from hexrig_kernels.networks.checking.verdict import is_sound, loss, output_parts
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.quantization import Quantization

# For a tensor: how it is rounded, or the layer with rounded weights that makes it instead.
Changes = Mapping[str, Quantization | Layer]


class Trial:
    """A few inputs, and what the float graph gives for them."""

    def __init__(self, graph: Graph, inputs: Arrays) -> None:
        graph = replace(graph, outputs={**graph.outputs, **score_tensors(graph)})
        self._graph, self.inputs, self._parts = graph, inputs, output_parts(graph)
        self._outputs = evaluation.evaluate(graph, inputs)

    def outputs_of(self, quantized: Graph) -> Arrays:
        """Run a whole integer graph."""
        quantized = replace(quantized, outputs=self._graph.outputs)
        return evaluation.evaluate(quantized, evaluation.quantized_inputs(quantized, self.inputs))

    def loss_in(self, outputs: Arrays) -> float:
        """What these outputs have lost."""
        return loss(self._graph, outputs, self._outputs, self._parts)

    def accepts(self, quantized: Graph, outputs: Arrays, *, on_noise: bool) -> bool:
        """Whether an integer graph with these outputs would pass, with room to spare."""
        quantized = replace(quantized, outputs=self._graph.outputs)
        return is_sound(self._graph, quantized, self.inputs, outputs, self._outputs, on_noise=on_noise)

    def loss_by(self, changes: Changes) -> float:
        """What is lost by these changes alone."""
        graph, exact, changed = self._graph, self._tensors, dict[str, Array]()
        with np.errstate(all="ignore"):
            for layer, spent in evaluation.with_spent_tensors(graph):
                change = changes.get(layer.output)
                if isinstance(change, Layer) or not changed.keys().isdisjoint(layer.inputs):
                    operands = [changed.get(name, exact[name]) for name in layer.inputs]
                    own = change if isinstance(change, Layer) else layer
                    changed[layer.output] = evaluation.reference(graph, own, operands)
                if isinstance(change, Quantization):
                    values = changed.get(layer.output, exact[layer.output])
                    changed[layer.output] = change.dequantize(change.quantize(values))
                for name in spent.difference(graph.outputs.values()):
                    changed.pop(name, None)
        return self.loss_in({name: changed.get(tensor, exact[tensor]) for name, tensor in graph.outputs.items()})

    def culprits(self, changes: Changes, least: float) -> Iterator[tuple[str, float]]:
        """Yield each tensor whose change alone loses more than `least`. Harmless ones are cleared in groups."""

        def search(group: Sequence[str]) -> Iterator[tuple[str, float]]:
            found = self.loss_by({name: changes[name] for name in group})
            # Errors add in their squares, and the harmless ones of a large group would add up too.
            if found <= least * len(group) ** 0.125:
                return
            if len(group) == 1:
                yield group[0], found
                return
            size = math.ceil(len(group) / 4)
            for first in range(0, len(group), size):
                yield from search(group[first : first + size])

        names = list(changes)
        for first in range(0, len(names), 16):
            yield from search(names[first : first + 16])

    @cached_property
    def _tensors(self) -> Arrays:
        chunks: dict[str, list[Array]] = {}
        for name, values in evaluation.tensors(self._graph, self.inputs):
            chunks.setdefault(name, []).append(values)
        return {name: np.concatenate(each) for name, each in chunks.items()}
