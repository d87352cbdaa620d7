import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.shape import Shape
from support.draws import draws
from support.operators import bytes_, passing, shapes


@st.composite
def arguments(draw):
    shape = draw(shapes)
    stride, pad_width, pad_height = draw(st.integers(1, 4)), draw(st.integers(0, 4)), draw(st.integers(0, 4))
    return vars(shape) | {
        "stride": stride,
        "pad_width": pad_width,
        "pad_height": pad_height,
        "filter_width": draw(st.integers(1, min(shape.width + 2 * pad_width + stride - 1, 7))),
        "filter_height": draw(st.integers(1, min(shape.height + 2 * pad_height + stride - 1, 7))),
        "byte_zero": draw(bytes_),
    }


@draws(4, 23)
@given(arguments())
@example(vars(Shape(1, 1, 1)) | {"pad_width": 0, "pad_height": 0, "filter_width": 1, "filter_height": 1})
@example(vars(Shape(1, 60, 5)) | {"byte_zero": 7})  # runs so short that they are looked up
@example(vars(Shape(700, 4, 3)) | {"byte_zero": 7})  # runs so long that they are loops
@example(vars(Shape(3, 224, 9)) | {"stride": 2, "pad_width": 3, "filter_width": 7, "filter_height": 7})
@example(vars(Shape(160, 45, 5)) | {"stride": 2, "byte_zero": 7})  # read in place between padded edges
@example(vars(Shape(70, 9, 3)) | {"pad_width": 0, "pad_height": 0, "filter_width": 1, "filter_height": 1})
@example(vars(Shape(24, 1999, 2, 2)) | {"stride": 2, "byte_zero": 7})  # rows cut into sections
def test_any_shape_is_exact_on_hexagon(given_arguments):
    passing("im2col", given_arguments)


@pytest.mark.parametrize("target", ["arm", "host"])
@draws(3, 8)
@given(given_arguments=arguments())
def test_any_shape_is_exact_on_a_cpu(target, given_arguments):
    passing("im2col", given_arguments, target)


def test_each_value_comes_from_its_tap_and_a_last_window_may_hang_over():
    sizes = {"channels": 2, "width": 6, "height": 4, "batch": 2, "stride": 2, "pad_height": 0, "filter_height": 3}
    run = passing("im2col", sizes | {"pad_width": 1, "filter_width": 3, "byte_zero": 9})
    images, output = run.inputs["input"], run.outputs["output"]
    assert output.shape == (2, 2, 4, 18)
    for image, y, x, depth in itertools.product(*map(range, output.shape)):
        tap, channel = divmod(depth, 2)
        row, column = 2 * y + tap // 3, 2 * x - 1 + tap % 3
        inside = row < 4 and 0 <= column < 6
        assert output[image, y, x, depth] == (images[image, row, column, channel] if inside else 9)


def test_a_users_input_is_used(tmp_path):
    images = np.arange(5 * 5 * 3, dtype=np.uint8).reshape(1, 5, 5, 3)
    np.save(tmp_path / "images.npy", images)
    run = passing("im2col", {"channels": 3, "width": 5, "height": 5, "input": str(tmp_path / "images.npy")})
    assert np.array_equal(run.outputs["output"][..., 12:15], images)


@pytest.mark.parametrize(
    ("given_arguments", "message"),
    [
        ({"channels": 0}, "channels must be at least 1"),
        ({"stride": 0}, "stride must be at least 1"),
        ({"pad_width": -1}, "pad_width must be at least 0"),
        ({"width": 2, "pad_width": 0, "filter_width": 5}, "filter spans 5, but the width is 2"),
        ({"byte_zero": 256}, "byte_zero must be from 0 to 255"),
        ({"channels": 4096, "width": 256, "height": 256}, "would hold"),
    ],
)
def test_an_impossible_shape_is_named(given_arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("im2col", given_arguments)
