"""Whole networks: a small ONNX model that the test makes, and ResNet-50."""

import numpy as np
import pytest

SMALL_NETWORK = """
<ir_version: 8, opset_import: ["" : 13]>
small (float[1, 3, 16, 16] image) => (float[1, 10] scores) {
    features = Conv <pads = [1, 1, 1, 1]> (image, filters)
    positive = Relu (features)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (positive)
    flat = Flatten (pooled)
    scores = MatMul (flat, classes)
}
"""


@pytest.mark.hexrig_targets("hexagon", "arm")
def test_an_onnx_model_agrees_with_the_reference_evaluator(hexrig_run, tmp_path):
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    def normal(*shape):
        return np.random.default_rng(shape).standard_normal(shape, np.float32)

    model = onnx.parser.parse_model(SMALL_NETWORK)
    weights = {"filters": normal(8, 3, 3, 3) / 5, "classes": normal(512, 10) / 20}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, tmp_path / "small.onnx")
    image = normal(1, 3, 16, 16)

    scores = hexrig_run(tmp_path / "small.onnx", {"image": image}).outputs["scores"]
    [expected] = ReferenceEvaluator(model).run(None, {"image": image})
    # The DSP computes in 8 bits.
    np.testing.assert_allclose(scores.ravel(), expected.ravel(), atol=0.05 * np.abs(expected).max())


@pytest.mark.resnet50
def test_resnet50(hexrig_run):
    # What the operators of Halide's hannk add up to.
    run = hexrig_run("resnet50", {"seed": 123}, max_packets=46_231_554)
    probabilities = run.outputs["probabilities"]
    assert probabilities.shape == (1, 1000)
    assert probabilities.sum() == pytest.approx(1, abs=0.02)
