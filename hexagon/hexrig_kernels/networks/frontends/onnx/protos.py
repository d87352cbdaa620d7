"""Small helpers for ONNX's messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hexrig import Array

ONNX_DOMAINS = ("", "ai.onnx")
# The operators whose results are some of their first input's values, so that integers can pass through them.
MOVES = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose", "DepthToSpace", "SpaceToDepth"),
    *("Slice", "Split", "Gather", "Expand", "Tile", "Concat", "Resize", "Pad", "MaxPool", "GlobalMaxPool", "ReduceMax"),
)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """A node's attributes, with text as text."""
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in values.items()
    }


def declared_shape(kind: onnx.TypeProto) -> list[int | None] | None:
    """Return a shape with None for each symbolic extent, or None where even the rank is open."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return [extent.dim_value if extent.dim_value > 0 else None for extent in kind.tensor_type.shape.dim]


def stated_constant(graph: onnx.GraphProto, name: str) -> Array | None:
    """The value of an initialiser or of a Constant node."""
    stated = [
        each.t
        for node in graph.node
        if node.op_type == "Constant" and name in node.output
        for each in node.attribute
        if each.name == "value"
    ]
    return next(map(numpy_helper.to_array, [*(each for each in graph.initializer if each.name == name), *stated]), None)


class Writer:
    """Adds nodes and constants to a graph, under names that it does not have yet."""

    def __init__(self, graph: onnx.GraphProto, taken: Iterable[str] = ()) -> None:
        self.graph = graph
        self._taken = {*taken, *(each.name for each in graph.input), *(each.name for each in graph.initializer)}

    def fresh(self, name: str) -> str:
        """Reserve this name, with as many primes as make it new."""
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        """Add a constant and return its name."""
        name = self.fresh(f"constant {len(self._taken)}")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, kind: str, label: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Add a node and return the name of its result."""
        output = output or self.fresh(f"{label}.{kind}")
        self.graph.node.append(helper.make_node(kind, inputs, [output], label, **attributes))
        return output
