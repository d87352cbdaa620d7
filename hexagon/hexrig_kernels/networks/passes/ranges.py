"""Chooses a tensor's quantisation from the values that it held in calibration, and from what reads it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.segments import bending_part, samples
from hexrig_kernels.networks.passes.calibration import HEADROOM, Statistics

# A function counts as flat where it stays within this share of its height.
_FLAT = 1e-5
# A wide range reaches this far beyond the values seen. A channel's reaches further the fewer those are.
_WIDE_HEADROOM, _HEADROOM_OF_ONE_SAMPLE = 2, 4
# So few values, as in a squeeze-and-excitation gate, do not show how far the tensor can reach. It gets more room.
_FEW_VALUES, _ROOM_FOR_FEW = 2000, 2
_ANY_ARGUMENTS = np.sinh(np.linspace(-12, 12, 241))
# A channel that its Relu or the like kept quiet has room for this share of what it could have given.
_AWAKENING = 0.25
# Room for a surprise takes no more than five of a wide channel's bits.
_MOST_SURPRISE = 16
# A smaller gain would leave its multipliers too few bits. Layers of weights have a shift for each channel too.
_SMALLEST_GAIN, _SMALLEST_GAIN_OF_SUMS = 2.0**-8, 2.0**-16


class Form(NamedTuple):
    """How finely a tensor is to be stored."""

    wide: bool = False
    by_channel: bool = False  # or for a Concat, by part


PLAIN = Form()


def wide_covering(reach: Array) -> Quantization:
    """The wide quantisation that reaches this far each way, for each channel."""
    return Quantization.of_scales(np.maximum(reach, 1e-30) / (2**15 - 1), 2**15, 16)


@dataclass
class Ranges:
    """The quantisations for the tensors of a float graph. `statistics` is only asked about those that need one."""

    graph: Graph
    statistics: Callable[[str], Statistics]

    def __post_init__(self) -> None:
        self.useful = cache(self._useful)
        self.of = cache(self._of)

    def _of(self, tensor: str, form: Form) -> Quantization:
        seen = self.statistics(tensor).within(*self.useful(tensor))
        if form == PLAIN:
            return self._plain(tensor, seen)
        if form.by_channel and self.has_channels(tensor):
            lows, highs = self._channel_ranges(tensor, wide=form.wide)
            return wide_covering(np.maximum(-lows, highs)) if form.wide else _bytes_covering(lows, highs)
        if not form.wide:
            return self.of(tensor, PLAIN)
        low, high = np.clip(_WIDE_HEADROOM * np.array([seen.low, seen.high]), *self._bounds(tensor))
        return wide_covering(np.maximum(-low, high))

    def _plain(self, tensor: str, seen: Statistics) -> Quantization:
        if self._extremes_matter(tensor):
            return seen.whole_range()
        if seen.histogram.sum() > _FEW_VALUES:
            return seen.least_error()
        ends, maker = np.array([seen.low, seen.high]), self.graph.maker(tensor)
        room = np.clip(_ROOM_FOR_FEW * ends, *self._bounds(tensor))
        if maker and isinstance(maker.op, Map):
            # A function such as Sigmoid has no use for room beyond its own range.
            possible = np.append(maker.op.results(_ANY_ARGUMENTS), ends)
            room = room.clip(possible.min(), possible.max())
        return Quantization.covering(*room)

    def has_channels(self, tensor: str) -> bool:
        """Whether the tensor could have a scale for each channel. Its clamp must be the same integers in all."""
        maker = self.graph.maker(tensor)
        fits = maker is not None and (maker.low == 0 or not maker.is_clamped)
        return fits and self.statistics(tensor).channel_lows.size > 1

    def with_gains(self, tensor: str, gains: Array) -> Quantization:
        """The bytes that have these gains and cover every channel."""
        lows, highs = self._channel_ranges(tensor, wide=False)
        common = Quantization.covering(float((lows / gains).min()), float((highs / gains).max()))
        return Quantization(common.scale, common.zero, gains=gains)

    def _useful(self, tensor: str) -> tuple[float, float]:
        """The function that alone reads a tensor may be flat at an end, as SiLU is. No steps are spent on that."""
        reader, everything = self.graph.only_reader(tensor), (-math.inf, math.inf)
        if not reader or not isinstance(reader.op, Map) or reader.op.sets_range() or not self.graph.maker(tensor):
            return everything
        seen = self.statistics(tensor)
        if seen.low == seen.high:
            return everything
        # It must be flat well beyond the values seen.
        x = samples(2 * seen.low, 2 * seen.high)
        y = np.clip(reader.op.results(x), reader.low, reader.high)
        result = self.statistics(reader.output)
        low, high = bending_part(x, y, _FLAT * (result.high - result.low))
        return min(low, 0) if low > seen.low else -math.inf, max(high, 0) if high < seen.high else math.inf

    def _bounds(self, tensor: str) -> tuple[float, float]:
        maker, (low, high) = self.graph.maker(tensor), self.useful(tensor)
        return (max(low, maker.low), min(high, maker.high)) if maker else (low, high)

    def _channel_ranges(self, tensor: str, *, wide: bool) -> tuple[Array, Array]:
        seen, bounds = self.statistics(tensor), self._bounds(tensor)
        headroom = (_WIDE_HEADROOM if wide else HEADROOM) + _HEADROOM_OF_ONE_SAMPLE / math.sqrt(seen.samples)
        lows, highs = (np.clip(each, *bounds) for each in (seen.channel_lows, seen.channel_highs))
        maker = self.graph.maker(tensor)
        is_sum = maker is not None and maker.op.channel_axis is not None
        smallest = _SMALLEST_GAIN_OF_SUMS if wide and is_sum else _SMALLEST_GAIN
        least = np.maximum(-lows, highs).max() * max(smallest, seen.samples ** (-2 if wide else -1))
        lowest, highest = (each * (1 if wide else _AWAKENING) for each in self._possible(tensor))
        surprise: Array | float = seen.surprise
        if wide and is_sum:
            surprise = np.minimum(surprise, _MOST_SURPRISE * (highest - lowest))
        lows = np.minimum(np.minimum(headroom * lows - surprise, lowest), -least)
        highs = np.maximum(np.maximum(headroom * highs + surprise, highest), least)
        # No channel needs more than the whole tensor does.
        room = _WIDE_HEADROOM**2 if wide else HEADROOM
        bounds = max(bounds[0], room * seen.low), min(bounds[1], room * seen.high)
        return np.clip(lows, bounds[0], 0), np.clip(highs, 0, bounds[1])

    def _possible(self, tensor: str) -> tuple[Array, Array]:
        """What each channel would hold, had its values before any clamp or function gone as far the other way."""
        maker = self.graph.maker(tensor)
        function = maker.op if maker and isinstance(maker.op, Map) else None
        seen = self.statistics(maker.inputs[0] if maker and function else tensor)
        reach = np.maximum(-seen.channel_lows, seen.channel_highs)
        if function is None:
            return -reach, reach
        own = self.statistics(tensor)
        results = function.results(np.multiply.outer(np.linspace(-1, 1, 33), reach)).clip(own.low, own.high)
        return results.min(0), results.max(0)

    def _extremes_matter(self, tensor: str) -> bool:
        """The largest score is the answer, so scores are never cut off."""
        return tensor in self.graph.outputs.values() or any(
            reader.op.gives_probabilities
            or reader.op.picks_extremes
            or (reader.op.is_view and self._extremes_matter(reader.output))
            for reader in self.graph.readers(tensor)
        )


def _bytes_covering(lows: Array, highs: Array) -> Quantization:
    """The channels share the zero point that makes their steps finest on the whole."""

    def steps(zero: int) -> Array:
        found = np.maximum(-lows / max(zero, 1), highs / max(255 - zero, 1))
        return np.asarray(np.maximum(found, max(found.max() * _SMALLEST_GAIN, 1e-30)))

    zeros = range(1, 255) if lows.min() < 0 else [0]
    zero = min(zeros, key=lambda zero: np.log(steps(zero)).sum())
    return Quantization.of_scales(steps(zero), zero, 8)
