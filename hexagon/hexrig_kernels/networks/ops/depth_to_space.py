"""DepthToSpace and SpaceToDepth. Both are transpositions."""

from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.shared.onnx_node import Node, reader
from hexrig_kernels.networks.ops.transpose import transpose


def depth_to_space(builder: Builder, name: str, source: str, rows: int, columns: int, mode: str = "DCR") -> str:
    """Turn each pixel of NCHW maps into a block of so many rows and columns. `mode` is ONNX's order of the channels."""
    batch, depth, height, width = builder.shape(source)
    channels = depth // (rows * columns)
    # It goes by way of NHWC, in which maps are stored, so that only the middle step moves anything.
    parts, axes = (
        ((rows, columns, channels), (0, 1, 3, 2, 4, 5))
        if mode == "DCR"
        else ((channels, rows, columns), (0, 1, 4, 2, 5, 3))
    )
    pixels = reshape(builder, name, transpose(builder, name, source, (0, 2, 3, 1)), (batch, height, width, *parts))
    shape = (batch, height * rows, width * columns, channels)
    return transpose(builder, name, reshape(builder, name, transpose(builder, name, pixels, axes), shape), (0, 3, 1, 2))


def _read_depth_to_space(node: Node) -> str:
    side = node.attributes["blocksize"]
    return depth_to_space(node.builder, node.name, node.tensor(), side, side, node.attributes.get("mode", "DCR"))


def _read_space_to_depth(node: Node) -> str:
    builder, name, side = node.builder, node.name, node.attributes["blocksize"]
    batch, depth, height, width = node.shape
    axes = (0, 1, 3, 2, 4, 5) if node.attributes.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    pixels = transpose(builder, name, node.tensor(), (0, 2, 3, 1))
    blocks = transpose(
        builder, name, reshape(builder, name, pixels, (batch, height, side, width, side, depth // side**2)), axes
    )
    return transpose(builder, name, reshape(builder, name, blocks, (batch, height, width, depth)), (0, 3, 1, 2))


ONNX = {
    "DepthToSpace": reader(_read_depth_to_space, "blocksize", mode=["DCR", "CRD"]),
    "SpaceToDepth": reader(_read_space_to_depth, "blocksize", mode=["DCR", "CRD"]),
}
