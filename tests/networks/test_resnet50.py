import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import hexrig
from hexrig_kernels.networks.data.inputs import Input, load_input
from hexrig_kernels.networks.data.preprocessing import Preprocessing
from hexrig_kernels.networks.frontends.resnet50 import weight_files
from hexrig_kernels.networks.frontends.resnet50.weight_files import open_weights
from hexrig_kernels.networks.frontends.resnet50.workload import DEFAULT_WEIGHTS, resnet50, seeded_input

FILTERS = np.random.default_rng(0).normal(size=(6, 3, 2, 5)).astype(np.float32)


@pytest.fixture(scope="module")
def _downloaded():
    try:
        weight_files.download(DEFAULT_WEIGHTS, "model.safetensors")
    except hexrig.UsageError as error:
        pytest.skip(str(error))


@pytest.fixture
def folder(tmp_path):
    """As the app's script writes it: (I, H, W, O), and the extents from the innermost on."""
    FILTERS.transpose(1, 2, 3, 0).tofile(tmp_path / "layer1_0_conv1_weight.data")
    np.int32([4, 6, 5, 2, 3]).tofile(tmp_path / "layer1_0_conv1_weight_shape.data")
    return tmp_path


def read(source, shape=FILTERS.shape):
    return open_weights(str(source))("layer1.0.conv1.weight", shape)


def test_a_seed_gives_the_values_of_mt19937():
    np.testing.assert_allclose(seeded_input(123).ravel()[:3], [0.6964692, 0.7129553, 0.2861393], atol=1e-7)
    # The C++ standard fixes the 10,000th word of the default seed.
    assert seeded_input(5489).ravel()[9999] == np.float32(4123659995) / np.float32(2**32)


@pytest.mark.usefixtures("_downloaded")
def test_float32_gives_the_original_apps_probabilities(tmp_path):
    run = hexrig.run("resnet50", {"seed": 123, "raw_output": tmp_path / "out.bin"}, target="host", iterations=1)
    assert run.result.status == "passed", run.result.error
    assert run.outputs["probabilities"].shape == (1, 1000)
    written = np.fromfile(tmp_path / "out.bin", np.float32)
    best = np.argsort(-written)[:5]
    assert best.tolist() == [783, 549, 892, 610, 446]
    np.testing.assert_allclose(written[best], [0.047085, 0.032000, 0.030269, 0.029806, 0.027765], atol=2e-6)
    assert "class 783" in run.text


@pytest.mark.usefixtures("_downloaded")
def test_a_photograph_gets_its_name_in_int8_within_8_megabytes(shared):
    workload = resnet50(hexrig.Target.parse("hexagon"), images=shared / "data/imagenet/calibration/001_goldfish.jpg")
    review = workload.review(workload.reference())
    assert review.failure is None
    layers, classes = review.text.split("\n\n")
    assert layers.split()[:2] == ["bits", "error"]
    assert classes.splitlines()[1].endswith("goldfish")
    assert review.metrics["arena_bytes"] <= 8_000_000
    assert set(workload.inputs) == {"input", "weights"}


def test_a_folder_and_a_safetensors_file_give_the_same_tensor(folder):
    save_file({"layer1.0.conv1.weight": FILTERS}, folder / "w.safetensors")
    assert np.array_equal(read(folder), FILTERS)
    assert np.array_equal(read(folder / "w.safetensors"), FILTERS)


def test_a_missing_or_short_file_or_a_wrong_shape_is_named(folder):
    data = folder / "layer1_0_conv1_weight.data"
    with pytest.raises(hexrig.UsageError, match=r"weight_shape.data gives the extents \[6, 5, 2, 3\].*\[6, 2, 5, 3\]"):
        read(folder, (6, 3, 5, 2))
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(hexrig.UsageError, match=r"conv1_weight\.data is too short"):
        read(folder)
    with pytest.raises(hexrig.UsageError, match=r"/conv1_weight_shape\.data: No such file"):
        hexrig.run("resnet50", {"weights": folder})


def test_a_safetensors_file_that_does_not_fit_is_named(tmp_path):
    path = tmp_path / "w.safetensors"
    with pytest.raises(hexrig.UsageError, match="no file or folder"):
        read(path)
    save_file({"layer1.0.conv1.weight": FILTERS}, path)
    with pytest.raises(hexrig.UsageError, match=r"has the shape \(6, 3, 2, 5\)"):
        read(path, (6, 3, 3, 3))
    with pytest.raises(hexrig.UsageError, match=r"has no tensor 'conv1\.weight'"):
        hexrig.run("resnet50", {"weights": path})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(hexrig.UsageError, match="cut short"):
        read(path)


def load(path):
    return load_input(Input("x", (224, 224, 3)), path, how=Preprocessing("imagenet"))[0]


def test_a_photograph_is_cropped_to_its_middle_however_it_was_saved(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 300, 3), np.uint8)
    image, upright = Image.fromarray(pixels), Image.Exif()
    upright[0x0112] = 6
    image.save(tmp_path / "plain.png")
    image.convert("RGBA").save(tmp_path / "alpha.png")
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=upright)
    expected = (pixels[16:240, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for name in ("plain", "alpha", "turned"):
        np.testing.assert_allclose(load(tmp_path / f"{name}.png"), expected, atol=1e-5)
    Image.fromarray(pixels[..., 0]).save(tmp_path / "grey.png")
    Image.fromarray(pixels[..., 0] * np.uint16(257)).save(tmp_path / "deep.png")
    assert np.array_equal(load(tmp_path / "deep.png"), load(tmp_path / "grey.png"))


def test_an_empty_folder_or_a_broken_image_is_named(tmp_path):
    with pytest.raises(hexrig.UsageError, match="no images in"):
        hexrig.run("resnet50", {"images": tmp_path})
    (tmp_path / "cat.jpg").write_text("not a cat")
    with pytest.raises(hexrig.UsageError, match=r"cat\.jpg: it is not an image"):
        hexrig.run("resnet50", {"images": tmp_path})
