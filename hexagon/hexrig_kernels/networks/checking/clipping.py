"""Measures how much of each tensor lies outside the range that its quantisation can hold."""

from collections.abc import Collection, Sequence

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer, Tensor

# An end of a range: the comparison that is true beyond it, and where it lies for each channel.
End = tuple[np.ufunc, Array]


class Clipping:
    """Runs the float32 reference and watches its tensors.

    A loss is the RMS of what is cut off, over the tensor's deviation.
    """

    def __init__(self, graph: Graph, quantized: Graph, inputs: Arrays) -> None:
        self._graph, self._quantized, self._given = graph, quantized, inputs
        watched = [x for x in graph.tensors if not quantized.is_float(x) and _measured_at(graph, quantized, x) == x]
        self._limits = {tensor: quantized.quantization(tensor).limits for tensor in watched}
        self._inputs = {name: _measured_at(graph, quantized, tensor) for name, tensor in graph.inputs.items()}
        ends = {tensor: _open_ends(graph, quantized, tensor) for tensor in watched}

        def watch(name: str, values: Array) -> Sequence[Array]:
            return _means(quantized.tensors[name], ends[name], values) if name in ends else []

        self.outputs, self._means = evaluation.evaluate_and_watch(graph, inputs, watch)

    def of_tensors(self) -> dict[str, float]:
        """Return each tensor's loss over the whole run."""
        return {tensor: self._losses(tensor)[0] for tensor in self._limits}

    def of_inputs(self) -> dict[str, tuple[float, Array]]:
        """Return each input's loss over the whole run, and in each call."""
        return {name: self._losses(tensor) for name, tensor in self._inputs.items() if tensor in self._limits}

    def outputs_if_clipped(self, tensors: Collection[str]) -> dict[str, Array]:
        """Return float32's outputs if these tensors are clipped, and nothing is rounded."""

        def arithmetic(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
            result = evaluation.reference(graph, layer, operands)
            return result.clip(*_bounds(self._quantized.tensors[layer.output])) if layer.output in tensors else result

        return evaluation.evaluate(self._graph, self._given, arithmetic)

    def _losses(self, tensor: str) -> tuple[float, Array]:
        means, squares, cuts = np.concatenate(self._means[tensor], 1, dtype=np.float64)
        (low, high), centre = self._limits[tensor], means.mean()
        variances = squares - 2 * centre * means + centre**2
        # The ends of the range are themselves rounded, which must not count against a tensor that hardly varies.
        typical = max(variances.mean(), ((high - low) / 50) ** 2)
        return float(np.sqrt(cuts.mean() / typical)), np.sqrt(cuts / np.maximum(variances, typical))


def _bounds(tensor: Tensor) -> list[Array]:
    """The lowest and the highest value that each channel can hold."""
    assert tensor.quantization is not None
    gains = tensor.quantization.gains
    return [np.asarray(limit * (1 if gains is None else gains), np.float32) for limit in tensor.quantization.limits]


def _open_ends(graph: Graph, quantized: Graph, name: str) -> list[End]:
    """The ends of a tensor's range that a useful value can pass."""
    tensor, maker = quantized.tensors[name], graph.maker(name)
    reaches = np.clip((maker.low, maker.high) if maker else tensor.useful, *tensor.useful)
    ends = zip((np.less, np.greater), _bounds(tensor), reaches, strict=True)
    return [(beyond, bound) for beyond, bound, reach in ends if beyond(reach, bound).any()]


def _means(tensor: Tensor, ends: Sequence[End], values: Array) -> Sequence[Array]:
    """For each call: the mean of the values, of their squares, and of the squares of what is cut off."""
    # In the order in which they lie in memory, and as dot products, which are several times faster than sums.
    order = 0, *(1 + np.argsort(values.strides[1:])[::-1])
    rows, cuts = values.transpose(order).reshape(len(values), -1), np.zeros(len(values))
    with np.errstate(all="ignore"):
        sums, squares = np.einsum("ij->i", rows), np.vecdot(rows, rows)
        for beyond, bound in ends:
            # Few values are cut off, so the rest of the work is on those alone.
            places = np.flatnonzero(beyond(values, bound).transpose(order))
            calls, useful = places // tensor.size, rows.take(places).clip(*tensor.useful)
            limits = np.broadcast_to(bound, values.shape).transpose(order).flat[places] if bound.ndim else bound
            cuts += np.bincount(calls, np.square(useful - limits) * beyond(useful, limits), len(values))
    return [total / tensor.size for total in (sums, squares, cuts)]


def _measured_at(graph: Graph, quantized: Graph, tensor: str) -> str:
    """A tensor may have the range of the Relu or Slice that reads it. Only what that layer keeps can be lost."""
    reader = graph.only_reader(tensor)
    passes_on = reader and (reader.op.only_moves or reader.op.sets_range())
    if reader and passes_on and quantized.tensors[reader.output].quantization == quantized.tensors[tensor].quantization:
        return _measured_at(graph, quantized, reader.output)
    return tensor
