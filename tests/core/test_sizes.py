"""Given sizes are kept or refused, and the sizes that hexrig chooses work."""

import re
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

import hexrig
from hexrig.binding.bind import rebind
from hexrig.binding.inputs import buffer_value
from hexrig.protocol.signature import Argument, Kind
from hexrig.runs.prepared import prepare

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
    with pytest.raises(hexrig.UsageError, match=r"'input' at 132x22 .*'output' at 128x18\.\nWith --pad"):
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


@pytest.fixture
def constrained(generators):
    def run(kind, sizes, **options):
        arguments = {name: size if name == "out" else f"random:{size}" for name, size in sizes.items()}
        return hexrig.run(generators / "constraints.py", {"kind": kind, **arguments}, **{"target": "host"} | options)

    return run


def extents(array):
    return "x".join(map(str, array.shape[::-1]))


@pytest.mark.parametrize(
    ("kind", "given", "chosen"),
    [
        ("product", {"a": "7x30", "b": "50x7"}, "50x30"),
        ("kernel", {"a": "300x10", "b": "5x3"}, "296x8"),
        ("table", {"a": "10x9", "b": "256x1"}, "10x9"),
        ("planes", {"a": "300x10", "b": "150x5"}, "300x10"),
        ("rounded", {"a": "300x10"}, "288x10"),
        ("rounded", {}, "288x256"),
        ("bounded", {}, "256x20"),
        ("centred", {"a": "300x10"}, "298x10"),
        ("centred", {}, "256x256"),
        ("offset", {"a": "300x10"}, "150x7"),
    ],
)
def test_an_open_output_follows_its_inputs_without_padding_them(constrained, kind, given, chosen):
    run = constrained(kind, given)
    assert (run.result.status, extents(run.outputs["out"])) == ("passed", chosen)
    assert {name: extents(run.inputs[name]) for name in given} == given
    assert any(f"hexrig chose 'out' as {chosen}" in note for note in run.result.notes)


@pytest.mark.parametrize(
    ("kind", "given"), [("centred", {"a": "300x10", "out": "298x10"}), ("offset", {"out": "20x20"})]
)
def test_sizes_that_only_a_bounds_query_refuses_run(constrained, kind, given):
    assert constrained(kind, given).result.status == "passed"


@pytest.mark.parametrize(
    ("kind", "out", "target"),
    [("rounded", "300x10", "host"), ("shifted", "40x10", "host"), ("tied", "200x10", "host-no_asserts")],
)
def test_a_refusal_names_sizes_that_work(constrained, kind, out, target):
    with pytest.raises(hexrig.UsageError, match="With --pad") as refusal:
        constrained(kind, {"a": "300x10", "out": out}, target=target)
    suggestions = re.findall(r"'a' at (\w+) and 'out' at (\w+)", str(refusal.value))
    assert suggestions
    for a, other in suggestions:
        assert constrained(kind, {"a": a, "out": other}).result.status == "passed"
    padded = constrained(kind, {"a": "300x10", "out": out}, target=target, pad=True)
    assert (padded.result.status, extents(padded.outputs["out"])) == ("passed", out)


def test_a_bound_inside_the_pipeline_refuses_a_size(constrained):
    with pytest.raises(hexrig.UsageError, match="It works with 'out' at 256x20"):
        constrained("bounded", {"out": "30x30"})


def test_another_build_gets_the_arrays_without_padding(generators):
    image = noise(10, 40)
    options = {"target": "host", "pad": True}
    with hexrig.open_device() as device:
        bound, other = (
            prepare(generators / "constraints.py", {"kind": kind, "a": image, "out": "40x10"}, device, options)
            for kind in ("rounded", "planes")
        )
        assert bound.bound.call.values["a"].shape == (10, 48)
        np.testing.assert_array_equal(rebind(bound.bound, other.runner).call.values["a"], image)


@pytest.mark.parametrize(
    ("file", "pixels", "dtype", "expected"),
    [
        ("ten.pgm", np.uint16([521, 1023]), "u2", [521, 1023]),
        ("ten.pgm", np.uint16([521, 1023]), "i4", [521, 1023]),
        ("ten.pgm", np.uint16([521, 1023]), "u1", [130, 255]),
        ("ten.pgm", np.uint16([521, 1023]), "f4", [521 / 1023, 1]),
        ("float.tif", np.float32([0.25, 1]), "f4", [0.25, 1]),
        ("float.tif", np.float32([-3.5, 900]), "f4", [-3.5, 900]),
        ("float.tif", np.float32([0.25, 1]), "u1", [64, 255]),
        ("int.tif", np.int32([-7, 70000]), "i4", [-7, 70000]),
        ("int.tif", np.int32([-7, 70000]), "f4", [-7, 70000]),
        ("int.tif", np.int32([7, 300]), "u2", [7, 300]),
        ("int.tif", np.int32([7, 300]), "u1", None),
        ("plain.png", np.uint8([1, 255]), "u2", [257, 65535]),
        ("plain.png", np.uint16([257, 65535]), "u1", [1, 255]),
    ],
)
def test_the_values_of_an_image(tmp_path, file, pixels, dtype, expected):
    if file.endswith("pgm"):
        (tmp_path / file).write_bytes(b"P5 2 1 1023\n" + pixels.astype(">u2").tobytes())
    else:
        Image.fromarray(pixels[None]).save(tmp_path / file)
    argument = Argument("input", Kind.INPUT, "iuf".index(dtype[0]), 8 * int(dtype[1]), 2)
    with pytest.raises(hexrig.UsageError, match="cannot hold") if expected is None else nullcontext():
        np.testing.assert_allclose(buffer_value(argument, file, tmp_path, [], stacked=False), [expected], rtol=1e-6)


def test_an_open_input_follows_the_output_that_a_constraint_ties_it_to(generators):
    run = hexrig.run(f"{generators}/faults.py:biased", {"table": "random:4x99", "output": "20x3"}, target="host")
    assert (run.result.status, run.inputs["bias"].shape) == ("passed", (20,))
