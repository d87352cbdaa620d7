"""Finds layer normalisations that an exporter has spelt out, in whatever order it put the steps.

From a mean along one axis onwards, each tensor is tracked as a polynomial in four things: the input x, its mean m, the
mean q of its square, and r = 1 / sqrt(q - m * m + epsilon). A normalisation is gamma * (x - m) * r + beta.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.codegen.kernels.layer_norm import LONGEST_ROW
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.add import Add
from hexrig_kernels.networks.ops.affine import Affine
from hexrig_kernels.networks.ops.average_pool import AveragePool
from hexrig_kernels.networks.ops.clip import Clip
from hexrig_kernels.networks.ops.div import Div
from hexrig_kernels.networks.ops.layer_norm import layer_norm
from hexrig_kernels.networks.ops.mul import Mul
from hexrig_kernels.networks.ops.power import Power
from hexrig_kernels.networks.ops.transpose import transpose

# A term is its factors' letters in order, such as "mrx". The letter s stands for 1 / r.
Polynomial = dict[str, Array]
_ONE = np.ones(())
_MEANS = {"": "", "x": "m", "xx": "q", "m": "m", "mx": "mm", "mm": "mm"}
_MOST_FACTORS = 3


def find_layer_norms(graph: Graph) -> Graph:
    """Replace each spelt-out normalisation of an unfused graph by a `LayerNorm`."""
    means = {tensor: mean for layer in graph.layers for tensor, mean in _means(graph, layer)}
    found: dict[str, _Tracker] = {}
    for source, axis in dict.fromkeys(means.values()):
        tracker = _Tracker(graph, source, axis, means)
        found |= dict.fromkeys(tracker.results(), tracker)
    builder = Builder(dict(graph.tensors))
    for layer in graph.layers:
        if layer.output in found:
            found[layer.output].add(builder, layer)
        else:
            builder.layers.append(layer)
    return builder.finish(graph.inputs, graph.outputs)


def _means(graph: Graph, pool: Layer) -> list[tuple[str, tuple[str, int]]]:
    """Where a pool between views is a mean along one axis that keeps the rank: its result, its input and the axis."""
    if not isinstance(pool.op, AveragePool) or graph.shape(pool.output)[2:] != (1, 1):
        return []
    before, after = [pool], [pool]
    while (view := graph.maker(before[0].inputs[0])) and view.op.is_view:
        before.insert(0, view)
    while (view := graph.only_reader(after[-1].output)) and view.op.is_view:
        after.append(view)
    found = []
    for first, last in itertools.product(range(len(before)), range(len(after))):
        source, result = before[first].inputs[0], after[last].output
        shape, reduced = graph.shape(source), graph.shape(result)
        axes = [axis for axis in range(len(shape)) if reduced == (*shape[:axis], 1, *shape[axis + 1 :]) != shape]
        if axes and shape[axes[0]] <= LONGEST_ROW:
            values = trial = np.random.default_rng(0).random((1, *shape), np.float32)
            for layer in [*before[first:], *after[1 : last + 1]]:
                values = layer.op.float_reference(graph, layer, [values])
            if np.allclose(values, trial.mean(axes[0] + 1, keepdims=True), 1e-4):
                found.append((result, (source, axes[0])))
    return found


@dataclass
class _Tracker:
    graph: Graph
    source: str
    axis: int
    means: dict[str, tuple[str, int]]
    known: dict[str, Polynomial] = field(default_factory=dict)
    epsilon: float | None = None

    def results(self) -> list[str]:
        """The tensors that are normalisations of the source. A Clip is never one, as its clamp must stay."""
        self.known[self.source] = {"x": _ONE}
        found = []
        for layer in self.graph.layers:
            terms = {term: factor for term, factor in (self._follow(layer) or {}).items() if factor.any()}
            if terms and layer.output != self.source and max(map(len, terms)) <= _MOST_FACTORS:
                self.known[layer.output] = terms
                if not isinstance(layer.op, Clip) and self._is_normalised(layer.output):
                    found.append(layer.output)
        return found

    def add(self, builder: Builder, layer: Layer) -> None:
        """Add the layers that make this layer's result straight from the source."""
        shape, terms = self.graph.shape(self.source), self.known[layer.output]
        weights, bias = (np.broadcast_to(np.ravel(terms.get(term, 0)), shape[self.axis]) for term in ("rx", ""))
        order = [*(axis for axis in range(len(shape)) if axis != self.axis), self.axis]
        rows = transpose(builder, layer.name, self.source, order)
        result = layer_norm(builder, layer.name, rows, weights, bias, self.epsilon or 0.0)
        transpose(builder, layer.name, result, np.argsort(order).tolist())
        builder.layers[-1] = replace(builder.layers[-1], name=layer.name, output=layer.output)

    def _is_normalised(self, tensor: str) -> bool:
        terms = self.known[tensor]
        return (
            terms.keys() - {""} == {"rx", "mr"}
            and np.allclose(terms["rx"], -terms["mr"], 1e-6, 0)
            and all(each.size == 1 or each.size == each.shape[self.axis] for each in terms.values())
            and self.graph.shape(tensor) == self.graph.shape(self.source)
        )

    def _follow(self, layer: Layer) -> Polynomial | None:
        if layer.output in self.means:
            source, axis = self.means[layer.output]
            terms = self.known.get(source, {})
            if axis != self.axis or any(term not in _MEANS or each.size > 1 for term, each in terms.items()):
                return None
            return _sum(*({_MEANS[term]: factor} for term, factor in terms.items()))
        if not layer.inputs or any(name not in self.known for name in layer.inputs):
            return None
        a, b = self.known[layer.inputs[0]], self.known[layer.inputs[-1]]
        match layer.op:
            case Clip() if self.graph.tensors[layer.output].quantization and (layer.low, layer.high) == (
                self.graph.quantization(layer.output).limits
            ):
                return a
            case Affine():
                return _sum(_product(a, {"": layer.weights}), {"": layer.bias})
            case Add(sign):
                return _sum(a, _product(b, {"": sign * _ONE}))
            case Mul() | Power(2):
                return _product(a, b)
            case Power(0.5 | -0.5 as exponent) if self._is_variance(a):
                return {"s" if exponent > 0 else "r": _ONE}
            case Power(-1) | Div() if b.keys() == {"s"}:
                return _product(a if isinstance(layer.op, Div) else {"": _ONE}, {"r": 1 / b["s"]})
        return None

    def _is_variance(self, terms: Polynomial) -> bool:
        """Whether it is q - m * m + epsilon. The first one settles epsilon."""
        if terms.keys() - {""} != {"q", "mm"} or any(each.size > 1 for each in terms.values()):
            return False
        epsilon = terms.get("", 0 * _ONE).item()
        if (terms["q"].item(), terms["mm"].item()) != (1, -1) or self.epsilon not in (None, epsilon) or epsilon < 0:
            return False
        self.epsilon = epsilon
        return True


def _sum(*polynomials: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(lambda: 0 * _ONE)
    for polynomial in polynomials:
        for term, factor in polynomial.items():
            total[term] = total[term] + factor
    return total


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum(*({"".join(sorted(left + right)): a[left] * b[right]} for left in a for right in b))
