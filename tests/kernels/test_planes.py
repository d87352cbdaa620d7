"""Convolutions whose lanes hold pixels."""

import pytest

import hexrig
from hexrig_kernels.convolution.choice import Overrides
from hexrig_kernels.convolution.planes import Planes, Storage
from hexrig_kernels.convolution.plans import choose_plan
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from hexrig_kernels.requantize import Method, Residual
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from support.convolutions import check
from support.onnx_models import model, save
from support.operators import passing

HVX = DotProduct.of(hexrig.Target.parse("hexagon"))
PIXELS = Overrides(lanes="pixels")

PATHS = {
    "a list of pixels": (Convolution(Shape(40, 19, 11), 7, blocked_input=True), None, lambda p: p.is_flat),
    "stored from the last pass": (Convolution(Shape(32, 19, 15), 16), Residual(0.7, 9), lambda p: p.stores_turns),
    "padded rows": (
        Convolution(Shape(12, 21, 7, 2), 18, Window.square(3, 1, 2, 2), 3),
        Residual(0.7, 9),
        lambda p: not p.copies_pixels,
    ),
    "a stride, and groups inside words": (
        Convolution(Shape(15, 17, 9), 35, Window.square(3, 2, 1), 5, blocked_output=True),
        None,
        lambda p: p.copies_pixels and p.phases == (2, 2),
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_each_path(path):
    conv, residual, is_taken = PATHS[path]
    assert is_taken(choose_plan(conv, HVX, Storage(wide_results=bool(residual)), PIXELS))
    check(conv, residual=residual, overrides=PIXELS, method=Method.PRODUCT if conv.groups == 1 else Method.LATE_SHIFT)


@pytest.mark.parametrize(
    ("conv", "wanted"),
    [
        (Convolution(Shape(64, 40, 30), 8), True),
        (Convolution(Shape(256, 28, 28), 256, Window.square(3, 1, 1), 32), True),
        (Convolution(Shape(64, 56, 56), 64), False),
    ],
)
def test_pixels_fill_the_lanes_where_channels_would_not(conv, wanted):
    assert isinstance(choose_plan(conv, HVX, Storage()), Planes) == wanted


def test_tiny_groups_take_a_few_times_their_limit():
    layer = {"channels": 32, "out_channels": 32, "groups": 8, "width": 28, "height": 28, "pad": 1}
    result = passing("conv", layer).result
    assert result.packets < 3.5 * result.limit


def test_a_network_takes_and_gives_nchw_without_a_transposition(tmp_path):
    text = "(float[1, 10, 20, 21] x) => (float[] y) { y = Conv (x, w) }"
    path = save(model(text, w=(6, 10, 1, 1)), tmp_path)
    assert list(onnx_model(path, hexrig.Target.parse("hexagon")).layers.values()) == [["y"], ["y.dequantize"]]
    passing(path)


@pytest.mark.parametrize(("lanes", "message"), [("pixels", "lanes=pixels needs HVX"), ("rows", "lanes must be one of")])
def test_impossible_lanes_are_named(lanes, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("conv", {"lanes": lanes}, target="host")
