"""Chooses which tensors of a quantised graph keep the blocked layout.

Only a convolution changes the layout, and does so as it computes. The tensors that other layers link form a region,
which is blocked as a whole or not at all.
"""

from collections.abc import Iterator

from hexrig import Target
from hexrig_kernels.blocked import SLAB, slabs
from hexrig_kernels.convolution.choice import choose_tiling
from hexrig_kernels.convolution.costs import cost
from hexrig_kernels.convolution.problem import DotProduct
from hexrig_kernels.depthwise import layout as depthwise
from hexrig_kernels.depthwise import tiling as depthwise_tiling
from hexrig_kernels.hvx.gather_plan import Runs, copying_cost
from hexrig_kernels.machine import HVX_BYTES
from hexrig_kernels.networks import fixed_point
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer, LayoutChoice
from hexrig_kernels.networks.lower_conv_int8 import convolution

# The packets that a pool takes to start a row. Each slab has rows of its own.
ROW_COST = 40


def choose(graph: Graph, target: Target, layout: LayoutChoice) -> tuple[set[str], dict[str, Layer]]:
    """`Lowering.blocked` and `Lowering.homes`."""
    dot = DotProduct.of(target)
    blocked: set[str] = set()
    for region in regions(graph):
        if layout == "blocked" or (layout == "auto" and target.hvx and _pays(graph, region, blocked, dot)):
            blocked |= region
    joined = (layer for layer in graph.layers if layer.output in blocked and _joins_in_place(graph, layer))
    return blocked, {tensor: layer for layer in joined for tensor in layer.inputs}


def regions(graph: Graph) -> Iterator[set[str]]:
    """Those that may be blocked."""
    found = {tensor: {tensor} for tensor in graph.tensors}
    dense = {*graph.inputs.values(), *graph.outputs.values()}
    for layer in graph.layers:
        linked = [*layer.inputs[_is_convolution(layer) :], layer.output]
        region = set[str]().union(*(found[tensor] for tensor in linked))
        found |= dict.fromkeys(region, region)
        if not _takes_slabs(graph, layer):
            dense.update(linked)
    distinct = {id(region): region for region in found.values()}
    return (region for region in distinct.values() if region.isdisjoint(dense))


def _pays(graph: Graph, region: set[str], blocked: set[str], dot: DotProduct) -> bool:
    """Only Concats and depthwise layers gain by slabs, so other regions are not worth the time to weigh."""
    layers = [layer for layer in graph.layers if not region.isdisjoint([*layer.inputs, layer.output])]
    if not any(layer.is_depthwise or _joins_in_place(graph, layer) for layer in layers):
        return False
    return sum(_cost(graph, layer, blocked | region, dot) - _cost(graph, layer, blocked, dot) for layer in layers) < 0


def _cost(graph: Graph, layer: Layer, blocked: set[str], dot: DotProduct) -> float:
    """The layer's packets, as far as they depend on the layout."""
    is_blocked = layer.output in blocked
    match layer.op:
        case ops.Conv() if layer.is_depthwise:
            conv = convolution(graph, layer, blocked)
            layout = depthwise.Layout(conv.input, conv.window, dot.machine, is_blocked)
            return depthwise_tiling.choose_tiling(layout).cost() * layout.result.batch
        case ops.Conv():
            return cost(choose_tiling(convolution(graph, layer, blocked), dot))
        case ops.Pool() if is_blocked:
            batch, channels, height, _ = graph.shape(layer.inputs[0])
            return ROW_COST * (slabs(channels) - 1) * height * batch
        case ops.Concat() if not is_blocked and _joins_in_place(graph, layer):
            return _copying_cost(graph, layer, dot)
    return 0


def _copying_cost(graph: Graph, concat: Layer, dot: DotProduct) -> int:
    """Of joining dense tensors, a pixel at a time."""
    _, channels, _, _ = graph.shape(concat.output)
    pixels, lengths = graph.tensors[concat.output].size // channels, [graph.shape(name)[1] for name in concat.inputs]
    runs = (Runs(pixels, 1, length, channels, aligned=channels % HVX_BYTES == 0) for length in lengths)
    return sum(copying_cost(each, dot.machine.lanes_within(each.length)) for each in runs)


def _is_convolution(layer: Layer) -> bool:
    return isinstance(layer.op, ops.Conv) and not layer.is_depthwise


def _takes_slabs(graph: Graph, layer: Layer) -> bool:
    match layer.op:
        case ops.Conv() | ops.Pool() | ops.Map():
            return True
        case ops.Binary():
            return fixed_point.addition(graph, layer) is not None
        case ops.Concat(axis=1):
            return all(graph.shape(tensor)[1] % SLAB == 0 for tensor in layer.inputs[:-1])
    return False


def _joins_in_place(graph: Graph, layer: Layer) -> bool:
    """Whether this is a Concat of tensors that convolutions make for it alone."""
    if not isinstance(layer.op, ops.Concat):
        return False
    made = {each.output for each in graph.layers if _is_convolution(each)}
    return all(name in made and graph.only_reader(name) for name in layer.inputs)
