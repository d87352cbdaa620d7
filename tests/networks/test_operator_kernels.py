"""The operators that have kernels of their own, in one model: right in both precisions, and HVX code in int8."""

from functools import partial

import numpy as np

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, normal, onnx_runtime

TEXT = """(float[40, 200] x, int64[40] tokens) => (float[] norm, float[] power, float[] picked, int64[] best) {
    rows = Gather (table, tokens)
    norm = LayerNormalization (x, gamma, beta)
    larger = Resize <mode = "linear"> (rows, , scales)
    picked = Gather (larger, order)
    best = ArgMax <select_last_index = 1> (x)
    bent = PRelu (x, slopes)
    base = Erf (x)
    above = Add (base, two)
    exponent = Tanh (bent)
    power = Pow (above, exponent) }"""
WEIGHTS = {
    "table": normal(9, 200, seed=3),
    "gamma": np.linspace(0.5, 2, 200, dtype=np.float32),
    "beta": (200,),
    "scales": np.float32([1.7, 1]),
    "order": [i * i % 68 for i in range(50)],
    "slopes": np.linspace(0.3, 0.9, 200, dtype=np.float32),
    "two": np.float32(2),
}
INPUTS = {"x": normal(40, 200), "tokens": np.arange(40) * 7 % 18 - 9}


def check(run, tolerance):
    assert run.result.status == "passed", run.result.error
    for name, expected in onnx_runtime(model(TEXT, 20, **WEIGHTS), **INPUTS).items():
        if name == "best":
            assert (run.outputs[name] == expected).mean() > 1 - 3 * tolerance
        else:
            assert np.std(run.outputs[name] - expected) < tolerance * expected.std()


def workload():
    return partial(onnx_model, imported(model(TEXT, 20, **WEIGHTS)))


def test_float32():
    check(hexrig.run(workload(), INPUTS, target="host", iterations=1), 1e-6)


def test_int8_takes_less_than_a_packet_a_value_in_every_layer():
    run = hexrig.profile(workload(), INPUTS)
    check(run, 0.04)
    layers = {layer.name.partition("#")[0]: layer for layer in run.result.profile.layers}
    for name in "rows", "norm", "larger", "picked", "best", "bent", "power":
        assert layers[name].packets < INPUTS["x"].size, name
        assert layers[name].hvx_packets > layers[name].packets / 10, name
