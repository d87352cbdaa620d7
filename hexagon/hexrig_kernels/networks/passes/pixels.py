"""Has a network take an image as interleaved bytes, by folding its normalisation into the first convolution.

The model pads with zeros after it has normalised, and in bytes that is a colour: the mean. Unless one zero point can
stand for it, the padding becomes a border of that colour.
"""

from dataclasses import dataclass, replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import CHANNELS_LAST, Graph, Layer, Tensor
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.affine import Affine, affine
from hexrig_kernels.networks.ops.border import Border
from hexrig_kernels.networks.ops.clip import Clip
from hexrig_kernels.networks.ops.conv import Conv
from hexrig_kernels.networks.ops.select import slice_along
from hexrig_kernels.networks.ops.transpose import Transpose, transpose
from hexrig_kernels.window import Window

_WHITE = 255
_CHANNELS_FIRST = (0, 3, 1, 2)


@dataclass(frozen=True)
class Pixels:
    """How bytes become a model's input: (byte - mean) / deviation, with one of each for each of its channels."""

    axis: int  # of the model's channels
    mean: Array
    deviation: Array
    reverses: bool  # whether the bytes come in the opposite order of the model's channels

    @property
    def is_quantization(self) -> bool:
        """Whether one scale and one zero point say it all."""
        alike = np.ptp(self.mean) == np.ptp(self.deviation) == 0
        return bool(alike and self.mean[0] % 1 == 0 and 0 <= self.mean[0] <= _WHITE)

    @property
    def quantization(self) -> Quantization:
        """What the bytes stand for in the graph: the model's own values if they can, or else shares of white."""
        scale, zero = (1 / self.deviation[0], int(self.mean[0])) if self.is_quantization else (1 / _WHITE, 0)
        return Quantization(float(np.float32(scale)), zero)

    def order(self, rank: int) -> list[int]:
        """The model's axes as the bytes have them. One channel stays where it is."""
        others = [axis for axis in range(rank) if axis != self.axis]
        return [*others, self.axis] if len(self.mean) > 1 else list(range(rank))

    def bytes_of(self, calls: Array) -> Array:
        """The levels that gave these values of the model's input. They are whole numbers if the image had 8 bits."""
        levels = calls.transpose(0, *(axis + 1 for axis in self.order(calls.ndim - 1)))
        levels = levels * self.deviation.astype(np.float32) + self.mean.astype(np.float32)
        return np.asarray(levels[..., ::-1] if self.reverses else levels)


def take_bytes(graph: Graph, name: str, pixels: Pixels) -> Graph:
    """Return the fused float graph in which the input buffer of this name has `pixels.bytes_of` the model's values."""
    tensor, stored = graph.inputs[name], pixels.quantization
    builder, order = Builder(dict(graph.tensors)), pixels.order(len(graph.shape(tensor)))
    source = builder.tensor(f"{name}.bytes", [graph.shape(tensor)[axis] for axis in order])
    builder.tensors[source] = Tensor(builder.shape(source), stored, is_exact=True)
    gain, offset = 1 / (stored.scale * pixels.deviation), (stored.zero - pixels.mean) / pixels.deviation
    if found := _first_convolution(graph, tensor, pixels.axis, gain, offset):
        made = _fold(builder, source, pixels, *found)
    else:
        result = slice_along(builder, name, source, len(order) - 1, 2, 3, -1) if pixels.reverses else source
        if not pixels.is_quantization:
            result = affine(builder, f"{name}.normalise", result, gain, offset)
        if graph.tensors[tensor].quantization not in (None, builder.tensors[result].quantization):
            result = builder.add(
                f"{name}.quantise",
                Clip(),
                [result],
                low=graph.quantization(tensor).limits[0],
                high=graph.quantization(tensor).limits[1],
            )
            builder.tensors[result] = replace(graph.tensors[tensor], shape=builder.shape(result))
        made = Layer(f"{name}.channels", Transpose(tuple(np.argsort(order).tolist())), (result,), tensor)
    builder.layers += [made, *(layer for layer in graph.layers if layer.output != made.output)]
    return builder.finish({**graph.inputs, name: source}, graph.outputs)


def _first_convolution(
    graph: Graph, tensor: str, axis: int, gain: Array, offset: Array
) -> tuple[Layer, Array, Array] | None:
    """The one layer that reads the input, if it is a convolution. The model's own scaling joins the gain and offset."""
    if len(graph.shape(tensor)) != len(CHANNELS_LAST) or graph.prescribes_quantization:
        return None
    order = [0, *(each for each in range(1, 4) if each != axis), axis]  # the tensor's axes, as the bytes have them
    while layer := graph.only_reader(tensor):
        if isinstance(layer.op, Conv) and layer.op.groups == len(layer.inputs) == 1:
            return (layer, gain, offset) if tuple(order) == CHANNELS_LAST and gain.all() else None
        if isinstance(layer.op, Transpose):
            order = list(map(layer.op.axes.index, order))
        elif isinstance(layer.op, Affine) and not layer.is_clamped and _is_by_channel(graph, layer, order[-1]):
            gain, offset = gain * layer.weights.ravel(), offset * layer.weights.ravel() + layer.bias.ravel()
        else:
            return None
        tensor = layer.output
    return None


def _is_by_channel(graph: Graph, layer: Layer, axis: int) -> bool:
    return layer.weights.size == layer.weights.shape[axis] and graph.shape(layer.output) == graph.shape(layer.inputs[0])


def _fold(builder: Builder, source: str, pixels: Pixels, layer: Layer, gain: Array, offset: Array) -> Layer:
    assert isinstance(layer.op, Conv)
    x, y, flip = layer.op.window.x, layer.op.window.y, slice(None, None, -1 if pixels.reverses else 1)
    weights = (layer.weights * gain[:, None, None]).astype(np.float32)[:, flip]
    bias = (layer.bias + layer.weights.sum((2, 3), np.float64) @ offset).astype(np.float32)
    if len(gain) == 1 and pixels.axis == 1:
        source = transpose(builder, f"{layer.name}.pixels", source, CHANNELS_LAST)
    batch, height, width, _ = builder.shape(source)
    op = layer.op
    if offset.any() and any([x.before, x.after, y.before, y.after]):
        border = Border(y.before, x.before, tuple((-offset / gain)[flip].tolist()))
        shape = batch, y.before + height + y.after, x.before + width + x.after, len(gain)
        source = builder.add(f"{layer.name}.border", border, [source], shape)
        op = replace(op, window=Window(replace(x, before=0, after=0), replace(y, before=0, after=0)))
    maps = transpose(builder, f"{layer.name}.channels", source, _CHANNELS_FIRST)
    return replace(layer, op=op, inputs=(maps,), weights=np.ascontiguousarray(weights), bias=bias)
