"""What an app must know of a network's inputs and outputs."""

from collections.abc import Mapping

from hexrig import TensorInfo
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape
from hexrig_kernels.networks.ops.border import Border
from hexrig_kernels.networks.ops.conv import Conv
from hexrig_kernels.networks.ops.dense import Dense
from hexrig_kernels.networks.ops.reshape import Reshape
from hexrig_kernels.networks.ops.select import Select
from hexrig_kernels.networks.ops.shared.elementwise import Elementwise
from hexrig_kernels.networks.ops.shared.pooling import Pool
from hexrig_kernels.networks.ops.softmax import Softmax
from hexrig_kernels.networks.ops.transpose import Transpose


def encodings_of(graph: Graph, own: Mapping[str, Encoding]) -> dict[str, Encoding]:
    """By buffer. Those with no encoding of their `own` have floats, but for the inputs of a quantised graph."""
    inputs = {name: Encoding.of(graph.quantization(x)) for name, x in graph.inputs.items() if graph.quantized}
    return dict.fromkeys([*graph.inputs, *graph.outputs], Encoding()) | inputs | dict(own)


def tensor_info(graph: Graph, shapes: Mapping[str, Shape], encodings: Mapping[str, Encoding]) -> dict[str, TensorInfo]:
    """By buffer. `shapes` has the shape that each one shows, which may lack the batch's axis."""
    axes = _axis_names(graph)
    described = {}
    for name, tensor in {**graph.inputs, **graph.outputs}.items():
        layout = axes.get(tensor, "")[len(graph.shape(tensor)) - len(shapes[name]) :]
        described[name] = TensorInfo(shapes[name], layout, encodings[name].scale, encodings[name].zero)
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
    keeps_order = isinstance(layer.op, Border) or (
        isinstance(layer.op, Elementwise | Softmax | Select) and graph.shape(source) == result
    )
    drops_last_axes = isinstance(layer.op, Reshape) and graph.shape(source)[: len(result)] == result
    return tuple(range(len(result))) if keeps_order or drops_last_axes else ()
