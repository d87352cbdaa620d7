"""ONNX's other quantised forms, and inputs and outputs that are integers."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, normal, onnx_runtime, save

HOST = hexrig.Target.parse("host")
NETWORK = """(float[1, 3, 8, 8] x) => (float[1, 5] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  b = LeakyRelu <alpha = 0.2> (a)  c = Sigmoid (a)  d = Mul (b, c)
    e = Add (d, a)  f = Concat <axis = 1> (e, b)  g = AveragePool <kernel_shape = [2, 2]> (f)
    h = MaxPool <kernel_shape = [2, 2]> (g)  i = GlobalAveragePool (h)  j = Flatten (i)  k = MatMul (j, w2)
    l = Gemm <transB = 1> (k, w3, b3)  y = Softmax (l) }"""
Format, Type = quantization.QuantFormat, quantization.QuantType
# Without a reduced range, ONNX Runtime's products of uint8 and int8 saturate on some x86 processors.
FORMS = {
    "QLinearConcat": {
        "quant_format": Format.QOperator,
        "activation_type": Type.QUInt8,
        "per_channel": True,
        "reduce_range": True,
    },
    "QGemm": {"quant_format": Format.QOperator, "activation_type": Type.QInt8},
    "com.microsoft": {"extra_options": {"UseQDQContribOps": True}},
    "QuantizeLinear": {"activation_type": Type.QUInt16, "extra_options": {"UseQDQContribOps": True}},
    "DequantizeLinear": {"activation_type": Type.QInt16, "per_channel": True},
}


def reference(proto, **arguments):
    return onnx_model(imported(proto), HOST, **arguments).reference()


@pytest.mark.parametrize(("sign", "options"), FORMS.items(), ids=range(len(FORMS)))
def test_each_form_that_onnx_runtime_writes_gives_its_results(tmp_path, sign, options):
    inputs = normal(8, 1, 3, 8, 8) + 2 * normal(8, 1, 3, 1, 1, seed=1)
    calls = iter({"x": x} for x in inputs)
    reader = type("Reader", (), {"get_next": lambda self: next(calls, None)})()
    is_wide = "16" in options.get("activation_type", Type.QInt8).name
    # Pools work on 8 bits, which would hide what 16 gain.
    text = NETWORK.replace("Flatten (i)", "Flatten (f)") if is_wide else NETWORK
    proto = model(text, w1=(6, 3, 3, 3), b1=(6,), w2=normal(768, 7) / 28 if is_wide else (12, 7), w3=(5, 7), b3=(5,))
    proto.opset_import.pop()
    quantization.quantize_static(save(proto, tmp_path), tmp_path / "quantized.onnx", reader, **options)
    proto = onnx.load(tmp_path / "quantized.onnx")
    assert any(sign in (node.op_type, node.domain) for node in proto.graph.node)
    workload = onnx_model(imported(proto), HOST, x=inputs)
    theirs = np.concatenate([onnx_runtime(proto, x=x)["y"] for x in inputs])
    np.testing.assert_allclose(workload.reference()["y"], theirs, atol=0.001 if is_wide else 0.012)
    assert workload.cannot_export is None


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_bytes_in_and_classes_out(precision):
    text = """(uint8[1, 6, 6, 3] x) => (uint8[] grey, int64[] classes) {
        a = Cast <to = 1> (x)  b = Mul (a, half)  grey = Cast <to = 2> (b)
        classes = ArgMax <axis = -1, keepdims = 0> (x) }"""
    proto, x = model(text, half=np.float32(0.5)), np.random.default_rng(0).integers(0, 256, (1, 6, 6, 3), np.uint8)
    ours, theirs = reference(proto, x=x, precision=precision), onnx_runtime(proto, x=x)
    for name, expected in theirs.items():
        np.testing.assert_array_equal(ours[name], expected, strict=True)


def test_arithmetic_on_integers_is_refused():
    proto = model("(uint8[4] x) => (uint8[] y) { y = Div (x, x) }")
    with pytest.raises(hexrig.UsageError, match="Div: it computes on integers"):
        reference(proto, x=np.ones(4, np.uint8))
