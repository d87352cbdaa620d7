"""What a convolution computes: the references of Conv."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hexrig import Array
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared import weighted
from hexrig_kernels.networks.ops.shared.products import float_convolution
from hexrig_kernels.networks.ops.shared.windows import as_maps, windows
from hexrig_kernels.window import Window


@dataclass(frozen=True)
class Filtering(weighted.Weighted):
    """An operator whose rows of weights slide over NCHW maps."""

    window: Window
    groups: int = 1

    channel_axis = 1

    def is_depthwise(self, layer: Layer) -> bool:
        """Whether each channel has one filter of its own. In int8 that has its own kernel and arithmetic."""
        return self.groups > 1 and layer.weights.shape[:2] == (self.groups, 1)

    def patches(self, source: Array, fill: int) -> Array:
        if self.window == Window() and self.groups == 1:
            return source.transpose(0, 1, 3, 4, 2).reshape(1, -1, source.shape[2])
        views = windows(source, self.window, fill)
        by_group = np.moveaxis(views.reshape(*views.shape[:-1], self.groups, -1), -2, 0)
        return by_group.reshape(self.groups, -1, self.window.taps * by_group.shape[-1])

    def some_windows(self, source: Array, count: int, random: np.random.Generator) -> Array:
        views = windows(source, self.window, 0)
        places = views[..., 0, 0, 0].size
        picked = views[np.unravel_index(random.choice(places, min(count, places), replace=False), views.shape[:3])]
        return np.moveaxis(picked, -1, 1).reshape(len(picked), self.groups, -1).swapaxes(0, 1)

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        convolve = self.prepared(layer, lambda: float_convolution(layer.weights, self.window, self.groups))
        pixels = np.moveaxis(operands[0].reshape(-1, *operands[0].shape[2:]), 1, -1)
        result = as_maps(convolve(pixels, layer.bias), graph.shape(layer.output))
        for residual in operands[1:]:
            result += residual
        return result

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        if self.is_depthwise(layer):
            views = windows(operands[0], self.window, graph.quantization(layer.inputs[0]).zero)
            taps = [views[:, :, :, y, x] for y, x in np.ndindex(views.shape[3:5])]
            return as_maps(depthwise_filters(graph, layer).reference(taps), graph.shape(layer.output))
        sums = self.integer_sums(graph, layer, operands[0])
        residuals = [np.moveaxis(term, 2, -1) for term in operands[1:]]
        return np.moveaxis(weighted.requantized(graph, layer, sums, residuals), -1, 2)


def depthwise_filters(graph: Graph, layer: Layer) -> Filters:
    """The constants of a quantised depthwise layer."""
    zero, output = graph.quantization(layer.inputs[0]).zero, weighted.output_range(graph, layer)
    multipliers, wide = weighted.multipliers(graph, layer), graph.quantization(layer.output).is_wide
    return Filters.of(layer.weights[:, 0], layer.bias, multipliers, zero, output, wide=wide)
