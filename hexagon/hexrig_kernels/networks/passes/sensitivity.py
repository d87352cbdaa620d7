"""Finds the tensors that 8 bits ruin, by rounding them in the float graph and watching the outputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.checking.classes import score_tensors
from hexrig_kernels.networks.checking.verdict import loss, output_parts
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.graph.quantization import Quantization


class Trial:
    """A few inputs, and every float tensor for them."""

    def __init__(self, graph: Graph, inputs: Arrays) -> None:
        graph = replace(graph, outputs={**graph.outputs, **score_tensors(graph)})
        self._graph, self._inputs, self._parts = graph, inputs, output_parts(graph)
        chunks: dict[str, list[Array]] = {}
        for name, values in evaluation.tensors(graph, inputs):
            chunks.setdefault(name, []).append(values)
        self._exact = {name: np.concatenate(each) for name, each in chunks.items()}

    def loss_of(self, quantized: Graph) -> float:
        """What the whole integer graph loses."""
        quantized = replace(quantized, outputs=self._graph.outputs)
        return self._loss(evaluation.evaluate(quantized, evaluation.quantized_inputs(quantized, self._inputs)))

    def loss_by(self, rounded: Mapping[str, Quantization]) -> float:
        """What is lost if these tensors alone are rounded."""
        graph, changed = self._graph, dict[str, Array]()
        last_reader = {name: layer for layer in graph.layers for name in layer.inputs}
        with np.errstate(all="ignore"):
            for layer in graph.layers:
                if not changed.keys().isdisjoint(layer.inputs):
                    operands = [changed.get(name, self._exact[name]) for name in layer.inputs]
                    changed[layer.output] = evaluation.reference(graph, layer, operands)
                if (steps := rounded.get(layer.output)) is not None:
                    changed[layer.output] = steps.dequantize(
                        steps.quantize(changed.get(layer.output, self._exact[layer.output]))
                    )
                for name in layer.inputs:
                    if last_reader[name] is layer and name not in graph.outputs.values():
                        changed.pop(name, None)
        return self._loss({name: changed.get(tensor, self._exact[tensor]) for name, tensor in graph.outputs.items()})

    def culprits(self, rounded: Mapping[str, Quantization], least: float) -> Iterator[tuple[str, float]]:
        """Yield each tensor whose rounding alone loses more than `least`. Harmless ones are cleared in groups."""

        def search(group: Sequence[str]) -> Iterator[tuple[str, float]]:
            # Errors add in their squares, and the harmless ones of a large group would add up too.
            if (found := self.loss_by({name: rounded[name] for name in group})) <= least * len(group) ** 0.125:
                return
            if len(group) == 1:
                yield group[0], found
                return
            size = math.ceil(len(group) / 4)
            for first in range(0, len(group), size):
                yield from search(group[first : first + size])

        names = list(rounded)
        for first in range(0, len(names), 16):
            yield from search(names[first : first + 16])

    def _loss(self, outputs: Arrays) -> float:
        exact = {name: self._exact[tensor] for name, tensor in self._graph.outputs.items()}
        return loss(self._graph, outputs, exact, self._parts)
