"""Softmax and the product of two activations, in quantised networks."""

import numpy as np
import pytest
import scipy.special

import hexrig
from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.ops.softmax import FixedSoftmax
from hexrig_kernels.softmax.arithmetic import Encoding, softmax_reference
from support.onnx_models import model, normal, onnx_runtime, save
from support.operators import kernel_output

ENCODINGS = [Encoding(8, 8, 700.0, 3), Encoding(8, 8, 9000.0), Encoding(16, 16, 65535.0), Encoding(16, 32)]


def logits(encoding, *shape):
    top = 2**encoding.input_bits - 1
    return np.random.default_rng(0).integers(0, top + 1, shape).astype(f"uint{encoding.input_bits}"), 14 / top


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("classes", [2, 197])
def test_every_encoding_is_near_the_exact_probabilities(encoding, classes):
    values, scale = logits(encoding, 50, classes)
    exact, found = scipy.special.softmax(values * scale, axis=-1), softmax_reference(values, scale, encoding)
    if encoding.is_float:
        np.testing.assert_allclose(found, exact, rtol=2e-3, atol=2e-9)
        np.testing.assert_allclose(found.sum(-1), 1, atol=1e-4)
    else:
        expected = np.minimum(exact * encoding.gain + encoding.zero, 2**encoding.output_bits - 1)
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=0.8)


@pytest.mark.parametrize(("encoding", "shape"), [(ENCODINGS[1], (2, 3, 150)), (ENCODINGS[2], (3, 150))])
def test_the_fine_encodings_give_the_references_bits(encoding, shape):
    values, scale = logits(encoding, *shape)
    expected = np.moveaxis(softmax_reference(np.moveaxis(values, 1, -1), scale, encoding), -1, 1)
    assert np.array_equal(kernel_output(FixedSoftmax(scale, encoding), [values], expected), expected)


@pytest.mark.parametrize("target", ["hexagon", "host"])
def test_attention_whose_keys_broadcast(tmp_path, target):
    proto = model(
        """(float[2, 70, 30] q, float[1, 37, 30] k) => (float[] y) {
            t = Transpose <perm = [0, 2, 1]> (k)  s = MatMul (q, t)  u = Mul (s, factor)
            p = Softmax (u)  y = MatMul (p, k)
        }""",
        factor=np.float32(0.2),
    )
    inputs = {"q": normal(2, 70, 30), "k": normal(1, 37, 30, seed=1)}
    run = hexrig.run(save(proto, tmp_path), {**inputs, "precision": "int8", "narrow": "*"}, target=target, iterations=1)
    assert run.result.status == "passed", run.result.error
    assert distance(run.outputs["y"], onnx_runtime(proto, **inputs)["y"]) < 0.1
    assert target == "host" or run.result.packets < 18_000
