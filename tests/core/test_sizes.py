"""Given sizes are kept or refused, and the sizes that hexrig chooses work."""

import numpy as np
import pytest
from PIL import Image

import hexrig

TARGETS = ["hexagon", "arm", "host"]


def blurred(input):
    height, width = input.shape
    return sum(input[y : height - 2 + y, x : width - 2 + x].astype(int) for x in range(3) for y in range(3)) // 9


def noise(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("target", [*TARGETS, "hexagon-hvx_v62", "hexagon-32-noos-hvx-hvx_v65", "hexagon-hvx_v68"])
def test_a_stencil_shrinks_its_output_to_the_input_it_is_given(generators, target):
    image = noise(37, 300)
    run = hexrig.run(generators / "blur.py", {"input": image}, target=target)
    assert run.result.status == "passed"
    assert run.result.validation.against == "host"
    np.testing.assert_array_equal(run.outputs["output"], blurred(image))
    assert "hexrig chose 'output' as 298x35, the start of 'input' as (-1, -1)." in run.result.notes
    assert (run.result.packets is not None, run.result.seconds is not None) == ("hexagon" in target, target == "host")


def test_a_build_without_bounds_queries_gets_the_same_sizes(generators):
    image = noise(7, 300)
    run = hexrig.run(generators / "blur.py", {"input": image}, target="hexagon-no_asserts-no_bounds_query")
    np.testing.assert_array_equal(run.outputs["output"], blurred(image))


@pytest.mark.parametrize("target", ["hexagon", "hexagon-no_asserts-no_bounds_query"])
def test_an_output_as_large_as_the_input_is_refused_or_padded(generators, target):
    image = noise(20, 130)
    with pytest.raises(hexrig.UsageError, match=r"'input' at 132x22 .*'output' at 128x18\.\nOr --pad"):
        hexrig.run(generators / "blur.py", {"input": image, "output": "130x20"}, target=target)
    run = hexrig.run(generators / "blur.py", {"input": image, "output": "130x20"}, target=target, pad=True)
    np.testing.assert_array_equal(run.outputs["output"], blurred(np.pad(image, 1, mode="edge")))
    assert any("padded from 130x20 to 132x22" in note for note in run.result.notes)


def test_an_output_size_alone_sizes_the_random_input(generators):
    workload = hexrig.Workload(generators / "blur.py", reference=blurred)
    run = hexrig.run(workload, {"output": "200x9"})
    assert (run.result.status, run.result.validation.against) == ("passed", "reference")
    assert run.inputs["input"].shape == (11, 202)


def test_a_downsampler_halves_its_output(generators):
    image = noise(21, 50)
    run = hexrig.run(f"{generators}/shapes.py:halve", {"input": image})
    np.testing.assert_array_equal(run.outputs["output"], image[1::2, 1::2])


@pytest.mark.parametrize("width", [1, 100, 128, 300])
def test_aligned_widths_and_strides(generators, width):
    image = noise(5, width)
    for arguments in ({"input": image}, {"input": image, "output": f"{width}x5"}):
        run = hexrig.run(f"{generators}/shapes.py:aligned", arguments, pad=True)
        assert (run.result.status, run.result.validation.against) == ("passed", "host")
        np.testing.assert_array_equal(run.outputs["output"], 255 - image)


def test_an_output_lower_than_its_strips(generators):
    image = noise(10, 7)
    run = hexrig.run(f"{generators}/shapes.py:tall", {"input": image}, pad=True)
    np.testing.assert_array_equal(run.outputs["output"], image[[*range(1, 10), 9]])


def test_an_image_is_scaled_and_interleaved_as_the_pipeline_requires(generators, tmp_path):
    image = noise(6, 11, 3)
    Image.fromarray(image).save(tmp_path / "photo.png")
    run = hexrig.run(f"{generators}/shapes.py:interleaved", {"input": tmp_path / "photo.png"})
    assert run.result.status == "passed"
    np.testing.assert_allclose(run.outputs["output"], image.transpose(2, 0, 1)[::-1] / 255, rtol=1e-6)
