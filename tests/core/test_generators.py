"""Ordinary generators run unchanged, and get buffers that suit them."""

import shutil

import numpy as np
import pytest

import hexrig

TARGETS = ["hexagon", "arm", "host"]


def blurred(input):
    height, width = input.shape
    return sum(input[y : height - 2 + y, x : width - 2 + x].astype(int) for x in range(3) for y in range(3)) // 9


def noise(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


def test_random_data_repeats_and_follows_its_seed(generators):
    first, again, other = (
        hexrig.run(generators / "blur.py", {"input": given}).inputs["input"]
        for given in ("random:130x5", "random:130x5", "random:130x5:7")
    )
    assert (first == again).all()
    assert (first != other).any()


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


def test_a_file_of_several_generators_needs_a_name(generators):
    with pytest.raises(hexrig.UsageError, match="several generators: everything, aligned"):
        hexrig.run(generators / "shapes.py")


def test_asynchronous_tasks_run_and_their_packets_count(generators):
    run = hexrig.run(f"{generators}/shapes.py:asynchronous", {"output": "2000x8"})
    assert run.result.status == "passed"
    assert run.result.packets > 2 * 2000 * 8
    assert any("threads passed too" in note for note in run.result.notes)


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
        "hexrig_toolchain.generators.cpp.shutil.which", lambda name, real=shutil.which: "qemu" in name and real(name)
    )
    with pytest.raises(hexrig.BuildError, match=r"apt-get install g\+\+"):
        hexrig.run(generators / "mixer.cpp")


def test_hvx_code_has_none_of_the_packets_that_old_qemus_run_wrongly(tmp_path, monkeypatch):
    def count(folder):
        arguments = {"channels": 128, "out_channels": 128, "groups": 32}
        hexrig.build("conv", arguments, target="hexagon-no_runtime", output=folder, no_check=True)
        return (folder / "conv.s").read_text().count(":mem_noshuf")

    assert count(tmp_path / "ours") == 0
    monkeypatch.setenv("HL_LLVM_ARGS", "-slot1-store-slot0-load=true")
    assert count(tmp_path / "plain") > 0
