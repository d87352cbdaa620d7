import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from hexrig.formats.arrays import TMP_TYPES, is_image, load_array, save_array
from hexrig_toolchain.errors import UsageError


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, 60000, shape).astype(dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", TMP_TYPES, ids=str)
@pytest.mark.parametrize("suffix", [".npy", ".NPY", ".tmp", ".mat"])
def test_arrays_come_back_as_written(tmp_path, suffix, dtype):
    array = noise((2, 3, 5), dtype)
    save_array(tmp_path / f"0-a{suffix}", array)
    assert_same(load_array(tmp_path / f"0-a{suffix}"), array)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [(name, (4, 6), dtype) for name in ("a.PNG", "a.pgm") for dtype in ("u1", "u2")]
    + [("a.png", (4, 6, channels), dtype) for channels in (2, 3, 4) for dtype in ("u1", "u2")],
)
def test_images_keep_all_their_bits(tmp_path, name, shape, dtype):
    save_array(tmp_path / name, noise(shape, dtype))
    assert is_image(tmp_path / name)
    assert_same(load_array(tmp_path / name), noise(shape, dtype))


def test_tmp_lists_the_fastest_dimension_first(tmp_path):
    save_array(tmp_path / "a.tmp", np.arange(6, dtype=np.uint8).reshape(2, 3))
    assert (tmp_path / "a.tmp").read_bytes() == struct.pack("<5i", 3, 2, 1, 1, 2) + bytes(range(6))


def test_npy_in_another_byte_order(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(noise((3, 4), ">i4")))
    assert_same(load_array(tmp_path / "a.npy"), noise((3, 4), "i4"))


def test_a_photograph_is_turned_upright(tmp_path):
    pixels, exif = noise((4, 6, 3), "u1"), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    assert_same(load_array(tmp_path / "a.png"), np.rot90(pixels, -1))


def test_a_palette_gives_colours(tmp_path):
    image = Image.new("P", (2, 1), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    image.save(tmp_path / "a.png")
    assert load_array(tmp_path / "a.png").tolist() == [[[10, 20, 30]] * 2]


def enormous_png():
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 10**5, 10**5, 8, 0, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", None, "No such file"),
        ("a.csv", b"1,2", "must end in one of"),
        ("a.npy", b"", "empty"),
        ("a.npy", b"1 2 3 4 5 6 7 8", "not a whole .npy file"),
        ("a.png", b"<html>", "not an image"),
        ("a.png", enormous_png(), "too large"),
        ("a.ppm", b"P6 1 1 65535 abcdef", "16-bit colour"),
        ("a.tmp", b"short", "four extents"),
        ("a.tmp", struct.pack("<5i", 2**30, 2**30, 1, 1, 0), "but it holds 0"),
        ("a.mat", b"x" * 200, "not a whole MATLAB file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        load_array(tmp_path / name)


@pytest.mark.parametrize("name", ["a.npy", "a.tmp", "a.mat", "a.png", "a.pgm"])
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    save_array(path, noise((40, 40), "u2"))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(UsageError, match=name):
        load_array(path)


@pytest.mark.parametrize(
    "array", [np.array([{}]), np.array([1j]), np.array(["text"])], ids=["pickle", "complex", "text"]
)
def test_only_real_numbers_are_loaded(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UsageError, match="numbers"):
        load_array(tmp_path / "a.npy")


def test_a_mat_file_with_two_arrays_is_ambiguous(tmp_path):
    savemat(tmp_path / "a.mat", {"left": np.eye(2), "right": np.eye(2)})
    with pytest.raises(UsageError, match="left, right"):
        load_array(tmp_path / "a.mat")
