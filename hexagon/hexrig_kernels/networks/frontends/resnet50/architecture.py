"""ResNet-50 v1.5 as a graph, from weights under torchvision's names."""

from hexrig_kernels.networks.frontends.resnet50.weight_files import Weights
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.ops.add import Add
from hexrig_kernels.networks.ops.affine import affine, batch_norm
from hexrig_kernels.networks.ops.average_pool import AveragePool
from hexrig_kernels.networks.ops.clip import clip
from hexrig_kernels.networks.ops.conv import Conv, conv
from hexrig_kernels.networks.ops.dense import dense
from hexrig_kernels.networks.ops.max_pool import MaxPool
from hexrig_kernels.networks.ops.reshape import reshape
from hexrig_kernels.networks.ops.shared.pooling import pool
from hexrig_kernels.networks.ops.softmax import Softmax
from hexrig_kernels.networks.ops.transpose import transpose
from hexrig_kernels.window import Window

SIDE = 224
CLASSES = 1000
_BLOCKS = (3, 4, 6, 3)
_EPSILON = 1e-5


def resnet50_graph(weights: Weights) -> Graph:
    """Build the graph from `input`, an image with its channels last, to `probabilities`."""
    builder = Builder()

    def conv_norm(name: str, norm: str, source: str, channels: int, size: int, stride: int = 1) -> str:
        filters = weights(f"{name}.weight", (channels, builder.shape(source)[1], size, size))
        result = conv(builder, name, source, Conv(Window.square(size, stride, size // 2)), filters, None)
        parts = [weights(f"{norm}.{part}", (channels,)) for part in ("weight", "bias", "running_mean", "running_var")]
        return batch_norm(builder, norm, result, parts, _EPSILON)

    def relu(source: str) -> str:
        return clip(builder, f"{source}.relu", source, 0.0)

    def bottleneck(name: str, source: str, width: int, stride: int) -> str:
        shortcut = source
        if builder.shape(source)[1] != 4 * width:
            shortcut = conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", source, 4 * width, 1, stride)
        x = relu(conv_norm(f"{name}.conv1", f"{name}.bn1", source, width, 1))
        x = relu(conv_norm(f"{name}.conv2", f"{name}.bn2", x, width, 3, stride))
        x = conv_norm(f"{name}.conv3", f"{name}.bn3", x, 4 * width, 1)
        return relu(builder.add(f"{name}.sum", Add(), [shortcut, x]))

    image = builder.tensor("input", (1, SIDE, SIDE, 3))
    x = relu(conv_norm("conv1", "bn1", transpose(builder, "to_nchw", image, (0, 3, 1, 2)), 64, 7, 2))
    x = pool(builder, "maxpool", x, MaxPool(Window.square(3, 2, 1)))
    for stage, blocks in enumerate(_BLOCKS):
        for block in range(blocks):
            x = bottleneck(f"layer{stage + 1}.{block}", x, 64 << stage, 2 if stage and not block else 1)
    _, features, side, _ = builder.shape(x)
    x = reshape(builder, "flatten", pool(builder, "avgpool", x, AveragePool(Window.square(side))), (1, features))
    x = dense(builder, "fc", x, weights("fc.weight", (CLASSES, features)))
    x = affine(builder, "fc.bias", x, 1, weights("fc.bias", (CLASSES,)))
    return builder.finish({"input": image}, {"probabilities": builder.add("softmax", Softmax(1), [x])})
