"""Real builds. Each run is checked against hexrig's reference, and here against ONNX Runtime too."""

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.distance import distance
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
