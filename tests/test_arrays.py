import resource
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy.io import savemat

from hexrig.formats.arrays import TMP_TYPES, is_image, load_array, load_image, save_array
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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGB"), ("a.tif", "RGB"), ("a.tif", "P")])
def test_a_photograph_is_turned_upright(tmp_path, name, mode, orientation):
    image = Image.fromarray(noise((4, 6, 3), "u1")).convert(mode)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / name, exif=image.getexif())
    assert_same(load_array(tmp_path / name), np.asarray(ImageOps.exif_transpose(image).convert("RGB")))


@pytest.mark.parametrize("maximum", [1, 100, 255, 256, 1023, 65535])
@pytest.mark.parametrize("kind", [2, 3, 5, 6])
def test_netpbm_values_are_not_rescaled(tmp_path, kind, maximum):
    values = noise((4, 6, 3) if kind in (3, 6) else (4, 6), "u4") % (maximum + 1)
    values = values.astype("u2" if maximum > 255 else "u1")
    plain = " # a comment\r\n".join(map(str, values.ravel())).encode()
    body = plain if kind < 4 else values.astype(values.dtype.newbyteorder(">")).tobytes()
    (tmp_path / "a.PNM").write_bytes(f"P{kind}\n# from a sensor\n6 4\n{maximum}\n".encode() + body)
    picture = load_image(tmp_path / "a.PNM")
    assert_same(picture.pixels, values)
    np.testing.assert_allclose(picture.fractions(), values / maximum, rtol=1e-6)


@pytest.mark.parametrize("dtype", [*TMP_TYPES, np.dtype("f2")], ids=str)
@pytest.mark.parametrize(
    "options", [{"byteorder": ">"}, {"compression": "lzw"}, {"photometric": "rgb", "planarconfig": "separate"}], ids=str
)
def test_a_tiff_keeps_its_type_and_values(tmp_path, dtype, options):
    shape = (3, 5, 6) if "photometric" in options else (5, 6)
    values = noise(shape, "f8") / 60000 if dtype.kind == "f" else noise(shape, "i8") * 70001 - 2**30
    tifffile.imwrite(tmp_path / "a.TIF", values.astype(dtype), **options)
    assert_same(np.atleast_3d(load_array(tmp_path / "a.TIF")), np.dstack(values.reshape(-1, 5, 6)).astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "value", "white"),
    [("f4", 0.5, 1), ("i2", 9, 32767), ("u2", 9, 65535), ("i4", 200, 255), ("i4", 300, 65535), ("u4", 1e6, 2**32 - 1)],
)
def test_the_white_of_a_tiff(tmp_path, dtype, value, white):
    tifffile.imwrite(tmp_path / "a.tif", np.full((2, 2), value, dtype))
    assert load_image(tmp_path / "a.tif").full_scale == white


@pytest.mark.parametrize(
    ("bits", "row", "more", "values"),
    [
        (1, b"\x80", [], [1, 0]),
        (2, b"\x70", [], [1, 3]),
        (4, b"\x5f", [], [5, 15]),
        (16, b"\x02\x09\0\1", [b"sBIT\x0a"], [521, 1]),
    ],
)
def test_a_png_with_few_bits_keeps_its_values(tmp_path, bits, row, more, values):
    (tmp_path / "a.png").write_bytes(grey_png(2, 1, bits, *more, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"))
    picture = load_image(tmp_path / "a.png")
    assert (picture.pixels.tolist(), picture.full_scale) == ([values], 2**bits - 1)


@pytest.mark.parametrize(("name", "mode"), [("a.jfif", "L"), ("a.JPE", "L"), ("a.pbm", "1"), ("a.tiff", "1")])
def test_rarer_suffixes_are_images(tmp_path, name, mode):
    Image.new(mode, (3, 2), "white").save(tmp_path / name)
    assert is_image(tmp_path / name)
    assert_same(load_image(tmp_path / name).fractions(), np.ones((2, 3), "f4"))


def test_a_palette_gives_colours(tmp_path):
    image = Image.new("P", (2, 1), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    image.save(tmp_path / "a.png")
    assert load_array(tmp_path / "a.png").tolist() == [[[10, 20, 30]] * 2]


def grey_png(width, height, bits, *chunks):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0), *chunks]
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
        ("a.png", grey_png(10**5, 10**5, 8, b"IDAT"), "too large"),
        ("a.ppm", b"P6 1 1 65535 abcd", "2 of the 3 values"),
        ("a.pgm", b"P2 2 1 1023 5 1024", "1024, above the maximum of 1023"),
        ("a.pgm", b"P2 2 1 1023 5 -1", "whole numbers"),
        ("a.pgm", b"P2 1 1 1023 \n", "0 of the 1 values"),
        ("a.tif", b"II*\0 no directory", "cannot be decoded"),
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


@pytest.mark.parametrize("name", ["a.npy", "a.tmp", "a.mat", "a.png", "a.pgm", "a.tif"])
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


def test_a_tiff_that_lacks_strips_is_not_filled_with_zeros(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((8, 8), "u2"), compression="lzw", rowsperstrip=2)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags["ImageLength"].overwrite(16)
    with pytest.raises(UsageError, match="strips are missing"):
        load_array(tmp_path / "a.tif")


def test_a_mat_file_with_two_arrays_is_ambiguous(tmp_path):
    savemat(tmp_path / "a.mat", {"left": np.eye(2), "right": np.eye(2)})
    with pytest.raises(UsageError, match="left, right"):
        load_array(tmp_path / "a.mat")


@pytest.mark.parametrize("name", ["a.npy", "a.tmp", "a.mat", "a.png"])
def test_a_full_disk_leaves_the_old_file_and_a_new_one_keeps_its_mode(tmp_path, name):
    path, old, new = tmp_path / name, noise((2, 2), "u2"), noise((99, 99), "u2")
    save_array(path, old)
    path.chmod(0o600)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(UsageError, match=f"Cannot write .*{name}"):
            save_array(path, new)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(load_array(path), old)
    save_array(path, new)
    assert_same(load_array(path), new)
    assert (list(tmp_path.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o600)
