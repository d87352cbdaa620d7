"""Raw files, strides, origins and ranges reach the pipeline as they were given, and outputs can be saved as such."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hexrig
from hexrig.binding.frames import read_frame
from hexrig.devices.runner import RunError, Runner
from hexrig.protocol.signature import Argument, Kind
from support import cli

CAMERA = Path(__file__).parent / "generators" / "camera.py"
PIXELS = np.random.default_rng(0).integers(0, 1024, (6, 40), np.uint16)


def probe(arguments, **options):
    run = hexrig.run(f"{CAMERA}:probe", arguments, **{"target": "host", "iterations": 1} | options)
    assert run.result.status == "passed", run.result.error
    return run.outputs["output"], run.outputs["seen"].tolist(), run


def read(path, contents, dtype="u1", dimensions=2, name="input", **settings):
    path.write_bytes(bytes(contents))
    argument = Argument(name, Kind.INPUT, "iuf".index(dtype[0]), 8 * int(dtype[1]), dimensions)
    array, strides = read_frame(argument, path, settings, [])
    return array.tolist(), strides


@pytest.mark.parametrize("target", ["host", "hexagon"])
def test_strides_and_origins_reach_the_pipeline(target):
    settings = {"input.stride": 43, "input.origin": "-8x2", "output.stride": 64, "output.origin": (-3, 4)}
    output, seen, _ = probe({"input": PIXELS, "output": "20x3", **settings}, target=target)
    assert seen == [43, -8, 2, 64, -3, 4]
    np.testing.assert_array_equal(output, PIXELS[2:5, 5:25])


def test_an_output_follows_the_origin_of_its_input_or_runs_from_its_own_to_the_end():
    output, seen, run = probe({"input": PIXELS, "input.origin": "16x8"})
    assert (seen[4:], output.tolist()) == ([16, 8], PIXELS.tolist())
    assert any("the start of 'output' as (16, 8)" in note for note in run.result.notes)
    assert probe({"input": PIXELS, "output.origin": "7x2"})[0].tolist() == PIXELS[2:, 7:].tolist()


def test_a_reference_is_cropped_like_the_output_and_can_ask_for_origins():
    def whole(input):
        return input, np.int32([40, 0, 0, 9, 7, 2])

    def aware(input, output_origin):
        left, top = output_origin
        return input[top : top + 3, left : left + 9], np.int32([40, 0, 0, 9, left, top])

    for reference in (whole, aware):
        workload = hexrig.Workload(f"{CAMERA}:probe", inputs={"input": PIXELS}, reference=reference)
        assert hexrig.run(workload, {"output": "9x3", "output.origin": "7x2"}, target="host").result.status == "passed"


@pytest.mark.parametrize(
    ("view", "stride"),
    [(PIXELS[:, 3:20], 40), (PIXELS[::2], 80), (PIXELS.T, 6), (PIXELS[::-1], 40), (PIXELS[:, ::2], 20)],
)
def test_a_crop_keeps_its_stride_and_other_views_are_copied(view, stride):
    output, seen, run = probe({"input": view})
    assert (output.tolist(), seen[0]) == (view.tolist(), stride)
    assert any("got a copy" in note for note in run.result.notes) == (view.strides != (2 * stride, 2))


def test_a_stride_that_is_not_given_follows_one_that_is():
    assert probe({"rule": "tied", "input": PIXELS, "input.stride": 50})[1][::3] == [50, 50]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input.stride": 39}, "must be at least 40"),
        ({"output.stride": "2x80"}, r"works with output\.stride=80"),
        ({"rule": "aligned", "input.stride": 100}, r"works with input\.stride=128"),
        ({"rule": "aligned", "input": np.zeros((6, 100), np.uint16)[:, :64]}, "NumPy view"),
        ({"rule": "aligned", "input": "random:64x6", "output.origin": "3x0"}, r"(?s)start at \(0, 0\).*without output"),
        ({"output": "40x6", "output.origin": "1x0"}, "It works with"),
        ({"input.strid": 64}, r"settings are stride, origin"),
        ({"input.origin": "3"}, "has 2 dimensions"),
        ({"input.offset": 4}, "describes a raw file"),
        ({"input": "random:8x8:0..70000"}, "cannot hold the 70000"),
        ({"input": "random:8x8:9..1"}, "least value first"),
    ],
)
def test_what_cannot_be_kept_is_refused(arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        probe({"input": "random:40x6"} | arguments)


def test_random_data_in_a_range():
    assert set(probe({"input": "random:40x6:3:1021..1023"})[0].flat) == {1021, 1022, 1023}
    assert hexrig.parse_random("random:-0.5..2.5") == hexrig.RandomSpec(limits=(-0.5, 2.5))


def test_a_requirement_on_sizes_is_met_or_refused_with_sizes_that_work():
    assert probe({"rule": "required", "input": "random:60x5"})[0].shape == (5, 48)
    with pytest.raises(hexrig.UsageError, match="multiple of 24") as refusal:
        probe({"rule": "required", "input": "random:60x5", "output": "60x5"})
    size, other = re.search(r"'input' at (\w+) and 'output' at (\w+)", str(refusal.value)).groups()
    probe({"rule": "required", "input": f"random:{size}", "output": other})


def test_a_crash_while_sizing_keeps_the_notes(monkeypatch):
    def crash(runner, call):
        raise RunError("The pipeline crashed.")

    monkeypatch.setattr(Runner, "query", crash)
    with pytest.raises(hexrig.DeviceError, match=r"crashed\.\nNote: 'fault' was not given"):
        hexrig.run(f"{CAMERA}:fragile", target="host")


def test_packed_values_have_their_high_bits_first(tmp_path):
    row = [0xFF, 0x00, 0x80, 0x01, 0b11_10_01_00]
    ten = read(tmp_path / "a.raw10", [*row, 9, *row], "u2", extents="4x2", stride=6)
    assert ten == ([[0x3FC, 0x001, 0x202, 0x007]] * 2, {})
    assert read(tmp_path / "a.raw10", [*row, 9, *row], extents="4x2", stride=6) == ([row, row], {1: 6})
    assert read(tmp_path / "a_2x1.raw12", [0xAB, 0x12, 0x3C], "u2")[0] == [[0xABC, 0x123]]


@pytest.mark.parametrize(
    ("kind", "chroma"),
    [("nv12", [20, 30, 21, 31, 0, 0]), ("nv21", [30, 20, 31, 21]), ("i420", [20, 21, 0, 0, 0, 0, 30, 31, 0])],
)
def test_the_planes_of_a_frame(tmp_path, kind, chroma):
    contents = [9, 1, 2, 3, 0, 0, 0, 4, 5, 6, 0, 0, 0, *[0] * 12, *chroma]
    settings = {"extents": "3x2", "stride": 6, "scanlines": 4, "offset": 1}
    planes = [read(tmp_path / f"a.{kind}", contents, name=name, **settings) for name in ("srcY", "cb", "in_v")]
    half = {1: 3 if kind == "i420" else 6}
    assert planes == [([[1, 2, 3], [4, 5, 6]], {1: 6}), ([[20, 21]], half), ([[30, 31]], half)]


@pytest.mark.parametrize(
    ("file", "length", "settings", "message"),
    [
        ("a.raw", 128 * 10, {"extents": "100x10"}, r"1,280 bytes, but .* takes 1,000\.\n.*input\.stride=128"),
        ("a.raw", 2000, {"extents": "100x10"}, r"input\.format=uint16, input\.extents=100x20, input\.offset=1000"),
        ("a.raw", 1250, {"extents": "100x10"}, r"input\.format=raw10"),
        ("a.raw", 2560, {"extents": "100x10", "format": "uint16", "stride": 256}, r"(?s)stride=128.*not bytes"),
        ("a.nv12", 64 * 48, {"extents": "64x30"}, r"input\.scanlines=32"),
        ("a.raw10", 1000, {"extents": "100x10", "stride": 100}, "at least 125 bytes"),
        ("a.nv12", 1500, {"extents": "100x10"}, r"input\.plane=y"),
        ("a.yuv", 1500, {"extents": "100x10"}, r"input\.format=nv12"),
        ("a.raw", 1000, {}, r"input\.extents="),
    ],
)
def test_a_file_that_does_not_fit_says_what_would(tmp_path, file, length, settings, message):
    with pytest.raises(hexrig.UsageError, match=message):
        read(tmp_path / file, length, **settings)


def test_a_frame_goes_in_and_out_with_its_stride(tmp_path):
    frame = np.random.default_rng(0).integers(0, 255, (12, 32), np.uint8)
    frame[:, 20:] = 0
    frame.tofile(tmp_path / "in_20x8.nv12")
    words = ["luma=in_20x8.nv12", "chroma=in_20x8.nv12", "luma.stride=32", "out_y.stride=32", "--output", "out.nv12"]
    done = cli.hexrig("run", f"{CAMERA}:planes", *words, "-t", "host", cwd=tmp_path)
    assert "Saved out.nv12: 20x8 nv12 with a stride of 32" in done.stdout, done.stderr
    frame[:8, :20] ^= 255
    assert (tmp_path / "out.nv12").read_bytes() == frame.tobytes()


def test_saved_files_hold_the_output_and_after_a_failure_what_was_expected(tmp_path):
    run = probe({"input": PIXELS, "output.stride": 48})[2]
    del run.outputs["seen"]
    for name in ("a.png", "a.tif", "a.raw", "a.raw10", "a.raw12"):
        hexrig.save_outputs(run, tmp_path / name)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), PIXELS)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "a.raw", "<u2").reshape(6, 48)[:, :40], PIXELS)
    for name, settings in (("a.tif", {}), *((f"a.raw{bits}", {"input.extents": "40x6"}) for bits in (10, 12))):
        np.testing.assert_array_equal(probe({"input": tmp_path / name, **settings})[0], PIXELS)
    with pytest.raises(hexrig.UsageError, match="values from 0 to 255"):
        hexrig.save_outputs(run, tmp_path / "a.jpg")
    (tmp_path / "mine.png").write_text("mine")
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        hexrig.save_outputs(run, tmp_path / "mine.png")

    wrong = hexrig.Workload(f"{CAMERA}:probe", reference=lambda input: (input.astype(int) + 1, np.zeros(6)))
    failed = hexrig.run(wrong, {"input": PIXELS}, target="host")
    hexrig.save_outputs(failed, tmp_path / "b.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "b.output.expected.png"), PIXELS + 1)
    hexrig.save_outputs(failed, tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "output.expected.npy"), PIXELS + 1, strict=True)
    hexrig.save_outputs(run, tmp_path / "out")
    assert not (tmp_path / "out" / "output.expected.npy").exists()
