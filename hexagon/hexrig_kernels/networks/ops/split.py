"""Split, each of whose results is a slice."""

from hexrig_kernels.networks.ops.select import slice_along
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader


def _read(node: Node) -> str:
    axis = node.attributes.get("axis", 0) % len(node.shape)
    start = sum(shape[axis] for shape in node.earlier_shapes)
    return slice_along(node.builder, node.output, node.tensor(), axis, start, node.shape[axis])


ONNX = {"Split": reader(_read, "axis", "num_outputs").for_each_output()}
