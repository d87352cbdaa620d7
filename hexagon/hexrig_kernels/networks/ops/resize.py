"""Resize, one axis at a time. The nearest mode is a Gather."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import halide as hl
import numpy as np

from hexrig import Array
from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import Kernel, Operand, sweep
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.operator import Move
from hexrig_kernels.networks.ops.gather import gather
from hexrig_kernels.networks.ops.select import Select
from hexrig_kernels.networks.ops.shared.across import with_long_rows
from hexrig_kernels.networks.ops.shared.onnx_node import Node, UnsupportedError, reader

_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)


@dataclass(frozen=True)
class Interpolate(Move):
    """Along one axis, output i is a weighted mean of the inputs `taps[i]`. The layer's weights have that shape too.

    A mean stays within its inputs' range, so it shares their quantisation as a move does.
    """

    axis: int
    taps: tuple[tuple[int, ...], ...]

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        source = np.moveaxis(operands[0], self.axis + 1, -1)
        weights = _stored_weights(graph, layer)
        total = sum(source[..., tap] * weight for tap, weight in zip(np.array(self.taps).T, weights.T, strict=True))
        if not graph.is_float(layer.output):
            bits = 8 * source.itemsize
            total = (total + (1 << bits - 1)) >> bits
        return np.moveaxis(np.asarray(total, source.dtype), -1, self.axis + 1)

    def keeps_gains(self, graph: Graph, layer: Layer, gains: Array) -> bool:
        return bool(gains.shape[self.axis] == 1)

    def lower(self, lowering: Lowering, layer: Layer) -> None:
        source, output = with_long_rows(lowering, layer, self.axis)
        weights = _stored_weights(lowering.graph, layer)
        stored = weights if lowering.graph.is_float(layer.output) else weights.astype(np.int32)
        lowering.call(layer.name, BlendRows(), source, np.array(self.taps, np.int32), stored, output)


def _stored_weights(graph: Graph, layer: Layer) -> Array:
    """For integers of n bits, each row of weights is rounded so that it adds up to exactly 2 ** n."""
    if graph.is_float(layer.output):
        return layer.weights
    running = layer.weights.cumsum(1, np.float64)
    bits = 8 * graph.quantization(layer.output).dtype.itemsize
    return np.asarray(np.diff(np.rint(np.ldexp(running / running[:, -1:], bits)), prepend=0), f"u{bits // 4}")


class BlendRows(Kernel, frozen=True):
    """Takes (inner, axis, outer), and then the taps and the weights of each row of the result."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        inner, index, outer = at = output.variables()
        source, taps, weights = inputs
        kind = source.func.type()
        wide = kind if source.is_float else kind.with_bits(2 * kind.bits())
        total = hl.cast(wide, 0)
        for tap in range(taps.extents[0]):
            row = hl.unsafe_promise_clamped(taps.func[tap, index], 0, source.extents[1] - 1)
            total += hl.cast(wide, source.func[inner, row, outer]) * hl.cast(wide, weights.func[tap, index])
        output.func[at] = total if source.is_float else hl.cast(kind, (total + (1 << kind.bits() - 1)) >> kind.bits())
        sweep(output, at, machine, work=taps.extents[0])


def _places(mode: str, extent: int, count: int, scale: float, region: Array) -> Array:
    """Where on the input's axis each output lies. This is in float32, as runtimes have it, so that ties fall alike."""
    index = np.arange(count, dtype=np.float32)
    if mode == "align_corners":
        return index * (extent - 1) / max(count - 1, 1)
    if mode == "tf_crop_and_resize":
        start, end = region.tolist()
        shares = (
            index * (end - start) * (extent - 1) / (count - 1)
            if count > 1
            else index + (end - start) * (extent - 1) / 2
        )
        return np.asarray(start * (extent - 1) + shares)
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and count == 1):
        return index / scale
    offset = (extent - count / scale) / 2 if mode == "half_pixel_symmetric" else 0
    return (index + 0.5) / scale - (0 if mode == "tf_half_pixel_for_nn" else 0.5) + offset


def _interpolate(node: Node, source: str, axis: int, places: Array, scale: float) -> str:
    shape = node.builder.shape(source)
    reach = 1 / min(scale, 1) if node.attributes.get("antialias") else 1
    taps = np.floor(places).astype(int)[:, None] + np.arange(1 - math.ceil(reach), 1 + math.ceil(reach))
    weights = np.maximum(1 - np.abs(taps - places[:, None]) / reach, 0)
    if node.attributes.get("exclude_outside"):
        weights *= (taps >= 0) & (taps < shape[axis])
    taps, weights = taps.clip(0, shape[axis] - 1), weights / weights.sum(1, keepdims=True)
    if (weights.max(1) == 1).all():
        return gather(node.builder, node.name, source, axis, taps[np.arange(len(taps)), weights.argmax(1)])
    op, result = Interpolate(axis, tuple(map(tuple, taps.tolist()))), (*shape[:axis], len(taps), *shape[axis + 1 :])
    return node.builder.add(node.name, op, [source], result, weights=weights.astype(np.float32))


def _scales(node: Node, axes: Sequence[int]) -> list[float]:
    if not node.has(3) or not node.constant(3).size:
        return node.constant(2).tolist()  # type: ignore[no-any-return]
    ratios = (node.constant(3) / [node.input_shape()[axis] for axis in axes]).tolist()
    policy = node.attributes.get("keep_aspect_ratio_policy", "stretch")
    return ratios if policy == "stretch" else [(min if policy == "not_larger" else max)(ratios)] * len(axes)


def _read(node: Node) -> str:
    builder, result, rank = node.builder, node.tensor(), len(node.shape)
    mode = node.attributes.get("coordinate_transformation_mode", "half_pixel")
    axes = [axis % rank for axis in node.attributes.get("axes", range(rank))]
    crops = mode == "tf_crop_and_resize"
    if crops and node.constant(1, []).size != 2 * len(axes):
        raise UnsupportedError("its roi needs a start and an end for each axis")
    regions = node.constant(1).reshape(2, -1).T if crops else np.zeros((len(axes), 2))
    starts = [0] * rank
    # An inner axis may need a transposition, so it goes first, when an enlargement has the fewest values.
    for axis, scale, region in sorted(zip(axes, _scales(node, axes), regions, strict=True), key=lambda each: -each[0]):
        extent = node.input_shape()[axis]
        places = _places(mode, extent, node.shape[axis], scale, region)
        if crops:
            inside = (places >= 0) & (places <= extent - 1)
            if not inside.any():
                raise UnsupportedError("its roi lies outside the input")
            starts[axis], places = -int(inside.argmax()), places[inside]
        if node.attributes.get("mode", "nearest") == "linear":
            result = _interpolate(node, result, axis, places, scale)
        else:
            nearest = _NEAREST[node.attributes.get("nearest_mode", "round_prefer_floor")](places)
            result = gather(builder, node.name, result, axis, nearest.astype(int).clip(0, extent - 1))
    if builder.shape(result) == node.shape:
        return result
    return node.add(Select(tuple(starts), (1,) * rank, fill=node.attributes.get("extrapolation_value", 0.0)), result)


ONNX = {
    "Resize": reader(
        _read,
        *("antialias", "axes", "cubic_coeff_a", "exclude_outside", "extrapolation_value"),
        coordinate_transformation_mode=_COORDINATES,
        keep_aspect_ratio_policy=["stretch", "not_larger", "not_smaller"],
        mode=["nearest", "linear"],
        nearest_mode=list(_NEAREST),
    )
}
