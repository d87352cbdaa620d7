"""Bounds on the packets of whole networks on HVX. Packets do not depend on the weights, so these are random."""

import pytest

from support.onnx_models import model, save
from support.operators import passing


def digits():
    """The layers of the ONNX model zoo's MNIST network."""
    return model(
        """(float[1, 1, 28, 28] x) => (float[1, 10] y) {
            a = Conv <auto_pad = "SAME_UPPER"> (x, w1, b1)  b = Relu (a)
            c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
            d = Conv <auto_pad = "SAME_UPPER"> (c, w2, b2)  e = Relu (d)
            f = MaxPool <kernel_shape = [3, 3], strides = [3, 3]> (e)
            g = Flatten (f)  y = Gemm <transB = 1> (g, w3, b3)
        }""",
        w1=(8, 1, 5, 5),
        b1=(8,),
        w2=(16, 8, 5, 5),
        b2=(16,),
        w3=(10, 256),
        b3=(10,),
    )


def bottleneck():
    """A block from the third stage of ResNet-50, with its channels last as they are inside that network."""
    return model(
        """(float[1, 14, 14, 1024] pixels) => (float[] y) {
            x = Transpose <perm = [0, 3, 1, 2]> (pixels)
            a = Conv (x, w1)  b = Relu (a)  c = Conv <pads = [1, 1, 1, 1]> (b, w2)  d = Relu (c)
            e = Conv (d, w3)  f = Add (e, x)  g = Relu (f)  y = GlobalAveragePool (g)
        }""",
        w1=(256, 1024, 1, 1),
        w2=(256, 256, 3, 3),
        w3=(1024, 256, 1, 1),
    )


def inverted_residual():
    """A block from the third stage of MobileNetV2."""
    return model(
        """(float[1, 28, 28, 32] pixels) => (float[] y) {
            x = Transpose <perm = [0, 3, 1, 2]> (pixels)
            a = Conv (x, w1)  b = Relu (a)  c = Conv <group = 192, pads = [1, 1, 1, 1]> (b, w2)  d = Relu (c)
            e = Conv (d, w3)  f = Add (e, x)  y = GlobalAveragePool (f)
        }""",
        w1=(192, 32, 1, 1),
        w2=(192, 1, 3, 3),
        w3=(32, 192, 1, 1),
    )


@pytest.mark.parametrize(("make", "most"), [(digits, 5_500), (bottleneck, 930_000), (inverted_residual, 68_000)])
def test_a_network_stays_within_its_packets(tmp_path, make, most):
    assert passing(save(make(), tmp_path), {}).result.packets <= most
