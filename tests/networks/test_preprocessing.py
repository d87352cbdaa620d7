"""Images reach a network as interleaved bytes, and give what the model gives for the normalised values."""

import json

import numpy as np
import pytest
from PIL import Image

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, onnx_runtime

HOST = hexrig.Target.parse("host")
RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
CONV = "Conv <pads = [1, 0, 2, 1], strides = [2, 1]>"
# Each model, whether its input is NCHW, and the layers that do any work.
MODELS = {
    f"(float[1, 3, 6, 8] x) => (float[] y) {{ y = {CONV} (x, w) }}": (True, {"Border", "Conv"}),
    f"""(float[1, 6, 8, 3] x) => (float[] y) {{
        a = Sub (x, m)  b = Transpose <perm = [0, 3, 1, 2]> (a)  y = {CONV} (b, w) }}""": (False, {"Border", "Conv"}),
    "(float[3, 6, 8] x) => (float[] y) { y = Tanh (x) }": (True, {"Affine", "Select", "Tanh"}),
}
SETTINGS = [
    ({}, 0, 255),
    ({"image_mean": "127", "image_std": "128"}, 127, 128),
    ({"image_mean": "0.5", "image_std": "0.5", "passed_as": "bgr"}, 127.5, 127.5),
    ({"image_mean": "104,117,123", "channel_order": "bgr"}, [104, 117, 123], 1),
    ({"normalize": "imagenet", "fit": "stretch"}, [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
]


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


@pytest.mark.parametrize(("settings", "mean", "deviation"), SETTINGS, ids=range(len(SETTINGS)))
@pytest.mark.parametrize("text", MODELS, ids=range(len(MODELS)))
def test_the_normalisation_is_folded_in(picture, text, settings, mean, deviation):
    proto, (channels_first, working) = model(text, w=(4, 3, 3, 3), m=(3,)), MODELS[text]
    workload = onnx_model(imported(proto), HOST, images=picture, **settings)
    passed = RGB[..., ::-1] if settings.get("passed_as") else RGB
    np.testing.assert_array_equal(workload.inputs["x"].squeeze(), passed, strict=True)
    x = np.float32(((RGB[..., ::-1] if "channel_order" in settings else RGB) - np.array(mean)) / deviation)
    x = (x.transpose(2, 0, 1) if channels_first else x).reshape(imported(proto).inputs[0].one)
    expected, outputs = onnx_runtime(proto, x=x)["y"], workload.reference()
    np.testing.assert_allclose(outputs["y"], expected, atol=1e-5 * np.abs(expected).max())
    listed = {line.split()[1] for line in workload.review(outputs).text.splitlines() if line.startswith("%")}
    assert listed <= working | {"Input", "Transpose"}


def test_an_app_is_told_to_pass_pixels_unless_it_asks_for_the_models_values(picture):
    read, told = imported(model(next(iter(MODELS)), w=(4, 3, 3, 3))), {}
    for passing in "rgb", "values":
        workload = onnx_model(read, HOST, images=picture, normalize="imagenet", precision="int8", passed_as=passing)
        told[workload.tensors["x"].layout] = set(json.loads(workload.assets["inputs.json"])["x"])
    assert told == {"NHWC": {"pixels"}, "NCHW": {"scale", "zero"}}


def test_crop_stretch_and_letterbox(tmp_path):
    Image.fromarray(np.repeat(np.uint8([[10, 50, 50, 200]] * 8), 4, 1)).save(tmp_path / "wide.png")
    read = imported(model("(float[1, 1, 8, 8] x) => (float[] y) { y = Conv (x, w) }", w=(2, 1, 3, 3)))

    def passed(**settings):
        return onnx_model(read, HOST, images=tmp_path / "wide.png", **settings).inputs["x"].squeeze()

    assert (passed() == 50).all()
    assert (passed(fit="stretch")[:, [0, 4, 7]] == [10, 50, 200]).all()
    boxed = passed(fit="letterbox", letterbox_fill=114)
    assert (boxed[[0, 1, 6, 7]] == 114).all()
    assert (boxed[2:6, [0, 4, 7]] == [10, 50, 200]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_mean": "1,2"}, "image_mean must be one number, or 3"),
        ({"image_std": "0"}, "image_std must be above 0"),
        ({"image_std": "nan"}, "image_std must be one number"),
        ({"fit": "stretch", "crop_share": 0.5}, "crop_share is for fit=crop"),
        ({"letterbox_fill": 114}, "letterbox_fill is for fit=letterbox"),
        ({"images": None, "fit": "stretch"}, "fit=stretch is for image files"),
    ],
    ids=range(6),
)
def test_settings_that_make_no_sense_are_refused(picture, settings, message):
    with pytest.raises(hexrig.UsageError, match=message):
        onnx_model(imported(model(next(iter(MODELS)), w=(4, 3, 3, 3))), HOST, **{"images": picture} | settings)
