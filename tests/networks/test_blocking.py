"""Networks that keep the blocked layout between their layers."""

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import model, normal, save
from support.operators import passing


def branches():
    """Every layer that takes slabs. The first Concat is written in place, from mid-vector; the second copies."""
    return model(
        """(float[2, 3, 11, 9] x) => (float[2, 10, 5, 4] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, wa)
            b = Conv (a, wb)
            c = Conv <pads = [1, 1, 1, 1]> (a, wc)
            d = Concat <axis = 1> (b, c)
            e = HardSwish (d)
            f = Conv <group = 72, pads = [1, 1, 1, 1]> (e, wf)
            g = Sub (f, d)
            h = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (g)
            i = Conv (h, wi)
            j = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (i)
            k = Conv (j, wk)
            l = Add (k, i)
            n = GlobalAveragePool (h)  o = Sigmoid (n)  p = Mul (h, o)
            q = Slice (p, start, end, one)  r = Pad (q, pads)
            m = Concat <axis = 1> (l, r)
            y = Conv (m, wy)
        }""",
        wa=(20, 3, 3, 3),
        wb=(32, 20, 1, 1),
        wc=(40, 20, 3, 3),
        wf=(72, 1, 3, 3),
        wi=(32, 72, 1, 1),
        wk=(32, 32, 1, 1),
        wy=(10, 104, 1, 1),
        start=[32],
        end=[70],
        one=[1],
        pads=[0, 0, 0, 0, 0, 34, 0, 0],
    )


def fire(channels):
    return model(
        """(float[1, 16, 27, 27] x) => (float[1, 64, 27, 27] y) {
            a = Conv (x, wa)  b = Conv <pads = [1, 1, 1, 1]> (x, wb)  c = Concat <axis = 1> (a, b)  y = Conv (c, wy)
        }""",
        wa=(channels, 16, 1, 1),
        wb=(64, 16, 3, 3),
        wy=(64, channels + 64, 1, 1),
    )


def layers_of(path, **arguments):
    workload = onnx_model(path, hexrig.Target.parse("hexagon"), **arguments)
    return {layer: workload.parts[name].params for name, layers in workload.layers.items() for layer in layers}


def test_only_the_ends_of_a_blocked_network_are_dense(tmp_path):
    layers = layers_of(save(branches(), tmp_path), layout="blocked")
    ends = {
        name: (params["blocked_input"], params["blocked_output"]) for name, params in layers.items() if name in "abciky"
    }
    assert ends == {"a": (False, True), **dict.fromkeys("bcik", (True, True)), "y": (True, False)}
    assert "m" in layers
    assert "d" not in layers


@pytest.mark.parametrize("target", ["hexagon", "offload", "host"])
def test_a_blocked_network_is_right(tmp_path, target):
    arguments = {"x": normal(2, 3, 11, 9), "layout": "blocked", "precision": "int8"}
    run = passing(save(branches(), tmp_path), arguments, target, iterations=1)
    assert np.array_equal(run.outputs["y"], run.expected["y"])


def test_a_concat_is_blocked_where_that_is_cheaper(tmp_path):
    path = save(fire(64), tmp_path)
    chosen, dense = (passing(path, {"layout": layout}) for layout in ("auto", "dense"))
    assert np.array_equal(chosen.outputs["y"], dense.outputs["y"])
    # A dense Concat loads and stores both parts of each pixel.
    assert chosen.result.packets < dense.result.packets - 4 * 27 * 27


def test_the_last_layer_takes_slabs_and_gives_nchw(tmp_path):
    text = "(float[1, 4, 18, 17] x) => (float[] y) { a = Conv (x, wa)  y = Conv (a, wy) }"
    path = save(model(text, wa=(40, 4, 1, 1), wy=(6, 40, 1, 1)), tmp_path)
    last = layers_of(path, layout="blocked")["y"]
    assert last["blocked_input"]
    assert last["planar_output"]
    run = passing(path, {"layout": "blocked"})
    assert np.array_equal(run.outputs["y"], run.expected["y"])


def test_a_concat_that_would_split_a_slab_stays_dense(tmp_path):
    layers = layers_of(save(fire(48), tmp_path), layout="blocked")
    assert "c" in layers
    assert not layers["y"]["blocked_input"]


def test_floats_are_not_blocked(tmp_path):
    with pytest.raises(hexrig.UsageError, match="layout=blocked is for precision=int8"):
        hexrig.run(save(fire(64), tmp_path), {"layout": "blocked"}, target="host")
