"""Measures how much of each tensor lies outside the range that its quantisation can hold."""

from collections import defaultdict

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Graph


class Clipping:
    """Watches the float32 reference's tensors. A loss is the RMS of what is cut off, over the tensor's deviation."""

    def __init__(self, graph: Graph, quantized: Graph) -> None:
        self._limits = {
            tensor: quantized.quantization(tensor).limits
            for tensor in graph.tensors
            if not quantized.is_float(tensor) and _measured_at(graph, quantized, tensor) == tensor
        }
        self._inputs = {name: _measured_at(graph, quantized, tensor) for name, tensor in graph.inputs.items()}
        # For each call: the mean of the values, of their squares, and of the squares of what is cut off.
        self._means: dict[str, list[Array]] = defaultdict(list)

    def watch(self, tensor: str, values: Array) -> None:
        """Take in one tensor's values for some calls."""
        if tensor in self._limits:
            axes = tuple(range(1, values.ndim))
            cut = values - np.clip(values, *self._limits[tensor])
            means = [each.mean(axes, np.float64) for each in (values, np.square(values), np.square(cut))]
            self._means[tensor].append(np.array(means))

    def of_tensors(self) -> dict[str, float]:
        """Return each tensor's loss over the whole run."""
        return {tensor: self._losses(tensor)[0] for tensor in self._limits}

    def of_inputs(self) -> dict[str, tuple[float, Array]]:
        """Return each input's loss over the whole run, and in each call."""
        return {name: self._losses(tensor) for name, tensor in self._inputs.items() if tensor in self._limits}

    def _losses(self, tensor: str) -> tuple[float, Array]:
        means, squares, cuts = np.concatenate(self._means[tensor], 1)
        (low, high), centre = self._limits[tensor], means.mean()
        variances = squares - 2 * centre * means + centre**2
        # The ends of the range are themselves rounded, which must not count against a tensor that hardly varies.
        typical = max(variances.mean(), ((high - low) / 50) ** 2)
        return float(np.sqrt(cuts.mean() / typical)), np.sqrt(cuts / np.maximum(variances, typical))


def _measured_at(graph: Graph, quantized: Graph, tensor: str) -> str:
    """A tensor may have the range of the Relu or Slice that reads it. Only what that layer keeps can be lost."""
    reader = graph.only_reader(tensor)
    passes_on = reader and (reader.op.only_moves or reader.op.sets_range())
    if reader and passes_on and quantized.tensors[reader.output].quantization == quantized.tensors[tensor].quantization:
        return _measured_at(graph, quantized, reader.output)
    return tensor
