"""What an int8 run must show to pass. The integer reference stands in for the device, which gives the same bits."""

from dataclasses import replace

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.checking.clipping import Clipping
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from hexrig_kernels.networks.graph.quantization import Quantization
from support import onnx_models
from support.onnx_models import imported, model, normal

HOST = hexrig.Target.parse("host")


def review(proto, **arguments):
    workload = onnx_model(imported(proto), HOST, precision="int8", **arguments)
    return workload.review(workload.reference())


def pictures(count, side, seed=0):
    """Smooth shapes with fine grain on top, from 0 to about 1."""
    y, x = np.ogrid[:side, :side]
    phases = 6 * normal(count, 1, 1, 1, seed=seed)
    return (0.5 + 0.4 * np.sin(x / 40 + y / 60 + phases) + 0.01 * normal(count, 1, side, side)).astype(np.float32)


def pointwise(weights, bias, then="Identity"):
    text = f"(float[N, 12, 5, 6] x) => (float[] y) {{ a = Conv (x, w, b)  y = {then} (a) }}"
    return model(text, w=normal(6, 12, 1, 1) * np.float32(weights).reshape(-1, 1, 1, 1), b=np.float32(bias))


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("then", ["Identity", "Relu"])
def test_a_small_channel_beside_large_ones_is_not_lost_unnoticed(count, then):
    proto = pointwise([90, 90, 90, 90, 0.05, 90], [200, 0, 0, 50, 0.4, 0], then)
    assert review(proto, x=normal(count, 12, 5, 6)).failure is None
    found = review(proto, x=normal(count, 12, 5, 6), narrow="*")
    assert found.metrics["float_distance"] < 0.05
    assert "at [:, 4, :, :]" in found.failure


@pytest.mark.parametrize("count", [1, 3, 12])
def test_offsets_do_not_hide_that_the_variation_is_lost(count):
    found = review(pointwise([0.1] * 6, [-900, -400, 100, 300, 700, 1000]), x=normal(count, 12, 5, 6), narrow="*")
    assert found.metrics["float_distance"] < 0.05
    assert "from input to input" in found.failure


def test_a_pattern_over_the_positions_does_not_hide_that_either():
    proto = model("(float[N, 1, 6, 6] x) => (float[] y) { y = Add (x, pattern) }", pattern=normal(6, 6) * 2000)
    assert "from input to input" in review(proto, x=normal(10, 1, 6, 6, seed=1)).failure


def test_an_output_is_not_blind_to_a_small_feature_of_the_input():
    proto = model("(float[N, 4] x) => (float[] y) { y = Mul (x, k) }", k=np.float32([1e-3, 1e-3, 1e-3, 0.2]))
    assert "at [:, 3]" in review(proto, x=normal(40, 4) * np.float32([1e3, 1e3, 1e3, 1])).failure


def test_inputs_that_differ_by_less_than_a_unit_give_a_constant_output():
    proto = model("(float[N, 8] x) => (float[] y) { y = MatMul (x, w) }", w=(8, 5))
    assert "as a whole" in review(proto, x=500 + normal(20, 8) / 10).failure


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(("detour", "passes"), [(0.5, True), (7, False)])
def test_an_image_must_keep_its_detail(count, detour, passes):
    """The hidden layer carries the picture on top of an offset, which leaves it few of the 256 values."""
    text = "(float[N, 1, 48, 48] x) => (float[] y) { a = Conv (x, one, up)  y = Conv (a, one, down) }"
    proto = model(text, one=np.ones((1, 1, 1, 1), np.float32), up=np.float32([detour]), down=np.float32([-detour]))
    assert review(proto, x=pictures(count, 48)).failure is None
    found = review(proto, x=pictures(count, 48), narrow="*")
    assert found.metrics["float_distance"] < 0.3
    assert found.failure is None if passes else "between neighbours" in found.failure


def test_large_values_of_a_joined_output_do_not_hide_the_loss_of_small_ones():
    text = """(float[16, 4] x, float[16, 20] s) => (float[] y) {
        boxes = Relu (x)  scores = Sigmoid (s)  joined = Concat <axis = 1> (boxes, scores)  y = Transpose (joined) }"""
    assert review(model(text), x=normal(16, 4), s=normal(16, 20, seed=1), narrow="*").failure is None
    assert "ruined" in review(model(text), x=normal(16, 4) * 640, s=normal(16, 20, seed=1), narrow="*").failure
    assert review(model(text), x=normal(16, 4) * 640, s=normal(16, 20, seed=1)).failure is None


@pytest.fixture
def calibration(tmp_path):
    np.save(tmp_path / "examples.npy", normal(50, 24, seed=5))
    return tmp_path / "examples.npy"


def perceptron():
    text = "(float[N, 24] x) => (float[] y) { a = MatMul (x, v)  b = Relu (a)  y = MatMul (b, w) }"
    return model(text, v=(24, 24), w=(24, 7))


def test_inputs_outside_the_calibrated_range_fail(calibration):
    assert review(perceptron(), x=normal(20, 24), calibration=calibration).failure is None
    found = review(perceptron(), x=2.4 * normal(20, 24), calibration=calibration)
    assert found.metrics["float_distance"] < 0.5
    assert "'x' lies outside the calibrated range" in found.failure


def test_one_clipped_input_among_many_fails():
    x = normal(3000, 24)
    x[2000] *= 5
    assert "In call 2000" in review(perceptron(), x=x).failure


def test_a_tensor_of_few_values_has_room_for_larger_ones(calibration):
    text = "(float[N, 24] x) => (float[] y) { total = MatMul (x, ones)  a = LeakyRelu (total)  y = MatMul (a, w) }"
    largest, proto = np.load(calibration).sum(1).max(), model(text, ones=np.ones((24, 9), np.float32), w=(9, 3))
    x = np.float32(np.linspace(0, 1.8 * largest / 24, 20)[:, None] * np.ones(24))
    assert review(proto, x=x, calibration=calibration).metrics["clipped"] == 0


def test_a_clipped_tensor_is_named_though_the_input_is_in_range(calibration):
    text = "(float[N, 24] x) => (float[] y) { total = MatMul (x, ones)  a = LeakyRelu (total)  y = MatMul (a, w) }"
    proto = model(text, ones=np.ones((24, 48), np.float32), w=(48, 3))
    assert (
        "The tensor 'total' lies outside"
        in review(proto, x=normal(30, 1) / 1.5 + normal(30, 24) / 9, calibration=calibration).failure
    )


def test_a_clipped_tensor_is_not_blamed_for_another_error(calibration):
    text = """(float[N, 24] x) => (float[] y) {
        total = MatMul (x, ones)  a = LeakyRelu (total)  b = MatMul (a, faint)  c = MatMul (x, w)  y = Add (b, c) }"""
    proto = model(text, ones=np.ones((24, 48), np.float32), faint=normal(48, 3) / 1000, w=(24, 3))
    x = normal(30, 1) / 1.5 + normal(30, 24) / 9
    workload = onnx_model(imported(proto), HOST, precision="int8", x=x, calibration=calibration)
    y = workload.reference()["y"]
    found = workload.review({"y": y + 0.12 * y.std() * normal(*y.shape, seed=3)})
    assert found.metrics["clipped"] > 0.25
    assert found.metrics["float_distance"] > 0.1
    assert found.failure is None


def test_clipping_that_the_output_does_not_feel_is_harmless(calibration):
    proto = model("(float[N, 24] x) => (float[] y) { y = HardSigmoid <alpha = 0.3> (x) }")
    found = review(proto, x=3 * normal(20, 24), calibration=calibration)
    assert found.metrics["clipped"] > 0.25
    assert found.failure is None


@pytest.mark.parametrize("count", [1, 2, 3, 9, 40])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (onnx_models.classifier, (3, 12, 11)),
        (perceptron, (24,)),
        # A channel that is nearly always off, and a class that never comes up.
        (lambda: pointwise([1] * 6, [0, 0, -9, 0, -12, 1], "Relu"), (12, 5, 6)),
        (lambda: pointwise([0.3] * 6, [-2, -3, -14, -1, -9, -2], "Sigmoid"), (12, 5, 6)),
    ],
)
def test_a_sound_network_passes_with_any_number_of_inputs(make, shape, count):
    assert review(make(), x=normal(count, *shape, seed=count)).failure is None
    assert review(make(), count=count).failure is None


def test_a_single_result_is_judged_by_how_much_it_could_vary(calibration):
    proto = model("(float[N, 24] x) => (float[] y) { y = MatMul (x, w) }", w=np.ones((24, 1), np.float32))
    x = normal(1, 24)
    assert review(proto, x=x - x.mean()).failure is None
    assert review(proto, x=x + 9, calibration=calibration).failure


@pytest.mark.parametrize("largest", [1, 10_000])
def test_one_value_is_too_little_to_judge_by_so_the_calibration_inputs_count(tmp_path, largest):
    scales = np.float32([largest] + [1] * 15)
    text = "(float[N, 16] x) => (float[] y) { y = Gemm (x, w, b) }"
    np.save(tmp_path / "x.npy", normal(64, 16) * scales)
    proto = model(text, w=normal(16, 1, seed=1) / scales[:, None], b=np.float32([20]))
    found = review(proto, x=tmp_path / "x.npy", count=1, calibration=tmp_path / "x.npy")
    assert "has ruined" in found.failure if largest > 1 else found.failure is None


def test_a_few_inputs_that_vary_far_more_than_noise_does_are_no_alarm():
    proto = model("(float[N, 1, 800, 800] x) => (float[] y) { y = GlobalAveragePool (x) }")
    levels = np.float32([0, 1, -0.6325, -0.3675]).reshape(-1, 1, 1, 1)
    assert review(proto, x=np.broadcast_to(levels, (4, 1, 800, 800)).copy()).failure is None


@pytest.mark.parametrize("by_channel", [False, True])
def test_the_share_that_is_clipped_counts_both_ends_of_every_channel(by_channel):
    graph = onnx_models.bound(pointwise([1, 2, 3, 1, 2, 3], [0] * 6), x=normal(1, 12, 5, 6)).graph
    inputs, output = {"x": normal(9, 1, 12, 5, 6)}, graph.outputs["y"]
    gains = np.linspace(0.2, 1, 6).reshape(1, 6, 1, 1) if by_channel else None
    tensors = {**graph.tensors, output: replace(graph.tensors[output], quantization=Quantization(0.04, 55, 8, gains))}
    found = Clipping(graph, replace(graph, tensors=tensors, quantized=True), inputs)
    exact, share = found.outputs["y"], gains if by_channel else 1
    cut = exact - exact.clip(-55 * 0.04 * share, 200 * 0.04 * share)
    assert found.of_tensors()[output] == pytest.approx(np.sqrt(np.mean(cut**2)) / exact.std(), 1e-4)
