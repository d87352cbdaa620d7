"""How a network's inputs and outputs are described to an app."""

import pytest

from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.tensor_info import tensor_info
from support import onnx_models


@pytest.mark.parametrize(
    ("layers", "layouts"),
    [
        ("y = Conv (x, w)", ["NCHW", "NCHW"]),
        ("a = Sigmoid (x)  b = Transpose <perm = [0, 3, 1, 2]> (a)  y = Conv (b, w)", ["NHWC", "NCHW"]),
        ("a = Conv (x, w)  b = Transpose <perm = [0, 2, 3, 1]> (a)  y = Softmax (b)", ["NCHW", "NHWC"]),
        ("a = GlobalAveragePool (x)  y = Flatten (a)", ["NCHW", "NC"]),
        ("a = Conv (x, w)  y = Flatten (a)", ["NCHW", ""]),
        ("y = Sigmoid (x)", ["", ""]),
    ],
)
def test_the_layout_is_what_the_layers_show_and_never_a_guess(layers, layouts):
    proto = onnx_models.model(f"(float[1, 3, 3, 3] x) => (float[] y) {{ {layers} }}", w=(4, 3, 2, 2))
    graph = onnx_models.bound(proto, x=onnx_models.normal(1, 3, 3, 3)).graph
    shapes = {name: graph.shape(tensor) for name, tensor in {**graph.inputs, **graph.outputs}.items()}
    encodings = dict.fromkeys(shapes, Encoding("float32"))
    assert [info.layout for info in tensor_info(graph, shapes, encodings).values()] == layouts
