"""16-bit tensors, scales for each channel, and the choice among them."""

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from hexrig_kernels.networks.graph.evaluation import evaluate, quantized_inputs
from hexrig_kernels.networks.ops.shared.curve import Gate
from hexrig_kernels.networks.passes.bias_correction import with_corrected_biases
from hexrig_kernels.networks.passes.calibration import calibrate
from hexrig_kernels.networks.passes.precision import choose_precision
from hexrig_kernels.networks.passes.quantizing import quantize
from hexrig_kernels.networks.passes.ranges import Form
from support.onnx_models import assortment, bound, classifier, imported, model, normal, onnx_runtime, save

HOST = hexrig.Target.parse("host")


def outputs(graph, inputs):
    return evaluate(graph, quantized_inputs(graph, inputs))


def rounded_inputs(graph, inputs):
    """The real values that the graph's own inputs stand for, so that their rounding does not count."""
    given = quantized_inputs(graph, inputs)
    return {name: graph.quantization(tensor).dequantize(given[name]) for name, tensor in graph.inputs.items()}


def error(graph, quantized, inputs):
    actual, exact = outputs(quantized, inputs), evaluate(graph, rounded_inputs(quantized, inputs))
    return max(distance(actual[name], exact[name]) for name in exact)


def uneven_block(channels=40, side=9):
    """An inverted residual whose hidden channels differ in size by up to 400 times, as MobileNetV3's do."""
    sizes = np.geomspace(0.05, 20, channels, dtype=np.float32).reshape(-1, 1, 1, 1)
    text = f"""(float[N, 8, {side}, {side}] x) => (float[] y) {{
        [expand] a = Conv (x, w1)  [swish] b = HardSwish (a)
        [depthwise] c = Conv <group = {channels}, pads = [1, 1, 1, 1]> (b, w2)  d = Relu (c)
        peaks = MaxPool <kernel_shape = [2, 2]> (d)
        [mean] e = GlobalAveragePool (peaks)  [gate] f = Sigmoid (e)  [excite] g = Mul (d, f)
        [project] h = Conv (g, w3)  i = Add (h, x)  [head] y = Conv (i, w4) }}"""
    weights = {"w1": normal(channels, 8, 1, 1) * sizes / 3, "w2": normal(channels, 1, 3, 3) / sizes / 3}
    return model(text, **weights, w3=normal(8, channels, 1, 1), w4=(5, 8, 1, 1))


def calls(proto, x):
    return bound(proto, x=x[:1]).graph, {"x": x[:, None]}


@pytest.mark.parametrize(
    "function",
    [
        "y = Sigmoid (a)",
        "y = HardSwish (a)",
        "b = Sigmoid (a)  y = Mul (a, b)",
        "y = LeakyRelu (a)",
        "y = Elu (a)",
        "y = Tanh (a)",
        "b = Mul (a, small)  y = Exp (b)",
        "y = Mul (a, a)",
        "y = AveragePool <kernel_shape = [3, 2], strides = [2, 1], pads = [1, 1, 1, 0]> (a)",
        "y = MaxPool <kernel_shape = [2, 3], dilations = [2, 1], pads = [1, 1, 0, 1]> (a)",
        "y = Sub (a, x)",
        "y = Clip (a, low, small)",
    ],
)
@pytest.mark.parametrize("size", [2, 20])
def test_a_wide_function_is_far_more_precise_than_bytes(function, size):
    text = f"(float[N, 1, 30, 30] x) => (float[] y) {{ a = Conv (x, w)  {function} }}"
    constants = {"w": np.full((1, 1, 1, 1), size, np.float32), "small": np.float32(0.5 / size), "low": np.float32(-1)}
    graph, inputs = calls(model(text, **constants), normal(2, 1, 30, 30))
    assert error(graph, choose_precision(graph, inputs, wide="*").graph, inputs) < 0.002


@pytest.mark.parametrize("form", [Form(True, False), Form(False, True), Form(True, True)])
@pytest.mark.parametrize(
    ("make", "shapes"), [(classifier, {"x": (1, 3, 12, 11)}), (assortment, {"x": (1, 20, 7, 9), "y": (1, 20, 1, 9)})]
)
def test_any_computed_tensor_can_take_any_form(make, shapes, form):
    inputs = {name: normal(4, *shape, seed=len(shape) + len(name)) for name, shape in shapes.items()}
    graph = bound(make(), **{name: each[0] for name, each in inputs.items()}).graph
    statistics = calibrate(graph, inputs).get
    computed = [layer.output for layer in graph.layers if not layer.op.only_moves]
    plain = error(graph, quantize(graph, statistics), inputs)
    for chosen in [computed, *([name] for name in computed)]:
        assert error(graph, quantize(graph, statistics, dict.fromkeys(chosen, form)), inputs) < 2 * plain, chosen


def test_only_the_layers_that_bytes_ruin_are_refined():
    graph, inputs = calls(uneven_block(), normal(16, 8, 9, 9))
    plain, refined = (choose_precision(graph, inputs, narrow=narrow) for narrow in ("*", None))
    unseen = {"x": normal(16, 1, 8, 9, 9, seed=7)}
    assert error(graph, plain.graph, unseen) > 0.1
    assert error(graph, refined.graph, unseen) < 0.04
    assert not refined.graph.quantization(graph.layers[1].output).is_plain
    assert refined.graph.quantization(graph.layers[-2].output).is_plain
    assert "costs an estimated" in refined.notes[-1]


def cancelling():
    """Nearly equal channels, whose large weights must cancel. The input itself is exact in bytes."""
    text = "(float[N, 4, 12, 12] x) => (float[] y) { a = Conv (x, mix)  y = Conv (a, w) }"
    mix = np.float32([[1, 0, 0, 0], [0.7071, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]).reshape(4, 4, 1, 1)
    w = normal(16, 4, 1, 1)
    w[:, 0], w[:, 1] = 700 * w[:, 0], -700 * w[:, 0] / 0.7071
    return model(text, mix=mix, w=w)


def test_weights_that_bytes_ruin_get_16_bits(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (8, 4, 12, 12)).astype(np.float32)
    graph, inputs = calls(cancelling(), x)
    assert error(graph, choose_precision(graph, inputs, wide="*", narrow="*").graph, inputs) > 0.5
    choice = choose_precision(graph, inputs)
    assert error(graph, choice.graph, inputs) < 0.15
    assert "1 have 16-bit weights" in choice.notes[-1]
    assert hexrig.run(save(cancelling(), tmp_path), {"x": x}, target="hexagon").result.status == "passed"


def test_a_bias_makes_up_for_small_values_that_all_round_to_zero():
    text = "(float[N, 8, 12, 12] x) => (float[] y) { a = Relu (x)  y = Conv (a, w) }"
    x = np.random.default_rng(0).uniform(0, 0.4, (8, 8, 12, 12)).astype(np.float32)
    x[:, 0] *= 600
    weights = np.abs(normal(3, 8, 1, 1))
    graph, inputs = calls(model(text, w=weights), x)
    statistics, forms = calibrate(graph, inputs).get, {graph.outputs["y"]: Form(wide=True)}
    corrected = with_corrected_biases(graph, graph, quantize(graph, statistics, forms), inputs)
    before, after = (
        np.abs(np.mean(outputs(quantize(each, statistics, forms), inputs)["y"] - evaluate(graph, inputs)["y"]))
        for each in (graph, corrected)
    )
    assert after < before / 20


def test_a_network_that_bytes_suit_is_left_alone():
    graph, inputs = calls(classifier(), normal(8, 3, 12, 11))
    choice = choose_precision(graph, inputs)
    assert all(tensor.quantization.is_plain for tensor in choice.graph.tensors.values() if tensor.quantization)
    assert not choice.notes


def test_a_user_overrides_a_layer_and_sees_its_error():
    def rows(**options):
        workload = onnx_model(imported(uneven_block()), HOST, precision="int8", x=normal(8, 8, 9, 9), **options)
        lines = [line.split() for line in workload.review(workload.reference()).text.splitlines()]
        return {line[-1]: line[-3:-1] for line in lines}

    narrow, wide = rows(narrow="*"), rows(narrow="*", wide="ex?and,swish,depthwise")
    assert [narrow[name][0] for name in ("expand", "depthwise", "head")] == ["8", "8", "8"]
    assert wide["depthwise"][0] == "16"
    assert wide["project"][0] == "8"
    assert float(wide["depthwise"][1]) < 0.03 < 0.1 < float(narrow["depthwise"][1])
    with pytest.raises(hexrig.UsageError, match=r"wide names the layer 'expnd'.*expand"):
        rows(wide="expnd")
    with pytest.raises(hexrig.UsageError, match="wide is for precision=int8"):
        onnx_model(imported(uneven_block()), HOST, wide="expand")


def test_wide_layers_run_on_hvx(tmp_path):
    proto, x = uneven_block(), normal(4, 8, 9, 9)
    run = hexrig.run(save(proto, tmp_path), {"x": x, "wide": "swish,depthwise,excite"})
    assert run.result.status == "passed", run.result.error
    assert distance(run.outputs["y"], onnx_runtime(proto, x=x)["y"]) < 0.04


def test_small_scores_keep_their_precision_beside_large_boxes(tmp_path):
    text = """(float[1, 16, 8, 8] x) => (float[] y) {
        head = Conv (x, w, b)  scores = Sigmoid (x)  joined = Concat <axis = 1> (head, scores)
        rows = Reshape (joined, shape)  y = Transpose <perm = [0, 2, 1]> (rows) }"""
    sizes = np.float32([90, 90, 0.1, 0.1])
    proto = model(text, w=normal(4, 16, 1, 1) * sizes.reshape(-1, 1, 1, 1), b=5 * sizes, shape=[1, 20, 64])
    x = normal(1, 16, 8, 8)
    run = hexrig.run(save(proto, tmp_path), {"x": x})
    assert run.result.status == "passed", run.result.error
    actual, exact = run.outputs["y"], onnx_runtime(proto, x=x)["y"]
    assert max(distance(actual[..., channel], exact[..., channel]) for channel in range(20)) < 0.025


def test_scales_for_each_channel_run_on_hvx_in_the_blocked_layout(tmp_path):
    text = """(float[N, 8, 6, 6] x) => (float[] y) {
        a = Conv (x, w1)  b = HardSwish (a)  c = Conv <group = 40> (b, w2)  y = Conv (c, w3) }"""
    sizes = np.geomspace(0.3, 20, 40, dtype=np.float32).reshape(-1, 1, 1, 1)
    proto = model(text, w1=normal(40, 8, 1, 1) * sizes / 3, w2=normal(40, 1, 3, 3) / sizes, w3=(8, 40, 1, 1))
    graph, inputs = calls(proto, x := normal(8, 8, 6, 6))
    assert any(isinstance(layer.op, Gate) for layer in choose_precision(graph, inputs).graph.layers)
    run = hexrig.run(save(proto, tmp_path), {"x": x, "layout": "blocked"})
    assert run.result.status == "passed", run.result.error
    assert distance(run.outputs["y"], onnx_runtime(proto, x=x)["y"]) < 0.05
