"""Cheaper arithmetic that quantising picks by itself: shifts in place of products, and gates in 16 bits."""

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from hexrig_kernels.networks.ops.shared.wide import Scaling
from hexrig_kernels.networks.passes.calibration import calibrate
from hexrig_kernels.networks.passes.quantizing import quantize
from hexrig_kernels.requantize import Method
from support.onnx_models import bound, model, normal, save
from support.operators import passing


def test_the_shallower_a_layer_the_cheaper_its_scaling(tmp_path):
    text = """(float[1, 16, 12, 12] x) => (float[] y) {
        [late] a = Conv (x, wa)  [lone] b = Conv (a, wb)  [product] c = Conv (b, wc)  y = Conv (c, wy)
    }"""
    path = save(model(text, wa=(96, 16, 1, 1), wb=(224, 96, 1, 1), wc=(32, 224, 1, 1), wy=(8, 32, 1, 1)), tmp_path)
    workload = onnx_model(path, hexrig.Target.parse("hexagon"))
    params = {layer: workload.parts[name].params for name, layers in workload.layers.items() for layer in layers}
    methods = [params[name]["method"] for name in ("late", "lone", "product")]
    assert methods == [Method.LATE_SHIFT, Method.SHIFT, Method.PRODUCT]
    assert passing(path, {}).result.metrics["float_distance"] < 0.05


@pytest.mark.parametrize(("channels", "layout"), [(24, "dense"), (160, "dense"), (72, "blocked")])
def test_a_gate_scales_each_channel(tmp_path, channels, layout):
    text = """(float[2, 8, 13, 9] x) => (float[] y) {
        a = Conv (x, wa)  b = GlobalAveragePool (a)  c = Conv (b, wc)  d = Sigmoid (c)  e = Mul (d, a)  y = Conv (e, wy)
    }"""
    weights = {"wa": (channels, 8, 1, 1), "wc": 9 * normal(channels, channels, 1, 1), "wy": (8, channels, 1, 1)}
    gated = model(text, **weights)
    binding = bound(gated, x=normal(2, 8, 13, 9))
    graph = quantize(binding.graph, calibrate(binding.graph, binding.inputs).get)
    (scaling,) = (layer for layer in graph.layers if isinstance(layer.op, Scaling))
    assert graph.quantization(scaling.inputs[1]).scale == pytest.approx(1 / 255)
    run = passing(save(gated, tmp_path), {"layout": layout, "narrow": "*"})
    assert np.array_equal(run.outputs["y"], run.expected["y"])
    assert run.result.metrics["float_distance"] < 0.1
