"""Measures what a float graph's tensors hold when it runs on typical inputs."""

import hashlib
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.remembering import code_digest

# A value's bin is its sign, its exponent and four bits of its mantissa, so one pass serves whatever the range.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)).view(np.float32)
# The ranges that are tried, as shares of the largest value seen.
_SHARES = np.geomspace(1, 1 / 8, 48)
# A channel is expected to reach this many times its largest value so far.
HEADROOM = 1.25
# Fewer calls than this do not show how a channel differs from one input to the next.
_FEWEST_CALLS = 4


@dataclass(frozen=True)
class Statistics:
    """The values that one tensor held."""

    low: float
    high: float
    histogram: Array
    input_means: Array  # where a layer of weights makes the tensor, the mean of each channel that it reads
    # The lowest and the highest value of each channel, before the layer's clamp. Each has the tensor's rank.
    channel_lows: Array
    channel_highs: Array
    samples: int  # of each channel
    surprise: float  # how far one input took a channel beyond what all the others led one to expect

    def within(self, low: float, high: float) -> "Statistics":
        """These statistics, had the values been clamped."""
        lows, highs = (np.clip(each, low, high) for each in (self.channel_lows, self.channel_highs))
        return replace(self, low=max(self.low, low), high=min(self.high, high), channel_lows=lows, channel_highs=highs)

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


def calibrate(graph: Graph, inputs: Arrays, known_key: str = "") -> dict[str, Statistics]:
    """Run the graph on these inputs and return every tensor's statistics. They are cached under their `key`."""

    def make(folder: Path) -> None:
        with hexrig.progress("Calibrating"):
            found = _measure(graph, inputs).values()
        np.savez_compressed(folder / "statistics.npz", *map(_as_row, found))

    with np.load(hexrig.cached("calibration", known_key or key(graph, inputs), make) / "statistics.npz") as file:
        shapes = _channel_shapes(graph)
        return {name: _from_row(file[f"arr_{index}"], shapes[name]) for index, name in enumerate(graph.tensors)}


def _as_row(seen: Statistics) -> Array:
    numbers = [seen.low, seen.high, seen.samples, seen.surprise]
    return np.concatenate(
        [numbers, seen.histogram, seen.channel_lows.ravel(), seen.channel_highs.ravel(), seen.input_means]
    )


def _from_row(row: Array, shape: Shape) -> Statistics:
    numbers, histogram, lows, highs, means = np.split(row, np.cumsum([4, _BINS, math.prod(shape), math.prod(shape)]))
    low, high, samples, surprise = numbers
    return Statistics(low, high, histogram, means, lows.reshape(shape), highs.reshape(shape), int(samples), surprise)


def _channel_shapes(graph: Graph) -> dict[str, Shape]:
    """For each tensor, its shape with every axis but the channels' cut to 1. Layers of weights say which that is."""
    shapes = {name: (1,) * len(tensor.shape) for name, tensor in graph.tensors.items()}
    for layer in graph.layers:
        shape = graph.shape(layer.output)
        if (axis := layer.op.channel_axis) is not None:
            shapes[layer.output] = tuple(n if each == axis % len(shape) else 1 for each, n in enumerate(shape))
        elif not layer.op.only_moves:
            given = [shapes[name] for name in layer.inputs if len(shapes[name]) == len(shape)]
            fitting = [each for each in given if all(n in (1, own) for n, own in zip(each, shape, strict=True))]
            shapes[layer.output] = max(fitting, key=math.prod, default=shapes[layer.output])
    return shapes


def key(graph: Graph, inputs: Arrays) -> str:
    """Sum up everything on which a calibration depends."""
    digest = hashlib.sha256(repr((np.__version__, code_digest(), graph.inputs, graph.tensors)).encode())
    # A reference may call anything in this package, and an operator may come from outside it.
    classes = {kind for layer in graph.layers for kind in type(layer.op).__mro__[:-1]}
    for file in sorted({Path(inspect.getfile(kind)) for kind in classes}):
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
    shapes, nothing = _channel_shapes(graph), np.zeros(())
    found = dict.fromkeys(graph.tensors, Statistics(0.0, 0.0, np.zeros(_BINS), np.zeros(1), nothing, nothing, 0, 0))
    # For each channel, the two largest magnitudes that different calls gave it.
    largest = {name: np.zeros((2, math.prod(shape))) for name, shape in shapes.items()}

    def note_channels(name: str, values: Array, low: float = -math.inf, high: float = math.inf) -> None:
        others = tuple(axis for axis, extent in enumerate(shapes[name], 1) if extent == 1)
        lows, highs = (pick(values, others, keepdims=True) for pick in (np.min, np.max))
        reached = np.maximum(-lows.clip(low, high), highs.clip(low, high)).reshape(len(values), -1)
        largest[name] = np.sort(np.concatenate([largest[name], reached]), 0)[-2:]
        lows, highs = (
            np.minimum(found[name].channel_lows, lows.min(0)),
            np.maximum(found[name].channel_highs, highs.max(0)),
        )
        found[name] = replace(found[name], channel_lows=lows, channel_highs=highs)

    def arithmetic(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        unclamped = replace(layer, low=-math.inf, high=math.inf)
        result = evaluation.computed(graph, unclamped, operands, len(operands[0]) if operands else 1)
        note_channels(layer.output, result, layer.low, layer.high)
        return evaluation.clamped(layer, result)

    for name, values in evaluation.tensors(graph, inputs, arithmetic):
        if name in graph.inputs.values():
            note_channels(name, values)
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
    return {
        name: replace(
            seen,
            samples=calls * graph.tensors[name].size // largest[name].shape[1],
            surprise=_surprise(largest[name], calls),
        )
        for name, seen in found.items()
    }


def _surprise(largest: Array, calls: int) -> float:
    """Late layers have channels that only rare inputs excite. The worst channel is left out, as chance."""
    second, first = largest
    if calls < _FEWEST_CALLS:
        return float(first.max() / 8)
    return float(max(np.sort(first - HEADROOM * second)[-2:][0], 0))
