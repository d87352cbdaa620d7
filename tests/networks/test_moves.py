"""Transpose, Reshape, Slice, Pad and Concat as HVX code, and the floats that end a network."""

import numpy as np
import pytest

import hexrig
from hexrig_kernels.hvx.floats import byte_numbers
from hexrig_kernels.networks.codegen.kernels.moves import Dequantize, DequantizeBytes
from hexrig_kernels.networks.codegen.reordering import reorder
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, normal, save
from support.operators import kernel_output

MOVES = """(float[2, 131, 12] x) => (float[] turned, float[] joined, float[] odd) {
    turned = Transpose <perm = [2, 0, 1]> (x)
    padded = Pad (x, pads)  cut = Slice (x, three, eleven, two)  joined = Concat <axis = 2> (cut, padded)
    odd = Slice (x, three, eleven, two, two)
}"""
NUMBERS = {"pads": np.array([0, 0, 2, 0, 0, 3]), "two": np.array([2]), "three": np.array([3]), "eleven": np.array([11])}


def test_moves_take_far_fewer_packets_than_they_have_values(tmp_path):
    run = hexrig.run(save(model(MOVES, **NUMBERS), tmp_path), {"x": normal(2, 131, 12)})
    assert run.result.status == "passed", run.result.error
    assert run.result.packets < sum(output.size for output in run.outputs.values())


def test_a_reshape_keeps_the_stored_order_where_its_axes_allow():
    def calls(shape):
        text = """(float[1, 6, 8, 4] x) => (float[] y) {
            a = Transpose <perm = [0, 3, 1, 2]> (x)  b = Reshape (a, shape)  y = Transpose <perm = [2, 0, 1]> (b)
        }"""
        proto = imported(model(text, shape=np.array(shape)))
        layers = onnx_model(proto, hexrig.Target.parse("hexagon"), x=normal(1, 6, 8, 4)).layers
        return [name for names in layers.values() for name in names]

    assert calls([2, 2, 48]) == ["y.dequantize"]
    assert "a.transpose" in calls([2, 4, 24])


@pytest.mark.parametrize("seed", range(40))
def test_the_planned_calls_give_the_wanted_order(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.permutation([*random.choice([2, 3, 4, 6], 3), random.integers(2, 300)]).tolist())
    wanted, values = random.permutation(4).tolist(), random.integers(0, 256, shape, np.uint8)
    moved = values
    for step in reorder(shape, range(4), wanted, 1, hvx=True):
        places = getattr(step.kernel, "places", (1, 0, 2))
        axes = len(places) - 1 - np.argsort(places)[::-1]
        moved = moved.ravel().view(f"u{step.itemsize}").reshape(step.source).transpose(axes)
        assert moved.shape == step.result
    assert moved.tobytes() == values.transpose(wanted).tobytes()


@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 77), (np.uint16, 40_001)])
def test_every_integer_becomes_the_float_that_a_cpu_makes_of_it(dtype, zero):
    values = np.arange(np.iinfo(dtype).max + 1, dtype=dtype)
    # The second has ties to round, and the third a carry into the exponent.
    for scale in np.array([0.0123457, 1 + 2**-23, 2 / 3 - 2**-24], np.float32):
        expected = ((values.astype(np.float32) - zero) * scale).view(np.uint32)
        general = [values, scale.view(np.uint32)[None], np.array([zero], np.uint32)]
        assert np.array_equal(kernel_output(Dequantize(), general, expected), expected)
        if dtype == np.uint8:
            found = kernel_output(DequantizeBytes(), [values, byte_numbers(zero, scale)], expected)
            assert np.array_equal(found, expected)
