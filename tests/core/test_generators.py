"""Ordinary generators run unchanged, and get buffers that suit them."""

import shutil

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
    assert run.result.validation.against == ("none" if target == "host" else "host")
    np.testing.assert_array_equal(run.outputs["output"], blurred(image))
    assert (run.result.packets is not None, run.result.seconds is not None) == ("hexagon" in target, target == "host")


def test_a_build_without_bounds_queries_gets_the_same_sizes(generators):
    image = noise(7, 300)
    run = hexrig.run(generators / "blur.py", {"input": image}, target="hexagon-no_asserts-no_bounds_query")
    np.testing.assert_array_equal(run.outputs["output"], blurred(image))


def test_an_output_as_large_as_the_input_gets_edge_padding(generators):
    image = noise(20, 130)
    run = hexrig.run(generators / "blur.py", {"input": image, "output": "130x20"})
    np.testing.assert_array_equal(run.outputs["output"], blurred(np.pad(image, 1, mode="edge")))
    assert any("padded from 130x20 to 132x22" in note for note in run.result.notes)


def test_an_output_size_alone_sizes_the_random_input(generators):
    workload = hexrig.Workload(generators / "blur.py", reference=blurred)
    run = hexrig.run(workload, {"output": "200x9"})
    assert (run.result.status, run.result.validation.against) == ("passed", "reference")
    assert run.inputs["input"].shape == (11, 202)


def test_random_data_repeats_and_follows_its_seed(generators):
    first, again, other = (
        hexrig.run(generators / "blur.py", {"input": given}).inputs["input"]
        for given in ("random:130x5", "random:130x5", "random:130x5:7")
    )
    assert (first == again).all()
    assert (first != other).any()


def test_a_downsampler_halves_its_output(generators):
    image = noise(21, 50)
    run = hexrig.run(f"{generators}/shapes.py:halve", {"input": image})
    np.testing.assert_array_equal(run.outputs["output"], image[1::2, 1::2])


@pytest.mark.parametrize("target", TARGETS)
def test_every_kind_of_argument(generators, target):
    scalars = {"flag": "true", "i8": "-5", "i64": -(2**40), "u64": 2**63 + 2048, "f32": "0.25", "f64": 1e300}
    arguments = {**scalars, "single": 1.5, "negate": "false", "label": "a=b c"}
    run = hexrig.run(f"{generators}/shapes.py:everything", arguments, target=target)
    assert run.result.status == "passed"
    assert run.outputs["echo"].tolist() == [1, -5, 777, -(2**40), 2**63 + 2048, 0.25, 1e300, 1.5, 5]
    deep = run.inputs["deep"]
    assert deep.shape == (4, 1, 2, 3, 2)
    np.testing.assert_array_equal(run.outputs["pair.0"], deep)
    np.testing.assert_array_equal(run.outputs["pair.1"], deep > 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"i8": 101}, "at most 100"),
        ({"u16": 70000}, "uint16, which cannot be"),
        ({"u16": "1.5"}, "uint16, which cannot be"),
        ({"negate": "maybe"}, "takes bool"),
        ({"negat": 1}, "Did you mean 'negate'"),
        ({"deep": "random:4x4"}, "has 5 dimensions"),
        ({"deep": "2x2x2x2x2"}, "write random:2x2x2x2x2"),
        ({"deep": np.full((2,) * 5, 0.5)}, "cannot hold"),
        ({"deep": "random:9999x9999x9999x9x9"}, "smaller than 2 GiB"),
        ({"echo": "20"}, "constrains 'echo' to 9"),
    ],
)
def test_bad_arguments_name_their_cause(generators, arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run(f"{generators}/shapes.py:everything", arguments)


@pytest.mark.parametrize("width", [1, 100, 128, 300])
def test_aligned_widths_and_strides(generators, width):
    image = noise(5, width)
    for arguments in ({"input": image}, {"input": image, "output": f"{width}x5"}):
        run = hexrig.run(f"{generators}/shapes.py:aligned", arguments)
        assert (run.result.status, run.result.validation.against) == ("passed", "host")
        np.testing.assert_array_equal(run.outputs["output"], 255 - image)


def test_an_output_lower_than_its_strips(generators):
    image = noise(10, 7)
    run = hexrig.run(f"{generators}/shapes.py:tall", {"input": image})
    np.testing.assert_array_equal(run.outputs["output"], image[[*range(1, 10), 9]])


def test_an_image_is_scaled_and_interleaved_as_the_pipeline_requires(generators, tmp_path):
    image = noise(6, 11, 3)
    Image.fromarray(image).save(tmp_path / "photo.png")
    run = hexrig.run(f"{generators}/shapes.py:interleaved", {"input": tmp_path / "photo.png"})
    assert run.result.status == "passed"
    np.testing.assert_allclose(run.outputs["output"], image.transpose(2, 0, 1)[::-1] / 255, rtol=1e-6)


def test_a_file_of_several_generators_needs_a_name(generators):
    with pytest.raises(hexrig.UsageError, match="several generators: everything, aligned"):
        hexrig.run(generators / "shapes.py")


def test_asynchronous_tasks_run_and_their_packets_count(generators):
    run = hexrig.run(f"{generators}/shapes.py:asynchronous", {"output": "2000x8"})
    assert run.result.status == "passed"
    assert run.result.packets > 2 * 2000 * 8
    assert any("real threads" in note for note in run.result.notes)


def test_the_simulator_has_vtcm(generators):
    run = hexrig.run(f"{generators}/shapes.py:lookup", {"input": np.arange(2000, 0, -2, dtype=np.uint16)})
    assert (run.result.status, run.result.validation.against) == ("passed", "host")


def test_stacked_inputs_make_one_call_each(generators):
    images = noise(3, 6, 131)
    workload = hexrig.Workload(generators / "blur.py", inputs={"input": images}, stacked=["input"])
    run = hexrig.run(workload)
    assert run.result.status == "passed"
    np.testing.assert_array_equal(run.outputs["output"], [blurred(image) for image in images])
    assert run.result.packets == hexrig.run(generators / "blur.py", {"input": images[0]}).result.packets


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_cpp_generator_and_an_edit_of_its_header(generators, tmp_path):
    for name in ("mixer.cpp", "weights.h"):
        shutil.copy(generators / name, tmp_path)
    first, second = noise(2, 4, 140)
    arguments = {"layers_0": first, "layers_1": second, "bias": 10, "floor": 99}
    run = hexrig.run(tmp_path / "mixer.cpp", arguments)
    assert (run.result.status, run.result.validation.against) == ("passed", "host")
    np.testing.assert_array_equal(run.outputs["mixed.0"], first.astype(int) * 3 + second + 10)
    np.testing.assert_array_equal(run.outputs["mixed.1"], np.maximum(first, 99))

    (tmp_path / "weights.h").write_text("#define WEIGHT 5\n")
    workload = hexrig.Workload(
        tmp_path / "mixer.cpp",
        reference=lambda layers, bias: {"mixed": (layers[0].astype(int) * 5 + layers[1] + bias, layers[0].clip(99))},
    )
    assert hexrig.run(workload, arguments).result.status == "passed"
    with pytest.raises(hexrig.UsageError, match="no parameter, input or output 'target'"):
        hexrig.run(workload, arguments | {"target": "host"})
    with pytest.raises(hexrig.UsageError, match="empty or holds '='"):
        hexrig.run(workload, arguments | {"bias": ""})


def test_a_missing_cpp_compiler_gives_the_install_command(generators, monkeypatch):
    monkeypatch.setattr(
        "hexrig_toolchain.cpp_generators.shutil.which", lambda name, real=shutil.which: "qemu" in name and real(name)
    )
    with pytest.raises(hexrig.BuildError, match=r"apt-get install g\+\+"):
        hexrig.run(generators / "mixer.cpp")


def test_hvx_code_has_none_of_the_packets_that_old_qemus_run_wrongly(tmp_path, monkeypatch):
    def count(folder):
        hexrig.build("conv", {"channels": 128, "out_channels": 128, "groups": 32}, target="hexagon", output=folder)
        return (folder / "conv.s").read_text().count(":mem_noshuf")

    assert count(tmp_path / "ours") == 0
    monkeypatch.setenv("HL_LLVM_ARGS", "-slot1-store-slot0-load=true")
    assert count(tmp_path / "plain") > 0
