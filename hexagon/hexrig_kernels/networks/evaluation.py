"""What the float and the integer reference share. Every array has one more axis, in front, for separate calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hexrig import Array
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer, Shape
from hexrig_kernels.window import Window

Arithmetic = Callable[[Graph, Layer, Sequence[Array]], Array]

# Calls are evaluated together until the largest tensor has this many values, which keeps the work in the cache.
_VALUES_AT_ONCE = 1 << 18


def tensors(graph: Graph, inputs: Mapping[str, Array], arithmetic: Arithmetic) -> Iterator[tuple[str, Array]]:
    """Every tensor's values, for a few calls at a time. `inputs` goes by buffer name."""
    calls = min(map(len, inputs.values()), default=1)
    at_once = max(1, _VALUES_AT_ONCE // max(tensor.size for tensor in graph.tensors.values()))
    last_reader = {name: layer for layer in graph.layers for name in layer.inputs}
    for first in range(0, calls, at_once):
        count = min(at_once, calls - first)
        values = {
            tensor: inputs[name][first : first + count].reshape(count, *graph.shape(tensor))
            for name, tensor in graph.inputs.items()
        }
        yield from values.items()
        for layer in graph.layers:
            operands = [values[name] for name in layer.inputs]
            with np.errstate(all="ignore"):
                result = (_move if layer.only_moves else arithmetic)(graph, layer, operands)
            values[layer.output] = np.broadcast_to(result, (count, *graph.shape(layer.output)))
            yield layer.output, values[layer.output]
            for name in set(layer.inputs):
                if last_reader[name] is layer:
                    del values[name]


def outputs(graph: Graph, inputs: Mapping[str, Array], arithmetic: Arithmetic) -> dict[str, Array]:
    pieces: dict[str, list[Array]] = {tensor: [] for tensor in graph.outputs.values()}
    for tensor, values in tensors(graph, inputs, arithmetic):
        if tensor in pieces:
            pieces[tensor].append(values)
    return {name: np.concatenate(pieces[tensor]) for name, tensor in graph.outputs.items()}


def _move(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    source, shape = operands[0], graph.shape(layer.output)
    match layer.op:
        case ops.Transpose(axes):
            return source.transpose(0, *(axis + 1 for axis in axes))
        case ops.Concat(axis):
            return np.concatenate(operands, axis + 1)
        case ops.Select() as select:
            fill = graph.quantization(layer.output).quantize(select.fill) if graph.quantized else select.fill
            return _select(source, select, shape, fill)
        case ops.Pool(_, window):
            lowest = 0 if graph.quantized else -np.inf
            return _as_maps(_fold(_windows(source, window, lowest), np.maximum), shape)
    return source.reshape(len(source), *shape)


def _select(source: Array, select: ops.Select, shape: Shape, fill: Array | float) -> Array:
    padding, picks = [(0, 0)], [np.arange(len(source))]
    for start, step, count, extent in zip(select.starts, select.steps, shape, source.shape[1:], strict=True):
        wanted = start + step * np.arange(count)
        padding.append((max(0, -int(wanted.min())), max(0, int(wanted.max()) + 1 - extent)))
        picks.append(wanted + padding[-1][0])
    if select.outside == "constant":
        padded = np.pad(source, padding, constant_values=fill)
    else:
        padded = np.pad(source, padding, select.outside)
    return np.asarray(padded[np.ix_(*picks)])


def _windows(maps: Array, window: Window, fill: float) -> Array:
    """From (calls, N, C, H, W), a view (calls x N, output y, output x, tap y, tap x, C)."""
    x, y = window.x, window.y
    pixels = maps.reshape(-1, *maps.shape[2:]).transpose(0, 2, 3, 1)
    if x.before or x.after or y.before or y.after:
        pixels = np.pad(pixels, [(0, 0), (y.before, y.after), (x.before, x.after), (0, 0)], constant_values=fill)
    views = sliding_window_view(pixels, (y.span, x.span), axis=(1, 2))
    return np.moveaxis(views[:, :: y.stride, :: x.stride, :, :: y.dilation, :: x.dilation], 3, -1)


def _fold(windows: Array, combine: np.ufunc) -> Array:
    """One axis at a time, which NumPy does several times faster than both at once."""
    for _ in range(2):
        first, *others = np.moveaxis(windows, 3, 0)
        windows = first.copy()
        for other in others:
            combine(windows, other, out=windows)
    return windows


def _as_maps(pixels: Array, shape: Shape) -> Array:
    batch, channels, height, width = shape
    return pixels.reshape(-1, batch, height, width, channels).transpose(0, 1, 4, 2, 3)


def by_tap(maps: Array, window: Window, fill: int, shape: Shape, combine: Callable[[list[Array]], Array]) -> Array:
    """`combine` gets what each tap reads in every window, with the channels last."""
    windows = _windows(maps, window, fill)
    return _as_maps(combine([windows[:, :, :, y, x] for y, x in np.ndindex(windows.shape[3:5])]), shape)


def window_sums(maps: Array, window: Window, shape: Shape) -> tuple[Array, Array]:
    """The sum under each window, and how many of its taps lie inside the map."""
    inside = np.ones((1, 1, 1, *maps.shape[-2:]), maps.dtype)
    counts = _fold(_windows(inside, window, 0), np.add)[0, :, :, 0]
    return _as_maps(_fold(_windows(maps, window, 0), np.add), shape), counts


def products(layer: Layer, source: Array, weights: Array, shape: Shape) -> Array:
    """A Conv or Dense layer's sums of products, with the channels last."""
    if not isinstance(layer.op, ops.Conv):
        return np.asarray(source.reshape(-1, source.shape[-1]) @ weights.T).reshape(-1, *shape)
    windows, groups = _windows(source, layer.op.window, 0), layer.op.groups
    batch, channels, height, width = shape
    if groups == channels == source.shape[2]:
        sums = np.einsum("nyxijc,ijc->nyxc", windows, weights[:, 0].transpose(1, 2, 0).copy())
    else:
        filters = weights.transpose(0, 2, 3, 1).reshape(groups, channels // groups, -1)
        patches = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0)
        sums = np.moveaxis(patches.reshape(groups, -1, filters.shape[-1]) @ filters.transpose(0, 2, 1), 0, 1)
    return sums.reshape(-1, batch, height, width, channels)  # type: ignore[no-any-return]
