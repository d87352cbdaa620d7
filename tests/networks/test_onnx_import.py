import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.networks.frontends.onnx.files import read_file
from support import onnx_cases, onnx_models
from support.onnx_models import agrees, bound, evaluate, model, normal

# ONNX Runtime and PyTorch leave the part of a window that only ceil mode adds out of the average, and so do we.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
INTEGERS = "test_argm|maxpool_2d_uint8"
UNSUPPORTED = "training(?!_dropout_zero_ratio)|cubic|empty_set|convtranspose_3d|pow_types_float32_uint"


def refusal(proto, **inputs):
    with pytest.raises(hexrig.UsageError) as caught:
        bound(proto, **inputs)
    return str(caught.value)


def test_onnxs_node_tests_pass_unless_they_are_known_to_be_refused():
    passed = 0
    for case in onnx_cases.cases():
        plain = (
            case.operator.startswith("Arg")
            or case.name == "test_maxpool_2d_uint8"
            or all(getattr(array, "dtype", None) == np.float32 and array.size for array in case.expected)
        )
        if not plain or re.search(UNSUPPORTED, case.name):
            with pytest.raises(hexrig.UsageError, match=r"cannot run|lead from"):
                case.bind()
        elif case.name != DISPUTED:
            case.check(evaluate(case.bind()).values())
            passed += 1
    assert passed > 350


def test_batch_norm_biases_activations_and_residuals_are_fused():
    graph = agrees(onnx_models.classifier(), x=normal(2, 3, 12, 11))
    working = [layer for layer in graph.layers if not layer.op.is_view]
    assert [type(layer.op).__name__ for layer in working] == ["Conv", "MaxPool", "Conv", "Conv", "Dense", "Softmax"]
    assert len(working[3].inputs) == 2


def test_a_tensor_that_is_read_twice_or_is_an_output_is_not_fused_away():
    text = """(float[1, 2, 4, 4] x) => (float[] a, float[] d) {
        a = Conv (x, w)  b = Relu (a)  c = Conv (b, w)  e = Add (c, c)  f = Mul (e, k)  d = Add (f, e) }"""
    agrees(model(text, w=(2, 2, 1, 1), k=(2, 1, 1)), x=normal(1, 2, 4, 4))


NODES = [
    "Relu (@)",
    "Clip (@, low, high)",
    "Mul (@, channel)",
    "Sub (channel, @)",
    "Div (@, high)",
    "Add (@, column)",
    "Add (x, @)",
    "Mul (@, x)",
    "Sigmoid (@)",
    "Erf (@)",
    "Min (@, high)",
    "PRelu (@, channel)",
    "LeakyRelu <alpha = 0.3> (@)",
    "Conv <pads = [1, 1, 1, 1]> (@, w, b)",
    "Conv <group = 3> (@, single)",
    "MatMul (@, matrix)",
    "Transpose <perm = [0, 1, 3, 2]> (@)",
    "MaxPool <kernel_shape = [2, 2], pads = [1, 0, 0, 1]> (@)",
]


@settings(max_examples=120)
@given(st.lists(st.sampled_from(NODES), min_size=1, max_size=6))
def test_fusion_keeps_the_value_of_any_chain(chain):
    nodes = " ".join(f"t{n + 1} = {node.replace('@', f't{n}' if n else 'x')}" for n, node in enumerate(chain))
    weights = {"channel": (3, 1, 1), "column": (4,), "w": (3, 3, 3, 3), "b": (3,), "single": (3, 1, 1, 1)}
    limits = {"low": np.float32(-0.25), "high": np.float32(0.75)}
    text = f"(float[1, 3, 4, 4] x) => (float[] t{len(chain)}) {{ {nodes} }}"
    agrees(model(text, matrix=(4, 4), **weights, **limits), x=normal(1, 3, 4, 4))


def test_padding_before_a_convolution_becomes_its_own():
    text = "(float[1, 2, 5, 6] x) => (float[] y) { p = Pad (x, pads)  y = Conv <strides = [2, 1]> (p, w) }"
    graph = agrees(model(text, pads=[0, 0, 0, 2, 0, 0, 1, 0], w=(3, 2, 3, 3)), x=normal(1, 2, 5, 6))
    assert len(graph.layers) == 1


def test_opset_7_has_its_attributes_and_its_own_softmax():
    text = """(float[2, 3, 4] x) => (float[] y) {
        a = Clip <min = -1.0, max = 0.5> (x)
        b = Pad <pads = [0, 1, 0, 0, 0, 2], value = 0.25> (a)
        c = Slice <starts = [1], ends = [100], axes = [2]> (b)
        d = Unsqueeze <axes = [0]> (c)
        e = ReduceMean <axes = [0], keepdims = 0> (d)
        f = Dropout <ratio = 0.3> (e)
        y = Softmax <axis = 1> (f) }"""
    agrees(model(text, opset=7), x=normal(2, 3, 4))


def test_shape_arithmetic_is_folded():
    text = """(float[N, 3, H] x) => (float[] y) {
        s = Shape (x)  n = Gather (s, zero)  rest = Constant <value = int64[1] {-1}> ()
        wanted = Concat <axis = 0> (n, rest)  flat = Reshape (x, wanted)  y = Exp (flat) }"""
    assert len(agrees(model(text, zero=[0]), x=normal(2, 3, 5)).layers) == 2


def test_one_spatial_axis_is_enough_for_a_convolution():
    text = '(float[2, 4, 9] x) => (float[] y) { y = Conv <auto_pad = "SAME_LOWER", strides = [2]> (x, w) }'
    agrees(model(text, w=(5, 4, 4)), x=normal(2, 4, 9))


def test_everything_unsupported_is_listed_at_once():
    text = """(float[1, 2, 4, 4] x) => (float[] h, int64[] where) {
        a = Acosh (x)
        b = Conv (x, a)
        c, where = MaxPool <kernel_shape = [2, 2]> (a)
        d = Pad <mode = "mirror"> (c, pads)
        e = custom.Magic (d)
        f = Relu <slope = 2> (e)
        g = Atanh (f)
        h = Acosh (g) }"""
    for opset in (13, 22):
        message = refusal(model(text, opset, pads=[0] * 8), x=normal(1, 2, 4, 4))
        for fault in ("Acosh (a, h)", "MaxPool: its output 1", "mode=mirror", "custom.Magic", "slope=2", "Atanh (g)"):
            assert fault in message
    assert "Conv: its input 'a' must be a constant (b)" in message


@pytest.mark.parametrize(
    ("node", "weights", "fault"),
    [
        ("Conv (x, w)", {"w": (4, 3, 1, 1)}, "Conv"),
        ("Conv (x, w)", {"w": (4, 2, 7, 7)}, "Conv"),
        ("Add (x, w)", {"w": (3,)}, "Add"),
        ("Reshape (x, w)", {"w": [5, 7]}, "Reshape"),
        ("Add (x, missing)", {}, "lead from its inputs to y"),
    ],
)
def test_a_model_whose_shapes_do_not_fit_is_refused(node, weights, fault):
    proto = model(f"(float[1, 2, 4, 4] x) => (float[] y) {{ y = {node} }}", 22, **weights)
    assert fault in refusal(proto, x=normal(1, 2, 4, 4))


def test_old_opsets_and_other_files_are_refused(tmp_path):
    assert "opset 6" in refusal(model("(float[2] x) => (float[2] y) { y = Relu (x) }", 6), x=normal(2))
    for content in (
        b"",
        b"version https://git-lfs.github.com/spec/v1\n",
        onnx_models.classifier().SerializeToString()[:900],
    ):
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(hexrig.UsageError, match=r"bad\.onnx"):
            read_file(tmp_path / "bad.onnx")
