"""What an app must know of a network's inputs and outputs."""

from collections.abc import Mapping

from hexrig import TensorInfo
from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape
from hexrig_kernels.networks.ops.conv import Conv
from hexrig_kernels.networks.ops.dense import Dense
from hexrig_kernels.networks.ops.reshape import Reshape
from hexrig_kernels.networks.ops.shared.elementwise import Elementwise
from hexrig_kernels.networks.ops.shared.pooling import Pool
from hexrig_kernels.networks.ops.softmax import Softmax
from hexrig_kernels.networks.ops.transpose import Transpose


def tensor_info(graph: Graph, shapes: Mapping[str, Shape]) -> dict[str, TensorInfo]:
    """By buffer. `shapes` has the shape that each one shows, which may lack the batch's axis. Outputs are floats."""
    axes = _axis_names(graph)
    described = {}
    for name, tensor in {**graph.inputs, **graph.outputs}.items():
        layout = axes.get(tensor, "")[len(graph.shape(tensor)) - len(shapes[name]) :]
        steps = graph.quantization(tensor) if graph.quantized and name in graph.inputs else None
        described[name] = TensorInfo(shapes[name], layout, *((steps.scale, steps.zero) if steps else ()))
    return described


def _axis_names(graph: Graph) -> dict[str, str]:
    """A model does not name its axes. Some layers fix their meaning, and others pass it on in both directions."""
    names: dict[str, str] = {}
    for layer in graph.layers:
        fixed = "NCHW" if isinstance(layer.op, Conv | Pool) else "NC" if isinstance(layer.op, Dense) else ""
        names |= {each: fixed for each in (*layer.inputs, layer.output) if len(graph.shape(each)) == len(fixed)}
    for layer in [*graph.layers, *reversed(graph.layers)]:
        for source in layer.inputs:
            order = _kept_axes(graph, layer, source)
            if order and source in names:
                names.setdefault(layer.output, "".join(names[source][axis] for axis in order))
            elif len(order) == len(graph.shape(source)) and layer.output in names:
                names[source] = "".join(letter for _, letter in sorted(zip(order, names[layer.output], strict=False)))
    return names


def _kept_axes(graph: Graph, layer: Layer, source: str) -> tuple[int, ...]:
    """For each axis of the result, the input's axis that it stands for. Empty where that is not known."""
    if isinstance(layer.op, Transpose):
        return layer.op.axes
    result = graph.shape(layer.output)
    keeps_order = isinstance(layer.op, Elementwise | Softmax) and graph.shape(source) == result
    drops_last_axes = isinstance(layer.op, Reshape) and graph.shape(source)[: len(result)] == result
    return tuple(range(len(result))) if keeps_order or drops_last_axes else ()
