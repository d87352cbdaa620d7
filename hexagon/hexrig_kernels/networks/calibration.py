"""What a float graph's tensors hold when it runs on typical inputs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array
from hexrig_kernels.networks import evaluation, float_reference
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Quantization

# A value's bin is its sign, its exponent and four bits of its mantissa, so one pass serves whatever the range.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)).view(np.float32)
# The ranges that are tried, as shares of the largest value seen.
_SHARES = np.geomspace(1, 1 / 8, 48)


@dataclass(frozen=True)
class Statistics:
    low: float
    high: float
    histogram: Array
    means: Array  # of each channel, where a Conv or Dense layer reads the tensor

    def whole_range(self) -> Quantization:
        return covering(self.low, self.high)

    def least_error(self) -> Quantization:
        """Rare extremes are cut off where finer steps for all other values more than repay it."""
        # Zero is exact in any range.
        filled = np.flatnonzero(self.histogram * (np.arange(_BINS) % (_BINS // 2) > 0))
        values, counts = _CENTRES[filled].astype(np.float64).clip(self.low, self.high), self.histogram[filled]
        lows, highs = min(self.low, 0) * _SHARES[:, None], max(self.high, 0) * _SHARES[:, None]
        below, above = (np.maximum(excess, 0) ** 2 @ counts for excess in (lows - values, values - highs))
        errors = below[:, None] + above + counts.sum() * ((highs.T - lows) / 255) ** 2 / 12
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return covering(float(lows[low, 0]), float(highs[high, 0]))


def covering(low: float, high: float) -> Quantization:
    """The finest steps that reach both ends and have zero among them."""
    low, high = min(low, 0.0), max(high, 0.0)
    if high - low < 1e-30:
        return Quantization(1 / 255, 0)
    zero = min(max(round(255 * low / (low - high)), int(low < 0)), 255 - int(high > 0))
    return Quantization(float(np.float32(max(-low / max(zero, 1), high / max(255 - zero, 1)))), zero)


def calibrate(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Statistics]:
    """The result is kept in the cache."""

    def make(folder: Path) -> None:
        with hexrig.progress("Calibrating"):
            found = _measure(graph, inputs).values()
        rows = [np.concatenate([[item.low, item.high], item.histogram, item.means]) for item in found]
        np.savez_compressed(folder / "statistics.npz", *rows)

    with np.load(hexrig.cached("calibration", _key(graph, inputs), make) / "statistics.npz") as file:
        rows = [file[f"arr_{index}"] for index in range(len(graph.tensors))]
    return {
        name: Statistics(row[0], row[1], row[2 : 2 + _BINS], row[2 + _BINS :])
        for name, row in zip(graph.tensors, rows, strict=True)
    }


def _key(graph: Graph, inputs: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(repr((graph.inputs, graph.tensors)).encode())
    for module in (__file__, evaluation.__file__, float_reference.__file__):
        digest.update(Path(module).read_bytes())
    for layer in graph.layers:
        digest.update(repr((layer.op, layer.inputs, layer.output, layer.low, layer.high, layer.weights.shape)).encode())
        digest.update(np.ascontiguousarray(layer.weights).data)
        digest.update(np.ascontiguousarray(layer.bias).data)
    for name in graph.inputs:
        digest.update(np.ascontiguousarray(inputs[name]).data)
    return digest.hexdigest()


def _measure(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Statistics]:
    channel_axes = {
        layer.inputs[0]: 2 if isinstance(layer.op, ops.Conv) else -1
        for layer in graph.layers
        if isinstance(layer.op, ops.Conv | ops.Dense)
    }
    calls = min(map(len, inputs.values()), default=1)
    found = dict.fromkeys(graph.tensors, Statistics(0.0, 0.0, np.zeros(_BINS), np.zeros(1)))
    for name, values in evaluation.tensors(graph, inputs, float_reference.arithmetic):
        before, flat = found[name], values.astype(np.float32, copy=False).ravel("K")
        low, high = float(flat.min()), float(flat.max())
        if not np.isfinite([low, high]).all():
            raise hexrig.UsageError(f"'{name}' is infinite or NaN on the calibration inputs, so it has no int8 form.")
        means = before.means
        if name in channel_axes:
            others = tuple(np.delete(np.arange(values.ndim), channel_axes[name]))
            means = means + values.mean(others, np.float64) * len(values) / calls
        histogram = before.histogram + np.bincount(flat.view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)
        found[name] = Statistics(min(before.low, low), max(before.high, high), histogram, means)
    return found
