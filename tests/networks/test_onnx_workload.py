import gzip
import inspect
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hexrig
from hexrig_kernels.networks.data.idx import read_idx
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support import cli
from support.onnx_models import imported, model, normal, onnx_runtime, save

HOST = hexrig.Target.parse("host")


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("u1").tobytes()


@pytest.fixture
def digits(tmp_path):
    """The class of an image is its brightest row. Three of the thirty labels say otherwise."""
    labels = np.arange(30) % 4
    images = np.random.default_rng(0).integers(0, 60, (30, 4, 5)) + 190 * np.eye(4, dtype=int)[labels][..., None]
    labels[[2, 25, 28]] = 3
    (tmp_path / "images.gz").write_bytes(gzip.compress(idx(images)))
    (tmp_path / "labels").write_bytes(idx(labels))
    text = "(float[1, 1, 4, 5] x) => (float[1, 4] y) { flat = Flatten (x)  y = MatMul (flat, w) }"
    path = save(model(text, w=np.eye(4, dtype=np.float32).repeat(5, 0)), tmp_path)
    return path, {"images": tmp_path / "images.gz", "labels": tmp_path / "labels"}, images


def test_the_command_shows_the_graph_twenty_labels_and_the_accuracy(digits, tmp_path):
    path, files, images = digits
    arguments = [f"{name}={file}" for name, file in files.items()]
    done = cli.hexrig("run", path, *arguments, "--output", tmp_path / "out", "--json", tmp_path / "result.json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Dense" in done.stdout
    shown = [line for line in done.stdout.splitlines() if line.startswith("label: ")]
    assert len(shown) == 20
    assert sum(map(float, shown[0].split()[3:])) == pytest.approx(1, abs=1e-3)
    assert [line.endswith("wrong") for line in shown[:4]] == [False, False, True, False]
    assert json.loads((tmp_path / "result.json").read_text())["runs"][0]["metrics"]["accuracy"] == 0.9
    np.testing.assert_allclose(np.load(tmp_path / "out" / "y.npy"), images.sum(2) / 255, atol=0.03)


def test_count_takes_the_first_images(digits):
    path, files, images = digits
    workload = onnx_model(path, HOST, count=3, **files)
    np.testing.assert_allclose(workload.inputs["x"], images[:3, None] / 255, 1e-6)
    assert workload.review(workload.reference()).metrics["accuracy"] == 2 / 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda files: {"images": files["labels"]}, "holds labels, not images"),
        (lambda files: {"labels": files["images"]}, "one whole number for each image"),
        (lambda files: {"images": files["images"].with_name("absent")}, "absent: No such file"),
        (lambda _: {"count": 31}, "only 30"),
        (lambda _: {"count": 0}, "at least 1"),
        (lambda _: {"lables": "file"}, "Did you mean 'labels'"),
        (lambda _: {"images": None, "x": normal(30, 1, 5, 4)}, r"does not fit the input 'x' of shape \(1, 1, 4, 5\)"),
        (lambda _: {"images": None, "x": normal(29, 1, 4, 5)}, "30 labels, but there are 29"),
        (lambda _: {"images": None, "x": np.full((30, 4, 5), np.nan)}, "NaN"),
        (lambda files: {"calibration": files["images"]}, "calibration is for precision=int8"),
    ],
)
def test_arguments_that_do_not_fit_are_named(digits, change, message):
    path, files, _ = digits
    with pytest.raises(hexrig.UsageError, match=message):
        onnx_model(path, HOST, **files | change(files))


WHOLE = idx(np.ones((3, 4, 5)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an IDX file"),
        (b"<html>404</html>", "not an IDX file"),
        (WHOLE[:10], "inside its header"),
        (WHOLE[:-1], "only 59"),
        (WHOLE + b"\0", "has more"),
        (gzip.compress(WHOLE, mtime=0)[:-12], "Cannot read"),
        (WHOLE[:4] + b"\xff" * 12, "must hold from 1 to"),
    ],
)
def test_a_broken_idx_file_is_named(tmp_path, content, message):
    (tmp_path / "broken.gz").write_bytes(content)
    with pytest.raises(hexrig.UsageError, match=message):
        read_idx(tmp_path / "broken.gz")


@pytest.mark.parametrize(("axis", "stacked"), [(1, True), (0, False)])
def test_a_batch_is_split_into_calls_only_if_its_samples_are_independent(tmp_path, axis, stacked):
    proto = model(
        f"(float[N, 6] x, float[6] k) => (float[N, 6] y) {{ a = Mul (x, k)  y = Softmax <axis = {axis}> (a) }}"
    )
    inputs = {"x": normal(5, 6), "k": normal(6, seed=1)}
    workload = onnx_model(save(proto, tmp_path), HOST, **inputs)
    assert bool(workload.stacked) == stacked
    np.testing.assert_allclose(workload.reference()["y"], onnx_runtime(proto, **inputs)["y"], 1e-5, strict=True)


def test_any_onnx_name_will_do_for_a_buffer(tmp_path):
    inputs = ["gpu_0/in.1", "weights", "t0", "t3", "b0", "f0", "v0", "int", "NULL", "network", "x.min.0", "\u00e4", "?"]
    outputs = ["12", "target", "t1", "t4", "b1", "f1", "v1", "float", "linux", "signature", "gpu_0.in/1", "\u00f6", "y"]
    declared = (", ".join(f'float[3] "{name}"' for name in names) for names in (inputs, outputs))
    nodes = " ".join(f'"{output}" = Relu ("{name}")' for name, output in zip(inputs, outputs, strict=True))
    path = save(model("({}) => ({}) {{ {} }}".format(*declared, nodes)), tmp_path)
    values = {name: normal(3, seed=seed) for seed, name in enumerate(inputs)}
    np.save(tmp_path / "a.npy", values["t0"].astype(np.float64))
    run = hexrig.run(path, values | {"t0": tmp_path / "a.npy"}, target="host")
    assert run.result.status == "passed", run.result.error
    assert list(run.outputs)[:3] == ["output_12", "target_output", "t1"]
    assert [array.tolist() for array in run.outputs.values()] == [array.clip(0).tolist() for array in values.values()]


def test_no_input_takes_the_name_of_a_parameter():
    parameters = set(inspect.signature(onnx_model).parameters) - {"file", "inputs", "images"}
    for name in parameters:
        proto = imported(model(f"(float[3] {name}) => (float[3] y) {{ y = Relu ({name}) }}"))
        assert onnx_model(proto, HOST, **{f"{name}_input": normal(3)}).inputs[f"{name}_input"].shape == (3,)
    assert "layout" in parameters


def test_random_inputs_take_a_seed():
    proto = imported(model("(float[H, W] x) => (float[] y) { y = Softmax <axis = 0> (x) }"))
    plain, seeded, again = (onnx_model(proto, HOST, x=f"random:5x3{seed}").inputs["x"] for seed in ("", ":7", ":7"))
    assert seeded.shape == (3, 5)
    assert np.array_equal(seeded, again)
    assert not np.array_equal(seeded, plain)


def test_a_float_tiff_and_a_jfif_are_read_as_they_look(tmp_path):
    ramp = np.linspace(0, 1, 48, dtype=np.float32).reshape(6, 8)
    Image.fromarray(ramp).save(tmp_path / "a.tif")
    Image.fromarray(np.full((6, 8, 3), 51, np.uint8)).save(tmp_path / "b.jfif", "jpeg")
    proto = imported(model("(float[N, 1, 6, 8] x) => (float[] y) { y = Relu (x) }"))
    first, second = onnx_model(proto, HOST, images=tmp_path).inputs["x"]
    np.testing.assert_allclose(first[0], ramp, atol=1e-6)
    np.testing.assert_allclose(second, 0.2, atol=0.01)
    Image.fromarray(ramp * 900).save(tmp_path / "a.tif")
    with pytest.raises(hexrig.UsageError, match="runs from 0 to 900"):
        onnx_model(proto, HOST, images=tmp_path)


SUM = "(float[N, 6] a, float[N, 6] b) => (float[N, 6] y) { y = Add (a, b) }"


@pytest.mark.parametrize("arguments", [{}, {"a": normal(4, 6)}, {"a": normal(4, 6), "b": "random:6x4:1"}])
def test_a_library_is_never_calibrated_on_noise(arguments):
    assert "calibration=FILE" in onnx_model(imported(model(SUM)), HOST, precision="int8", **arguments).cannot_export


def test_noise_is_no_calibration_set_and_no_weight_either():
    relu = imported(model("(float[N, 6] x) => (float[] y) { y = Relu (x) }"))
    assert onnx_model(relu, HOST, precision="int8", x=normal(4, 6), calibration=Path("random:6x9")).cannot_export
    assert onnx_model(relu, HOST, precision="float32").cannot_export is None
    conv = imported(model("(float[1, 2, 4, 4] x, float[3, 2, 1, 1] w) => (float[] y) { y = Conv (x, w) }"))
    assert "Add w=FILE" in onnx_model(conv, HOST).cannot_export


def test_inputs_that_are_not_given_come_from_the_calibration(tmp_path):
    examples = {"a": 50 * normal(40, 6), "b": 20 * normal(40, 6, seed=1)}
    for name, array in examples.items():
        np.save(tmp_path / f"{name}.npy", array)
    workload = onnx_model(imported(model(SUM)), HOST, precision="int8", calibration=tmp_path)
    assert workload.cannot_export is None
    assert workload.outputs["y"] == (6, 1)
    np.testing.assert_allclose(workload.reference()["y"][:, 0], sum(examples.values())[:32], atol=2)


@pytest.mark.parametrize("shape", ["N, 3, 4, 6", "N, 4, 6, 3", "1, 3, H, W"])
def test_a_folder_of_images_is_read_in_the_order_of_its_names(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 6, 3), np.uint8)
    for name, image in zip(("a.png", "b.PNG"), pixels, strict=True):
        Image.fromarray(image).save(tmp_path / name, "png")
    path = save(model(f"(float[{shape}] x) => (float[] y) {{ y = Relu (x) }}"), tmp_path)
    expected = pixels if shape.endswith("3") else pixels.transpose(0, 3, 1, 2)
    np.testing.assert_allclose(onnx_model(path, HOST, x=str(tmp_path)).reference()["y"], expected / 255, 1e-6)


def test_the_model_zoos_mnist_network_on_hvx(shared):
    folder = shared / "data" / "mnist"
    files = {"images": folder / "t10k-images-idx3-ubyte.gz", "labels": folder / "t10k-labels-idx1-ubyte.gz"}
    result = hexrig.run(folder / "mnist.onnx", {**files, "count": 500}).result
    assert result.status == "passed", result.error
    assert result.metrics["accuracy"] > 0.98


def test_a_target_with_a_user_context_is_refused(digits):
    with pytest.raises(hexrig.UsageError, match="user_context"):
        onnx_model(digits[0], hexrig.Target.parse("host-user_context"))


def test_labels_without_their_inputs_are_refused(tmp_path):
    path = save(model("(float[N, 4] x) => (float[N, 4] y) { y = Relu (x) }"), tmp_path)
    np.save(tmp_path / "labels.npy", [1])
    with pytest.raises(hexrig.UsageError, match="labels needs the inputs"):
        hexrig.run(path, {"labels": tmp_path / "labels.npy"})


def test_a_ceil_mode_pool_of_an_old_opset_has_the_windows_that_runtimes_give_it(tmp_path):
    pool = "MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>"
    proto = model(f"(float[1, 1, 5, 5] x) => (float[1, 1, 4, 4] y) {{ p = {pool} (x)  y = Relu (p) }}", opset=17)
    x = normal(1, 1, 5, 5)
    run = hexrig.run(save(proto, tmp_path), {"x": x}, target="host")
    expected = np.pad(x[0, 0], [(1, 0)] * 2, constant_values=-9).reshape(3, 2, 3, 2).max(axis=(1, 3)).clip(0)
    np.testing.assert_array_equal(run.outputs["y"].squeeze(), expected)
