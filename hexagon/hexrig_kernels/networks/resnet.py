"""ResNet-50 v1.5 as a graph, from weights under torchvision's names."""

from collections.abc import Callable

from hexrig import Array
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.building import Builder
from hexrig_kernels.networks.fusion import fuse
from hexrig_kernels.networks.graph import Graph, Shape
from hexrig_kernels.window import Window

SIDE = 224
CLASSES = 1000
_BLOCKS = (3, 4, 6, 3)
_EPSILON = 1e-5

# Gives the tensor of that name, in PyTorch's order, after checking its shape.
Weights = Callable[[str, Shape], Array]


def resnet50_graph(weights: Weights) -> Graph:
    """From `input`, an image with its channels last, to `probabilities`."""
    builder = Builder()

    def conv(name: str, norm: str, source: str, channels: int, size: int, stride: int = 1) -> str:
        filters = weights(f"{name}.weight", (channels, builder.shape(source)[1], size, size))
        result = builder.conv(name, source, ops.Conv(Window.square(size, stride, size // 2)), filters, None)
        gamma, beta, mean, variance = (
            weights(f"{norm}.{part}", (channels,)) for part in ("weight", "bias", "running_mean", "running_var")
        )
        return builder.batch_norm(norm, result, gamma, beta, mean, variance, _EPSILON)

    def relu(source: str) -> str:
        return builder.clip(f"{source}.relu", source, 0.0)

    def bottleneck(name: str, source: str, width: int, stride: int) -> str:
        shortcut = source
        if builder.shape(source)[1] != 4 * width:
            shortcut = conv(f"{name}.downsample.0", f"{name}.downsample.1", source, 4 * width, 1, stride)
        x = relu(conv(f"{name}.conv1", f"{name}.bn1", source, width, 1))
        x = relu(conv(f"{name}.conv2", f"{name}.bn2", x, width, 3, stride))
        x = conv(f"{name}.conv3", f"{name}.bn3", x, 4 * width, 1)
        return relu(builder.binary(f"{name}.sum", ops.Binary("add"), shortcut, x))

    image = builder.tensor("input", (1, SIDE, SIDE, 3))
    x = relu(conv("conv1", "bn1", builder.transpose("to_nchw", image, (0, 3, 1, 2)), 64, 7, 2))
    x = builder.pool("maxpool", x, ops.Pool("max", Window.square(3, 2, 1)))
    for stage, blocks in enumerate(_BLOCKS):
        for block in range(blocks):
            x = bottleneck(f"layer{stage + 1}.{block}", x, 64 << stage, 2 if stage and not block else 1)
    _, features, side, _ = builder.shape(x)
    x = builder.reshape("flatten", builder.pool("avgpool", x, ops.Pool("average", Window.square(side))), (1, features))
    x = builder.dense("fc", x, weights("fc.weight", (CLASSES, features)))
    x = builder.affine("fc.bias", x, 1, weights("fc.bias", (CLASSES,)))
    return fuse(builder.finish({"input": image}, {"probabilities": builder.add("softmax", ops.Softmax(1), [x])}))
