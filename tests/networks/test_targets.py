"""Real builds. Each run is checked against hexrig's reference, and here against ONNX Runtime too."""

import json

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support import onnx_models
from support.onnx_models import normal, onnx_runtime, save


def check(proto, inputs, folder, target, precision):
    run = hexrig.run(save(proto, folder), {**inputs, "precision": precision}, target=target, iterations=1)
    assert run.result.status == "passed", run.result.error
    assert run.result.validation.against == "reference"
    for name, expected in onnx_runtime(proto, **inputs).items():
        assert run.outputs[name].shape == expected.shape
        assert distance(run.outputs[name], expected) < (0.1 if precision == "int8" else 1e-5), name
    if precision == "int8":
        assert all(np.array_equal(run.outputs[name], run.expected[name]) for name in run.outputs)
    return run.result


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        ("host", "float32"),
        ("arm", "float32"),
        ("hexagon", "float32"),
        ("hexagon", "int8"),
        ("host", "int8"),
        ("offload", "int8"),
    ],
)
def test_a_classifier_is_right_on_every_target(tmp_path, target, precision):
    result = check(onnx_models.classifier(), {"x": normal(5, 3, 12, 11)}, tmp_path, target, precision)
    assert result.metrics["arena_bytes"] > 0
    if (target, precision) == ("hexagon", "int8"):
        assert result.hvx_instructions
        assert "Calibrated on the run's first 5 inputs." in result.notes


@pytest.mark.parametrize(("target", "precision"), [("host", "float32"), ("hexagon", "int8")])
def test_every_other_kind_of_layer_is_right(tmp_path, target, precision):
    inputs = {"x": normal(1, 20, 7, 9), "y": normal(1, 20, 1, 9, seed=1)}
    check(onnx_models.assortment(), inputs, tmp_path, target, precision)


@pytest.mark.parametrize(("shape", "pads"), [((2, 37, 18, 23), [1, 0, 1, 2]), ((1, 130, 7, 7), [1, 1, 1, 1])])
def test_winograds_tiles_may_overhang_the_map(tmp_path, shape, pads):
    text = (
        f"(float{list(shape)} x) => (float[] y) {{ a = Conv <pads = {pads}> (x, w, b)  c = Add (a, x)  y = Relu (c) }}"
    )
    proto = onnx_models.model(text, w=(shape[1], shape[1], 3, 3), b=(shape[1],))
    layers = onnx_model(save(proto, tmp_path), hexrig.Target.parse("host")).layers
    assert ["a.out"] in layers.values()
    check(proto, {"x": normal(*shape)}, tmp_path, "host", "float32")


@pytest.mark.parametrize("pixels", [100, 195])
def test_three_planes_are_interleaved_up_to_their_last_pixel(tmp_path, pixels):
    proto = onnx_models.model(f"(float[3, {pixels}] x) => (float[] y) {{ y = Transpose (x) }}")
    check(proto, {"x": normal(3, pixels)}, tmp_path, "hexagon", "int8")


def test_float_scores_cover_many_columns_and_an_odd_depth(tmp_path):
    text = "(float[2, 131] x) => (float[] y) { y = Gemm <transB = 1> (x, w, b) }"
    check(onnx_models.model(text, w=(300, 131), b=(300,)), {"x": normal(2, 131)}, tmp_path, "hexagon", "int8")


def test_an_app_gets_the_weights_and_the_inputs_steps_with_the_library(tmp_path):
    path, arguments = save(onnx_models.classifier(), tmp_path), {"x": normal(5, 3, 12, 11)}
    written = {file.name: file for file in hexrig.build(path, arguments, output=tmp_path / "app")}
    inputs = onnx_model(path, hexrig.Target.parse("hexagon"), **arguments).inputs
    assert "libmodel.a" in written
    assert written["model.weights"].read_bytes() == inputs["weights"].tobytes()
    steps = json.loads(written["model.inputs.json"].read_text())["x"]
    restored = (inputs["x"].astype(float) - steps["zero"]) * steps["scale"]
    np.testing.assert_allclose(restored, arguments["x"], atol=steps["scale"] * 0.501)


def test_the_float_check_allows_for_a_network_that_magnifies_rounding(tmp_path):
    text = "(float[N, 300] x) => (float[] y) { scores = Gemm <transB = 1> (x, w, b)  y = Softmax (scores) }"
    path = save(onnx_models.model(text, w=(20, 300), b=np.full(20, 3000, np.float32)), tmp_path)
    run = hexrig.run(path, {"x": normal(8, 300)}, target="host", iterations=1)
    assert run.result.status == "passed", run.result.error
    assert 3e-5 < np.abs(run.outputs["y"] - run.expected["y"]).max() < run.result.validation.absolute < 0.01
