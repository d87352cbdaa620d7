"""What a convolution computes: the references of Conv."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hexrig import Array
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.shared import weighted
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
        views = windows(source, self.window, fill)
        by_group = np.moveaxis(views.reshape(*views.shape[:-1], self.groups, -1), -2, 0)
        return by_group.reshape(self.groups, -1, self.window.taps * by_group.shape[-1])

    def some_windows(self, source: Array, count: int, random: np.random.Generator) -> Array:
        views = windows(source, self.window, 0)
        picked = views[np.unravel_index(random.permutation(views[..., 0, 0, 0].size)[:count], views.shape[:3])]
        return np.moveaxis(picked, -1, 1).reshape(len(picked), self.groups, -1).swapaxes(0, 1)

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        if self.is_depthwise(layer):
            views, filters = windows(operands[0], self.window, 0), layer.weights[:, 0].transpose(1, 2, 0).copy()
            return as_maps(np.einsum("nyxijc,ijc->nyxc", views, filters) + layer.bias, graph.shape(layer.output))
        result = np.moveaxis(self.float_totals(graph, layer, operands[0]), -1, 2)
        for residual in operands[1:]:
            result += residual
        return result

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        if self.is_depthwise(layer):
            views = windows(operands[0], self.window, graph.quantization(layer.inputs[0]).zero)
            taps = [views[:, :, :, y, x] for y, x in np.ndindex(views.shape[3:5])]
            return as_maps(depthwise_filters(graph, layer).reference(taps), graph.shape(layer.output))
        totals = self.integer_totals(graph, layer, operands[0])
        residuals = [np.moveaxis(term, 2, -1) for term in operands[1:]]
        return np.moveaxis(weighted.requantized(graph, layer, totals, residuals), -1, 2)


def depthwise_filters(graph: Graph, layer: Layer) -> Filters:
    """The constants of a quantised depthwise layer."""
    zero, output = graph.quantization(layer.inputs[0]).zero, weighted.output_range(graph, layer)
    multipliers, wide = weighted.multipliers(graph, layer), graph.quantization(layer.output).is_wide
    return Filters.of(layer.weights[:, 0], layer.bias, multipliers, zero, output, wide=wide)
