"""Chooses which tensors of a quantised graph keep the blocked layout.

Only a convolution changes the layout, and does so as it computes. The tensors that other layers link form a region,
which is blocked as a whole or not at all.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from hexrig import Target
from hexrig_kernels.convolution.problem import DotProduct
from hexrig_kernels.networks.graph.graph import Graph

LayoutChoice = Literal["auto", "dense", "blocked"]


def choose_layouts(graph: Graph, target: Target, layout: LayoutChoice) -> Graph:
    """Return the graph with its `blocked` tensors chosen."""
    dot = DotProduct.of(target)
    for region in _regions(graph):
        blocked = replace(graph, blocked=graph.blocked | region)
        if layout == "blocked" or (layout == "auto" and target.hvx and _pays(graph, blocked, region, dot)):
            graph = blocked
    return graph


def _regions(graph: Graph) -> Iterator[set[str]]:
    """The regions that may be blocked."""
    found = {tensor: {tensor} for tensor in graph.tensors}
    dense = {*graph.inputs.values(), *graph.outputs.values()}
    for layer in graph.layers:
        linked = [*layer.inputs[layer.op.changes_layout(layer) :], layer.output]
        region = set[str]().union(*(found[tensor] for tensor in linked))
        found |= dict.fromkeys(region, region)
        if not layer.op.takes_blocked(graph, layer):
            dense.update(linked)
    distinct = {id(region): region for region in found.values()}
    return (region for region in distinct.values() if region.isdisjoint(dense))


def _pays(dense: Graph, blocked: Graph, region: set[str], dot: DotProduct) -> bool:
    layers = [layer for layer in dense.layers if not region.isdisjoint([*layer.inputs, layer.output])]
    if not any(layer.op.gains_by_blocking(dense, layer) for layer in layers):
        return False
    return sum(x.op.layout_cost(blocked, x, dot) - x.op.layout_cost(dense, x, dot) for x in layers) < 0
