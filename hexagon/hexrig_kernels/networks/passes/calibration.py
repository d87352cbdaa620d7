"""Measures what a float graph's tensors hold when it runs on typical inputs."""

import hashlib
import inspect
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import hexrig
import hexrig_kernels
from hexrig import Array
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.graph.quantization import Quantization

# A value's bin is its sign, its exponent and four bits of its mantissa, so one pass serves whatever the range.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)).view(np.float32)
# The ranges that are tried, as shares of the largest value seen.
_SHARES = np.geomspace(1, 1 / 8, 48)


@dataclass(frozen=True)
class Statistics:
    """The values that one tensor held."""

    low: float
    high: float
    histogram: Array
    input_means: Array  # where a layer of weights makes the tensor, the mean of each channel that it reads

    def whole_range(self) -> Quantization:
        """The quantisation that clips none of the values."""
        return Quantization.covering(self.low, self.high)

    def least_error(self) -> Quantization:
        """The quantisation that cuts rare extremes off, where a finer scale for all other values repays it."""
        # Zero is exact in any range.
        filled = np.flatnonzero(self.histogram * (np.arange(_BINS) % (_BINS // 2) > 0))
        values, counts = _CENTRES[filled].astype(np.float64).clip(self.low, self.high), self.histogram[filled]
        lows, highs = min(self.low, 0) * _SHARES[:, None], max(self.high, 0) * _SHARES[:, None]
        below, above = (np.maximum(excess, 0) ** 2 @ counts for excess in (lows - values, values - highs))
        errors = below[:, None] + above + counts.sum() * ((highs.T - lows) / 255) ** 2 / 12
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return Quantization.covering(float(lows[low, 0]), float(highs[high, 0]))


def calibrate(graph: Graph, inputs: Arrays) -> dict[str, Statistics]:
    """Run the graph on these inputs and return every tensor's statistics. The result is kept in the cache."""

    def make(folder: Path) -> None:
        with hexrig.progress("Calibrating"):
            found = _measure(graph, inputs).values()
        rows = [np.concatenate([[item.low, item.high], item.histogram, item.input_means]) for item in found]
        np.savez_compressed(folder / "statistics.npz", *rows)

    with np.load(hexrig.cached("calibration", _key(graph, inputs), make) / "statistics.npz") as file:
        rows = [file[f"arr_{index}"] for index in range(len(graph.tensors))]
    return {
        name: Statistics(row[0], row[1], row[2 : 2 + _BINS], row[2 + _BINS :])
        for name, row in zip(graph.tensors, rows, strict=True)
    }


def _key(graph: Graph, inputs: Arrays) -> str:
    digest = hashlib.sha256(repr((np.__version__, graph.inputs, graph.tensors)).encode())
    # A reference may call anything in this package, and an operator may come from outside it.
    classes = {kind for layer in graph.layers for kind in type(layer.op).__mro__[:-1]}
    code = {*Path(hexrig_kernels.__file__).parent.rglob("*.py"), *(Path(inspect.getfile(kind)) for kind in classes)}
    for file in sorted(code):
        digest.update(file.read_bytes())
    for layer in graph.layers:
        digest.update(repr((type(layer.op), layer.op, layer.inputs, layer.output, layer.low, layer.high)).encode())
    constants = [array for layer in graph.layers for array in (layer.weights, layer.bias)]
    for array in [*constants, *(inputs[name] for name in graph.inputs)]:
        digest.update(repr((array.dtype, array.shape)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _measure(graph: Graph, inputs: Arrays) -> dict[str, Statistics]:
    calls, readers = evaluation.count_calls(inputs), {name: graph.readers(name) for name in graph.tensors}
    found = dict.fromkeys(graph.tensors, Statistics(0.0, 0.0, np.zeros(_BINS), np.zeros(1)))
    for name, values in evaluation.tensors(graph, inputs):
        before, flat = found[name], values.astype(np.float32, copy=False).ravel("K")
        low, high = float(flat.min()), float(flat.max())
        if not np.isfinite([low, high]).all():
            raise hexrig.UsageError(f"'{name}' is infinite or NaN on the calibration inputs, so it has no int8 form.")
        histogram = before.histogram + np.bincount(flat.view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)
        found[name] = replace(before, low=min(before.low, low), high=max(before.high, high), histogram=histogram)
        for layer in readers[name]:
            if layer.op.channel_axis is not None and layer.inputs[0] == name:
                others = (0, *np.delete(np.arange(1, values.ndim), layer.op.channel_axis))
                means = found[layer.output].input_means + values.mean(others, np.float64) * len(values) / calls
                found[layer.output] = replace(found[layer.output], input_means=means)
    return found
