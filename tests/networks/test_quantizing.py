from functools import partial

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime import quantization as ort

import hexrig
from hexrig_kernels.networks.checking.verdict import distance, judge
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from hexrig_kernels.networks.graph.evaluation import evaluate
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.concat import Concat
from hexrig_kernels.networks.ops.conv import Conv
from hexrig_kernels.networks.ops.shared import products
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.passes.calibration import calibrate
from hexrig_kernels.networks.passes.quantizing import quantize
from support.onnx_models import bound, model, normal, onnx_runtime, save

HOST = hexrig.Target.parse("host")


def both_precisions(binding):
    graph = quantize(binding.graph, calibrate(binding.graph, binding.inputs).get)
    inputs = {name: graph.quantization(tensor).quantize(binding.inputs[name]) for name, tensor in graph.inputs.items()}
    return graph, evaluate(graph, inputs), evaluate(binding.graph, binding.inputs)


@given(st.floats(-1e6, 1e6, width=32), st.floats(-1e6, 1e6, width=32))
def test_steps_reach_both_ends_and_hold_zero_exactly(a, b):
    steps, values = Quantization.covering(min(a, b), max(a, b)), np.array([a, b, 0], np.float32)
    restored = steps.dequantize(steps.quantize(values))
    assert np.abs(restored - values).max() <= steps.scale * 0.501
    assert restored[2] == 0


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Conv (x, w)",
        "y = Conv (x, uneven, bias)",
        "a = Conv (x, tiny)  y = Add (a, x)",
        "a = Conv (x, minus_one)  b = Add (a, x)  y = Concat <axis = 1> (b, x)",
        "y = Mul (x, x)",
        "a = Exp (x)  y = Div (thousand, a)",
        "a = Relu (x)  b = Sigmoid (x)  y = Concat <axis = 2> (a, b, a)",
        "y = Pad (x, pads, seven)",
        "y = ReduceMean <axes = [1, 3]> (x)",
        "a = Softmax <axis = 1> (x)  y = Mul (a, thousand)",
        "y = MatMul (x, x)",
    ],
)
def test_int8_stays_near_float32(nodes):
    weights = {
        "w": (4, 4, 1, 1),
        "uneven": normal(4, 4, 1, 1) * np.array([0, 1e-12, 1, 3], np.float32).reshape(4, 1, 1, 1),
        "bias": np.array([2, -1, 0, 0], np.float32),
        "tiny": normal(4, 4, 1, 1) * np.float32(1e-9),
        "minus_one": -np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1),
        "thousand": np.float32(1000),
        "seven": np.float32(7),
        "pads": [0, 0, 1, 0, 0, 0, 0, 1],
    }
    proto = model(f"(float[1, 4, 6, 6] x) => (float[] y) {{ {nodes} }}", 17, **weights)
    _, actual, exact = both_precisions(bound(proto, x=np.tanh(normal(1, 4, 6, 6))))
    assert distance(actual["y"], exact["y"]) < 0.04


def test_the_branches_of_a_concat_share_its_steps():
    text = "(float[1, 4, 6, 6] x) => (float[] y) { a = Conv (x, v)  b = Conv (x, w)  y = Concat <axis = 1> (a, b) }"
    graph, _, _ = both_precisions(bound(model(text, v=(3, 4, 1, 1), w=(5, 4, 1, 1)), x=normal(1, 4, 6, 6)))
    assert [type(layer.op) for layer in graph.layers] == [Conv, Conv, Concat]


def test_a_final_softmax_keeps_small_probabilities():
    scores = np.linspace(-4, 4, 500, dtype=np.float32)
    _, actual, exact = both_precisions(bound(model("(float[500] x) => (float[] y) { y = Softmax (x) }"), x=scores))
    np.testing.assert_allclose(actual["y"], exact["y"], 0.03)


def test_values_that_overflow_are_named():
    with pytest.raises(hexrig.UsageError, match="'y' is infinite or NaN"):
        both_precisions(bound(model("(float[2] x) => (float[] y) { y = Exp (x) }"), x=np.float32([1, 200])))


def test_two_close_classes_may_trade_places_but_another_answer_is_ruin():
    exact, swapped = np.full((2, 100), 0.1 / 98, np.float32)
    exact[:2], swapped[:2] = (0.5, 0.4), (0.3, 0.6)
    binding = bound(model("(float[100] x) => (float[] y) { y = Softmax (x) }"), x=np.log(exact))
    judged = partial(judge, binding.graph, both_precisions(binding)[0], binding.inputs)
    assert judged({"y": swapped}).failure is None
    assert "ruined" in judged({"y": exact[::-1]}).failure


def test_a_calibration_that_ruins_the_network_fails_the_run(tmp_path):
    path, x = save(model("(float[N, 40] x) => (float[N, 40] y) { y = LeakyRelu (x) }"), tmp_path), normal(3, 40)
    runs = {}
    for name, factor in (("fitting", 1.5), ("ruinous", 0.01)):
        np.save(tmp_path / f"{name}.npy", normal(9, 40, seed=1) * factor)
        runs[name] = hexrig.run(path, {"x": x, "calibration": tmp_path / f"{name}.npy"}).result
    assert runs["fitting"].status == "passed"
    assert f"Calibrated on 9 input(s) from {tmp_path / 'fitting.npy'}." in runs["fitting"].notes
    assert runs["ruinous"].status == "failed"
    assert not runs["ruinous"].validation.mismatches
    assert runs["ruinous"].metrics["float_distance"] > 0.9


class Samples(ort.CalibrationDataReader):
    def __init__(self, batch):
        self.samples = ({"x": sample[None]} for sample in batch)

    def get_next(self):
        return next(self.samples, None)


def qdq_model(folder, **options):
    text = """(float[N, 3, 10, 10] x) => (float[N, 7] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  b = Relu (a)  c = Conv (b, w2)  d = Add (b, c)
        e = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (d)  f = Flatten (e)
        y = Gemm <transB = 1> (f, w3, b3) }"""
    source = save(model(text, w1=(8, 3, 3, 3), b1=(8,), w2=(8, 8, 1, 1), w3=(7, 200), b3=(7,)), folder)
    ort.quantize_static(source, folder / "qdq.onnx", Samples(normal(20, 3, 10, 10)), **options)
    return onnx.load(folder / "qdq.onnx")


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [ort.QuantType.QInt8, ort.QuantType.QUInt8])
def test_a_qdq_model_keeps_its_own_scales(tmp_path, per_channel, activations):
    proto, x = qdq_model(tmp_path, per_channel=per_channel, activation_type=activations), normal(6, 3, 10, 10, seed=3)
    graph, actual, _ = both_precisions(bound(proto, x=x))
    steps = np.abs(actual["y"][0] - onnx_runtime(proto, x=x)["y"]) / graph.quantization(graph.outputs["y"]).scale
    assert steps.max() < 2.01
    assert not any(isinstance(layer.op, Map) for layer in graph.layers)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    first = next(layer for layer in graph.layers if isinstance(layer.op, Conv))
    assert np.array_equal(first.weights, stored["w1_quantized"])


def test_a_qdq_model_runs_on_hvx(tmp_path):
    proto, x = qdq_model(tmp_path, per_channel=True), normal(6, 3, 10, 10, seed=3)
    run = hexrig.run(tmp_path / "qdq.onnx", {"x": x})
    assert run.result.status == "passed", run.result.error
    assert distance(run.outputs["y"], onnx_runtime(proto, x=x)["y"]) < 0.02


@pytest.mark.parametrize("per_channel", [False, True])
def test_with_uint8_weights_a_result_does_not_depend_on_the_other_inputs(tmp_path, per_channel):
    types = {"activation_type": ort.QuantType.QUInt8, "weight_type": ort.QuantType.QUInt8}
    proto, x = qdq_model(tmp_path, per_channel=per_channel, **types), normal(3, 3, 10, 10, seed=3)
    others = np.concatenate([x[:1], 2 + x[1:]])
    first, second, unfed = (onnx_model(tmp_path / "qdq.onnx", HOST, **given) for given in ({"x": x}, {"x": others}, {}))
    assert np.array_equal(first.inputs["weights"], second.inputs["weights"])
    assert np.array_equal(first.reference()["y"][0], second.reference()["y"][0])
    assert distance(first.reference()["y"], onnx_runtime(proto, x=x)["y"]) < 0.05
    assert unfed.cannot_export is None


@pytest.mark.parametrize("rows", [1, 3, 50])
@pytest.mark.parametrize("may_be_signed", [False, True])
def test_the_references_products_are_exact_at_the_extremes(monkeypatch, rows, may_be_signed):
    if not may_be_signed:
        monkeypatch.setattr(products, "_signed_weights_are_exact", lambda: False)
    random = np.random.default_rng(0)
    values, weights = random.choice(np.uint8([0, 255]), (rows, 300)), random.choice(np.int8([-128, 127]), (300, 21))
    assert np.array_equal(products.integer_product(weights)(values, 7), (values.astype(int) - 7) @ weights)
