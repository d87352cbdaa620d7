import io
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16

import hexrig
from support import cli
from support.traces import run, stores


@pytest.fixture
def dump(tmp_path):
    def write(file_type, *parts):
        return hexrig.dump_trace(hexrig.read_trace(io.BytesIO(run(*parts))), file_type, tmp_path / "out")

    return write


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_command_prints_the_summary_and_replaces_its_files(tmp_path):
    array = np.arange(6, dtype="i2").reshape(2, 3)
    (tmp_path / "t").write_bytes(run(stores("blur$1", array, [-1, 4])) * 2)
    (tmp_path / "blur_1.tmp").write_text("the user's")
    assert "would be lost" in cli.hexrig("dump", "-i", "t", "-t", "tmp", cwd=tmp_path).stderr
    (tmp_path / "blur_1.tmp").unlink()
    hexrig.dump_trace(hexrig.read_trace(tmp_path / "t"), "tmp", tmp_path)
    done = cli.hexrig("dump", "-i", "t", "-t", "tmp", cwd=tmp_path)
    assert done.returncode == 0
    assert "Runs: 2" in done.stdout
    assert (
        "    blur$1:\n      Type: int16\n      Dimensions: 2\n      Size: 3x2\n"
        "      Minimum stored to in each dim: {-1, 4}\n      Maximum stored to in each dim: {1, 5}\n"
    ) in done.stdout
    np.testing.assert_array_equal(hexrig.load_array(tmp_path / "blur_1.tmp"), array, strict=True)


def test_a_truncated_pipe_gives_its_files_and_a_failure(tmp_path):
    data = run(stores("f", np.array([1.0, 2.0, 3.0], "f4")))[:-40]
    done = subprocess.run([*cli.HEXRIG, "dump", "-i", "-", "-t", "pgm"], input=data, cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert b"ends inside the packet at offset 112" in done.stderr
    assert b"1.0 to 2.0 becomes 0 to 65535" in done.stdout
    assert hexrig.load_array(tmp_path / "f.pgm").tolist() == [[0, 65535]]


def test_a_missing_trace_is_named(tmp_path):
    done = cli.hexrig("dump", "-i", "absent.bin", "-t", "png", cwd=tmp_path)
    assert (done.returncode, "absent.bin: No such file" in done.stderr) == (2, True)


def test_the_trace_itself_is_never_replaced(tmp_path):
    (tmp_path / "f.tmp").write_bytes(data := run(stores("f", np.array([1]))))
    assert cli.hexrig("dump", "-i", "f.tmp", "-t", "tmp", cwd=tmp_path).returncode == 0
    assert (names(tmp_path), (tmp_path / "f.tmp").read_bytes()) == (["f-2.tmp", "f.tmp"], data)


def test_tuples_and_colliding_names_get_a_file_each(dump):
    parts = [stores(name, np.array([number])) for number, name in enumerate(["f$1", "f.1", "f_1"])]
    written = dump("npy", *parts, stores("f", np.array([3], "u1")), stores("f", np.array([4.0]), element=1))
    assert {label: (done.files[0].name, np.load(done.files[0]).item()) for label, done in written.items()} == {
        "f_1": ("f_1.npy", 2),
        "f[0]": ("f_0.npy", 3),
        "f[1]": ("f_1-2.npy", 4),
        "f$1": ("f_1-3.npy", 0),
        "f.1": ("f_1-4.npy", 1),
    }


def test_no_name_or_link_leads_out_of_the_folder(dump, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "f.npy").symlink_to(tmp_path / "elsewhere")
    funcs = ["../up", str(tmp_path / "absolute"), "", "..", "x" * 1000, "f"]
    dump("npy", *(stores(name, np.array([1])) for name in funcs))
    assert (names(tmp_path), len(names(tmp_path / "out"))) == (["out"], len(funcs))


@pytest.mark.parametrize(
    ("values", "dtype", "pixels", "pixel_type", "scaled"),
    [
        ([0, 7, 255], "u1", [0, 7, 255], "u1", ""),
        ([0, 7, 300], "i2", [0, 7, 300], "u2", ""),
        ([0, 1000], "i4", [0, 1000], "u2", ""),
        ([0, 200], "i8", [0, 200], "u1", ""),
        ([False, True], "?", [0, 255], "u1", "0 to 1 becomes 0 to 255"),
        ([-1, 0, 4], "i1", [0, 51, 255], "u1", "-1 to 4 becomes 0 to 255"),
        ([2**60, 2**60 + 1], "u8", [0, 65535], "u2", "becomes 0 to 65535"),
        ([0x1234FFFF, 0x80000000], "u4", [0x1234, 0x8000], "u2", "0 to 4294967295 becomes 0 to 65535"),
        ([-(2**63), 0, 2**63 - 1], "i8", [0, 32768, 65535], "u2", "becomes 0 to 65535"),
        ([0.25, 0.5], "f4", [16384, 32768], "u2", "0 to 1 becomes 0 to 65535"),
        ([0.25, 1], bfloat16, [16384, 65535], "u2", "0 to 1 becomes 0 to 65535"),
        ([2.0], "f2", [65535], "u2", "0 to 2.0 becomes"),
        ([-1e308, 1e308], "f8", [0, 65535], "u2", "becomes"),
        ([np.nan, -np.inf, np.inf, 0.5], "f4", [0, 0, 65535, 32768], "u2", "NaN"),
    ],
)
@pytest.mark.parametrize("file_type", ["png", "pgm"])
def test_values_are_kept_or_scaled_and_never_wrapped(dump, file_type, values, dtype, pixels, pixel_type, scaled):
    written = dump(file_type, stores("f", np.array(values, dtype)))["f"]
    np.testing.assert_array_equal(hexrig.load_array(written.files[0]), np.array([pixels], pixel_type), strict=True)
    assert scaled in written.conversion
    assert bool(scaled) == bool(written.conversion)


@pytest.mark.parametrize("file_type", ["tmp", "mat", "npy"])
@pytest.mark.parametrize("dtype", ["?", "f2", bfloat16])
def test_types_that_a_format_lacks_are_widened_exactly(dump, file_type, dtype):
    array = np.array([[0, 1.5], [1, 0]], dtype)
    written = dump(file_type, stores("f", array))["f"]
    assert hexrig.load_array(written.files[0]).tolist() == array.astype(float).tolist()


def test_three_planes_make_a_colour_image(dump):
    planes = np.arange(3, dtype="u2")[:, None, None] * np.full((3, 8, 16), 500, "u2")
    assert hexrig.load_array(dump("png", stores("f", planes, lanes=16))["f"].files[0])[0, 0].tolist() == [0, 500, 1000]
    jpeg = hexrig.load_array(dump("jpg", stores("f", planes, lanes=16))["f"].files[0])
    np.testing.assert_allclose(jpeg[4, 4], [0, 128, 255], atol=2)


@pytest.mark.parametrize(
    ("file_type", "shape", "files"),
    [
        ("pgm", (2, 3, 4), ["f.-1.pgm", "f.0.pgm"]),
        ("png", (2, 2, 3, 4), ["f.-1.-1.png", "f.0.-1.png", "f.-1.0.png", "f.0.0.png"]),
        ("tmp", (2, 2, 2, 3, 4), ["f.-1.tmp", "f.0.tmp"]),
        ("pgm", (1, 1, 3, 4), ["f.pgm"]),
        *((file_type, (), [f"f.{file_type}"]) for file_type in ("png", "jpg", "tmp", "mat", "npy")),
    ],
)
def test_more_dimensions_than_a_format_has_are_written_in_slices(dump, file_type, shape, files):
    array = np.arange(np.prod(shape), dtype="u1").reshape(shape)
    written = dump(file_type, stores("f", array, [-1] * len(shape), lanes=4))["f"]
    assert [path.name for path in written.files] == files
    assert np.ravel([hexrig.load_array(path) for path in written.files]).tolist() == array.ravel().tolist()


def test_a_func_that_cannot_be_written_stops_no_other(dump):
    written = dump("jpg", stores("long", np.zeros(70000, "u1"), lanes=1024), stores("short", np.zeros(8, "u1")))
    assert "at most 65500 pixels" in written["long"].failure
    assert written["short"].files[0].exists()
