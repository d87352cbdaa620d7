"""Writes the ONNX files that the network benchmarks use: python benchmarks/onnx_models.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from hexrig import Array


class Exporter:
    """Writes a timm network's nodes as PyTorch's exporter does when it folds nothing."""

    def __init__(self, repository: str) -> None:
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))
        self.weights |= {"zero": np.array(0, np.float32), "six": np.array(6, np.float32)}
        self.nodes: list[onnx.NodeProto] = []

    def node(self, kind: str, name: str, *inputs: str, **attributes: object) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(self, name: str, norm: str, x: str, stride: int = 1, groups: int = 1) -> str:
        pads = [self.weights[f"{name}.weight"].shape[-1] // 2] * 4
        x = self.node("Conv", name, x, f"{name}.weight", strides=[stride] * 2, pads=pads, group=groups)
        parts = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return self.node("BatchNormalization", norm, x, *parts)

    def relu(self, x: str) -> str:
        return self.node("Relu", f"{x}.relu", x)

    def relu6(self, x: str) -> str:
        return self.node("Clip", f"{x}.relu6", x, "zero", "six")

    def classify(self, name: str, x: str) -> str:
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        return self.node("Gemm", "logits", x, f"{name}.weight", f"{name}.bias", transB=1)

    def model(self, output: str) -> onnx.ModelProto:
        used = {name for node in self.nodes for name in node.input}
        graph = helper.make_graph(
            self.nodes,
            "network",
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, 224, 224])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", 1000])],
            [numpy_helper.from_array(array, name) for name, array in self.weights.items() if name in used],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def resnet50() -> onnx.ModelProto:
    net = Exporter("timm/resnet50.tv_in1k")
    x = net.relu(net.conv("conv1", "bn1", "input", 2))
    x = net.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            shortcut = x if block else net.conv(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
            x = net.relu(net.conv(f"{name}.conv1", f"{name}.bn1", x))
            x = net.relu(net.conv(f"{name}.conv2", f"{name}.bn2", x, stride))
            x = net.relu(net.node("Add", f"{name}.sum", net.conv(f"{name}.conv3", f"{name}.bn3", x), shortcut))
    return net.model(net.node("Softmax", "probabilities", net.classify("fc", x)))


def mobilenet_v2() -> onnx.ModelProto:
    net = Exporter("timm/mobilenetv2_100.ra_in1k")
    x = net.relu6(net.conv("conv_stem", "bn1", "input", 2))
    x = net.relu6(net.conv("blocks.0.0.conv_dw", "blocks.0.0.bn1", x, groups=32))
    x = net.conv("blocks.0.0.conv_pw", "blocks.0.0.bn2", x)
    for stage, (blocks, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)], 1):
        for block in range(blocks):
            name = f"blocks.{stage}.{block}"
            y = net.relu6(net.conv(f"{name}.conv_pw", f"{name}.bn1", x))
            groups = len(net.weights[f"{name}.conv_dw.weight"])
            y = net.relu6(net.conv(f"{name}.conv_dw", f"{name}.bn2", y, 1 if block else stride, groups))
            y = net.conv(f"{name}.conv_pwl", f"{name}.bn3", y)
            x = net.node("Add", f"{name}.sum", y, x) if block else y
    return net.model(net.classify("classifier", net.relu6(net.conv("conv_head", "bn2", x))))


def squeezenet() -> onnx.ModelProto:
    """The graph in onnx's test data, whose weights are ConstantOfShape nodes. Random ones take their place."""
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_squeezenet.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    shapes: dict[str, Array] = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        deviation = np.sqrt(2 / shape[1:].prod()) if len(shape) > 1 else 0.05
        values = random.normal(0, deviation, shape).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.input.append(helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, values.shape))
        graph.node.remove(node)
    return model


if __name__ == "__main__":
    for make in (resnet50, mobilenet_v2, squeezenet):
        onnx.save(make(), Path(sys.argv[1]) / f"{make.__name__}.onnx")
