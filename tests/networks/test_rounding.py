"""The float32 check allows each value its own rounding, and no more."""

import numpy as np

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, normal, save
from support.operators import passing

SMALL = np.ones((8, 1, 1, 1), np.float32)
SMALL[3] = 1e-7


def rejected(proto, x, spoil):
    workload = onnx_model(imported(proto), hexrig.Target.parse("host"), x=x)
    expected = workload.reference()["y"]
    actual = expected.copy()
    actual[spoil] *= np.float32(1.01)
    tolerance = workload.tolerance({"y": actual})["y"]
    return (~np.isclose(actual, expected, tolerance.relative, tolerance.absolute))[spoil].mean()


def test_a_small_channel_is_held_to_its_own_size():
    text = "(float[N, 16, 20, 20] x) => (float[] y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }"
    assert rejected(model(text, w=normal(8, 16, 3, 3) * SMALL), normal(2, 16, 20, 20), np.s_[:, 3]) > 0.95


def test_a_dark_region_or_a_faint_input_is_held_to_its_own_size():
    proto = model("(float[N, 4, 30, 30] x) => (float[] y) { y = Conv (x, w) }", w=(5, 4, 3, 3))
    x = normal(3, 4, 30, 30)
    x[:, :, :15] *= 1e-8
    x[2] *= 1e-9
    assert rejected(proto, x, np.s_[:, :, :8]) > 0.95
    assert rejected(proto, x, np.s_[2]) > 0.95


def test_the_smallest_probabilities_are_checked():
    proto = model("(float[N, 50] x) => (float[] y) { y = Softmax (x) }")
    assert rejected(proto, np.linspace(-15, 15, 50, dtype=np.float32)[None], np.s_[:, :10]) == 1


def test_winograds_rounding_beside_exact_zeros_is_no_fault(tmp_path):
    text = "(float[N, 32, 20, 20] x) => (float[] y) { a = Conv <pads = [1, 1, 1, 1]> (x, w)  y = Relu (a) }"
    x = normal(40, 32, 20, 20) * (normal(40, 1, 20, 20, seed=1) > 1.7) * 1000
    run = passing(save(model(text, w=(32, 32, 3, 3)), tmp_path), {"x": x}, "host", iterations=1)
    assert run.outputs["y"][run.expected["y"] == 0].any()
