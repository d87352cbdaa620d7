"""Makes one layer of any layers that together are a function of one value, such as a spelt-out GELU."""

from hexrig_kernels.networks.codegen.kernels.base import encode
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.chain import Chain, Step
from hexrig_kernels.networks.ops.shared.elementwise import Elementwise


def join_chains(graph: Graph) -> Graph:
    """Replace each longest chain of a float graph by a `Chain`."""
    builder, taken = Builder(dict(graph.tensors)), set[Layer]()
    for layer in reversed(graph.layers):
        if layer in taken:
            continue
        if _can_join(layer) and len(chain := _chain_to(graph, layer)) > 1:
            taken.update(chain)
            layer = _joined(chain)
        builder.layers.insert(0, layer)
    return builder.finish(graph.inputs, graph.outputs)


def _can_join(layer: Layer) -> bool:
    return isinstance(layer.op, Elementwise) and all(each.size == 1 for each in layer.op.constants(layer))


def _chain_to(graph: Graph, last: Layer) -> list[Layer]:
    """The most layers that lead from one tensor to this layer's result, and whose other results nothing else reads."""
    grown, best, sources = [last], [last], set(last.inputs)
    for layer in reversed(graph.layers[: graph.layers.index(last)]):
        if layer.output not in sources:
            continue
        is_private = layer.output not in graph.outputs.values() and set(graph.readers(layer.output)) <= set(grown)
        if not (is_private and _can_join(layer)):
            break
        grown.insert(0, layer)
        sources = sources - {layer.output} | set(layer.inputs)
        # A first layer that sets its input's range, as a Clip does, costs nothing where it is.
        if len(sources) == 1 and not (layer.op.sets_range() and graph.only_reader(layer.inputs[0])):
            best = list(grown)
    return best


def _joined(chain: list[Layer]) -> Layer:
    tensors, steps = [chain[0].inputs[0], *(layer.output for layer in chain)], []
    for layer in chain:
        assert isinstance(layer.op, Elementwise)
        constants = tuple(each.item() for each in layer.op.constants(layer))
        steps.append(Step(encode(layer.op), tuple(map(tensors.index, layer.inputs)), constants, layer.low, layer.high))
    return Layer(chain[-1].name, Chain(tuple(steps)), (tensors[0],), tensors[-1])
