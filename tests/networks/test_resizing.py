"""Resize and ConvTranspose have more combinations of attributes than ONNX's node tests try."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.onnx_models import agrees, model, normal

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


@settings(max_examples=60)
@given(st.sampled_from(["nearest", "linear"]), st.sampled_from(COORDINATES), st.sampled_from(ROUNDINGS), pairs(1, 17))
def test_resize_agrees_with_onnx_runtime(mode, coordinates, rounding, size):
    attributes = f'mode = "{mode}", coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}"'
    text = f"(float[1, 2, 4, 8] x) => (float[] y) {{ y = Resize <{attributes}> (x, , , sizes) }}"
    agrees(model(text, 19, sizes=[1, 2, *size]), x=normal(1, 2, 4, 8))


@settings(max_examples=60)
@given(pairs(1, 4), pairs(1, 3), pairs(1, 2), pairs(0, 2), pairs(0, 2), pairs(0, 2), st.sampled_from([1, 2, 4]))
def test_conv_transpose_agrees_with_onnx_runtime(filters, strides, dilations, before, after, extra, groups):
    assume(np.less(extra, strides).all())
    attributes = f"strides = {strides}, dilations = {dilations}, pads = {before + after}, output_padding = {extra}"
    text = f"(float[2, 4, 5, 6] x) => (float[] y) {{ y = ConvTranspose <{attributes}, group = {groups}> (x, w, b) }}"
    agrees(model(text, w=(4, 3, *filters), b=(3 * groups,)), x=normal(2, 4, 5, 6))


@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 9), ("Resize", 10), ("Resize", 11)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_opsets_keep_their_own_coordinates(kind, opset, mode):
    operands = "x, roi, scales" if opset > 10 else "x, scales"
    text = f'(float[1, 2, 4, 6] x) => (float[] y) {{ y = {kind} <mode = "{mode}"> ({operands}) }}'
    # Only enlargements: opset 10 does not say how a reduction rounds, and runtimes differ.
    scales = np.float32([1, 1, 3, 1.5])
    agrees(model(text, opset, scales=scales, roi=np.float32([])), x=normal(1, 2, 4, 6))
