import io
import os
import struct
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import hexrig
from hexrig.traces import files
from support.traces import LOAD, STORE, TAG, packet, run, stores

TYPES = [np.dtype(code) for code in ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", bfloat16)]


def read(data, *funcs, **options):
    return hexrig.read_trace(io.BytesIO(data), funcs, **options)


def noise(shape, dtype):
    return np.random.default_rng(1).integers(0, 2 if dtype == "?" else 1 << 15, shape).astype(dtype)


@pytest.fixture
def small_chunks(monkeypatch):
    """So that a small trace has packets across the edges of chunks, and outgrows the index."""
    monkeypatch.setattr(files, "INDEX_BYTES", 100)
    monkeypatch.setattr(files, "CHUNK_BYTES", 2048)


@pytest.mark.parametrize("newer", [False, True], ids=["v21", "newer"])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_comes_back_with_its_origin(dtype, newer):
    array = noise((3, 37), dtype)
    func = read(run(stores("f", array, [-5, 7], lanes=32, newer=newer), newer=newer)).funcs["f"]
    assert (func.origin, func.extents) == ((-5, 7), (37, 3))
    np.testing.assert_array_equal(func.values, array, strict=True)


@st.composite
def accesses(draw):
    func = draw(st.sampled_from([("a", 0, "u1"), ("b$1", 1, "i2"), ("b.1", 2, "i8"), ("a_long_name_" * 3, 3, "u1")]))
    lanes = draw(st.sampled_from([1, 1, 2, 3, 16, 17, 40]))
    generator = np.random.default_rng(draw(st.integers(0, 1000)))
    places, values = generator.integers(-2, 3, (func[1], lanes)), generator.integers(0, 3, lanes).astype(func[2])
    return draw(st.sampled_from([LOAD, STORE])), func[0], places, values


@given(st.lists(accesses(), min_size=1, max_size=40), st.booleans())
def test_the_last_store_wins_and_then_the_last_load(small_chunks, events, newer):
    cells = {}
    for _, func, places, values in sorted(events, key=lambda access: access[0]):
        cells.setdefault(func, {}).update(zip(map(tuple, places.T.tolist()), values, strict=True))
    trace = read(run(*(packet(*access, newer=newer, number=n) for n, access in enumerate(events)), newer=newer))
    assert (trace.packets, set(trace.funcs)) == (len(events) + 2, set(cells))
    for name, func in trace.funcs.items():
        assert func.origin == tuple(map(min, zip(*cells[name], strict=True)))
        expected = np.zeros(np.ptp(list(cells[name]), axis=0) + 1, func.values.dtype)
        for place, value in cells[name].items():
            expected[tuple(np.subtract(place, func.origin))] = value
        np.testing.assert_array_equal(func.values, expected.T, strict=True)


def test_a_packet_of_the_most_lanes():
    array = noise((3, 5, 17, 257), "f8")
    np.testing.assert_array_equal(read(run(stores("f", array, lanes=65535))).funcs["f"].values, array)


def test_many_funcs():
    trace = read(run(*(stores(f"f{number}", np.array([number])) for number in range(3000))))
    assert {name: func.values.item() for name, func in trace.funcs.items()} == {f"f{n}": n for n in range(3000)}


def test_runs_merge_and_funcs_of_another_form_stay_apart():
    first = run(stores("f", np.array([1, 2], "u1")))
    trace = read(first + run(stores("f", np.array([9], "u1"), [1])) + run(stores("f", np.array([0.5], "f4"))))
    assert trace.runs == 3
    assert {label: func.values.tolist() for label, func in trace.funcs.items()} == {"f": [1, 9], "f#2": [0.5]}


def test_funcs_are_chosen_by_name_or_pattern():
    data = run(*(stores(name, np.array([1])) for name in ("blur_x", "blur_y$3", "sum[*]", "other")))
    assert list(read(data, "blur_*").funcs) == ["blur_x", "blur_y$3"]
    assert list(read(data, "blur_y", "sum[*]").funcs) == ["blur_y$3", "sum[*]"]
    with pytest.raises(hexrig.UsageError, match="Did you mean 'other'"):
        read(data, "othre")


def test_a_pipe_can_be_read_more_than_once(small_chunks):
    array = noise((40, 50), "u2")
    data = run(stores("f", array, lanes=8), stores("f", array + 1, lanes=8, event=LOAD))
    source, sink = os.pipe()
    writer = threading.Thread(target=lambda: (os.write(sink, data), os.close(sink)))
    writer.start()
    with open(source, "rb", buffering=0) as stream:
        np.testing.assert_array_equal(hexrig.read_trace(stream).funcs["f"].values, array)
    writer.join()


def test_a_trace_cut_anywhere_gives_its_whole_packets():
    data = run(stores("f", np.arange(1, 5, dtype="u1")))
    for length in range(1, len(data)):
        with pytest.raises(hexrig.UsageError, match="truncated") as raised:
            read(data[:length])
        whole = min(max(0, length - 32) // 36, 4)
        assert [f.values.tolist() for f in raised.value.trace.funcs.values()] == [[1, 2, 3, 4][:whole]] * bool(whole)


@pytest.mark.parametrize(
    ("position", "format", "value", "cause"),
    [
        (0, "<I", 0, "claims 0 bytes"),
        (0, "<I", 38, "claims 38 bytes"),
        (0, "<I", 72, "does not end with"),
        (0, "<I", 2**32 - 4, "claims 4294967292 bytes"),
        (8, "B", 9, "unknown type"),
        (9, "B", 7, "unknown type"),
        (8, "B", 0, "has 'f' as 1-D int8"),
        (10, "<H", 0, "0 lanes"),
        (12, "<i", 99, "unknown event 99"),
        (20, "<i", -1, "element"),
        (24, "<i", -1, "dimensions"),
        (33, "3s", b"abc", "does not end with"),
    ],
)
def test_damage_is_named_with_its_offset(small_chunks, position, format, value, cause):
    data, offset = bytearray(run(stores("f", noise(200, "u1")))), 32 + 36 * 100
    struct.pack_into(format, data, offset + position, value)
    with pytest.raises(hexrig.UsageError, match=f"offset {offset} .*{cause}"):
        read(data)


@pytest.mark.parametrize("far", [[[2**31 - 1], [-(2**31)]], [[30000], [30000]]])
def test_an_absurd_box_is_refused_unless_other_funcs_are_chosen(far):
    value = np.array([1], "u1")
    data = run(stores("good", value), packet(STORE, "bad", [[0], [0]], value), packet(STORE, "bad", far, value))
    with pytest.raises(hexrig.UsageError, match="coordinates of 'bad' span"):
        read(data)
    assert list(read(data, "good").funcs) == ["good"]


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"Begin pipeline f.0()\n" * 9, "not a binary")])
def test_other_files_are_told_from_traces(data, cause):
    with pytest.raises(hexrig.UsageError, match=cause):
        read(data)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 1400), st.integers(0, 8), st.binary(max_size=8)), max_size=4), st.booleans())
def test_no_edit_does_worse_than_a_message(small_chunks, edits, newer):
    parts = [stores("f", noise((2, 9), dtype), lanes=4, element=n, newer=newer) for n, dtype in enumerate("?hd")]
    data = bytearray(run(packet(TAG, "f", tag="words", newer=newer), *parts, newer=newer) * 2)
    for position, removed, inserted in edits:
        data[position : position + (len(inserted) if removed else 1)] = inserted
    with suppress(hexrig.UsageError):
        assert sum(func.values.nbytes for func in read(data, allow_truncated=True).funcs.values()) < 300 << 20


def test_what_halide_itself_writes(tmp_path):
    script = """
import halide as hl
x, y = hl.vars("x y")
flags, pair, out = hl.funcs("flags pair out")
flags[x, y] = (x + y) % 3 == 0
pair[x, y] = (hl.u8(x), hl.f64(y) / 2)
out[x, y] = hl.i32(flags[x - 1, y]) + pair[x, y][0] + hl.i32(pair[x, y][1])
flags.compute_root().vectorize(x, 16).trace_stores().trace_loads()
pair.compute_at(out, y).vectorize(x, 8).trace_stores()
out.parallel(y).realize([32, 4])
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "HL_TRACE_FILE": str(tmp_path / "t")}, check=True)
    funcs = hexrig.read_trace(tmp_path / "t").funcs
    y, x = np.indices((4, 32))
    assert funcs["flags"].origin == (-1, 0)
    np.testing.assert_array_equal(funcs["flags"].values, (x - 1 + y) % 3 == 0, strict=True)
    np.testing.assert_array_equal(funcs["pair[0]"].values, x.astype("u1"), strict=True)
    np.testing.assert_array_equal(funcs["pair[1]"].values, y / 2, strict=True)


def test_vectors_whose_coordinates_halide_garbles_get_a_warning():
    assert "3 lanes" in read(run(stores("f", noise((2, 3), "u1"), lanes=3))).warnings[0]
    assert not read(run(stores("f", noise((2, 4), "u1"), lanes=4))).warnings
