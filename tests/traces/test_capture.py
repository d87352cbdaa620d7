import shutil
from pathlib import Path

import numpy as np
import pytest

import hexrig
from support import cli
from support.remotes import adbd, remote, sshd  # noqa: F401
from support.traces import STORE, TAG, headers

WORKLOADS = Path(__file__).parent / "workloads"
STAGES, SPECIAL = str(WORKLOADS / "stages.py"), WORKLOADS / "special.py"
SOURCE = np.random.default_rng(0).integers(0, 256, (12, 200), np.uint8)
ARGUMENTS = {"source": SOURCE, "result": "200x12"}


def assert_holds_the_stages(path, run):
    assert (run.result.status, run.result.packets, run.result.seconds) == ("passed", None, None)
    trace = hexrig.read_trace(path)
    assert trace.runs == 1
    np.testing.assert_array_equal(trace.funcs["wide"].values[:12, :200], SOURCE.astype(np.uint16) * 6)
    np.testing.assert_array_equal(trace.funcs["result"].values, run.outputs["result"])


@pytest.mark.parametrize(
    ("device", "target"),
    [("sim", "hexagon"), ("sim", "arm"), ("sim", "host"), ("sim", "offload"), ("sim-board", "hexagon")],
)
def test_every_target_gives_a_standard_trace(tmp_path, device, target):
    run = hexrig.capture_trace(STAGES, ARGUMENTS, tmp_path / "t", device=device, target=target, threads=2)
    assert_holds_the_stages(tmp_path / "t", run)
    packets = list(headers((tmp_path / "t").read_bytes()))
    ids = {packet[1] for packet in packets}
    assert len(ids) == len(packets)
    assert {packet[6] for packet in packets if packet[5] == STORE} <= ids
    assert any(packet[5] == TAG for packet in packets)


def test_a_trace_comes_back_from_a_remote_device(tmp_path, remote):  # noqa: F811
    config = remote.device_file(simulator="qemu")
    assert_holds_the_stages(
        tmp_path / "t", hexrig.capture_trace(STAGES, ARGUMENTS, tmp_path / "t", device="board", config=config)
    )


def test_chosen_funcs_and_their_loads(tmp_path):
    hexrig.capture_trace(STAGES, ARGUMENTS, tmp_path / "t", funcs=["mid*"], loads=True)
    assert list(hexrig.read_trace(tmp_path / "t").funcs) == ["middle"]
    assert {0, 1} <= {packet[5] for packet in headers((tmp_path / "t").read_bytes())}
    with pytest.raises(hexrig.UsageError, match="Did you mean 'middle'"):
        hexrig.capture_trace(STAGES, ARGUMENTS, tmp_path / "t", funcs=["midle"])


def test_an_inlined_func_is_stored_so_that_it_can_be_traced(tmp_path):
    run = hexrig.capture_trace(STAGES, ARGUMENTS, tmp_path / "t", funcs=["halved"])
    assert "inlines halved" in run.result.notes[-1]
    values = hexrig.read_trace(tmp_path / "t").funcs["halved"].values
    np.testing.assert_array_equal(values[:12, :200], SOURCE.astype(np.uint16) * 3)


@pytest.mark.parametrize("target", ["host", "hexagon"])
def test_awkward_vectors(tmp_path, target):
    hexrig.capture_trace(str(WORKLOADS / "vectors.py"), {"result": "256x3"}, tmp_path / "t", target=target)
    trace, (y, x) = hexrig.read_trace(tmp_path / "t"), np.indices((3, 256))
    expected = {"thirds": x - 5 * y, "large": (x + y + 3) % 256, "pair[0]": x, "pair[1]": -y, "flags": (x + y) % 4 == 0}
    for name, values in expected.items():
        np.testing.assert_array_equal(trace.funcs[name].values.squeeze(), values)
    assert not trace.warnings
    assert max(packet[0] for packet in headers((tmp_path / "t").read_bytes())) <= 28 + 4096


@pytest.mark.parametrize("target", ["hexagon", "offload"])
def test_past_the_limit_the_start_is_kept(tmp_path, target):
    arguments = {"source": "random:200x120", "result": "200x120"}
    with pytest.raises(hexrig.UsageError, match=r"needs about [345] MB, and the limit is 1\."):
        hexrig.capture_trace(STAGES, arguments, tmp_path / "t", limit=1, target=target)
    assert "never ended" in hexrig.read_trace(tmp_path / "t", allow_truncated=True).truncation


def test_a_failed_run_leaves_its_trace(tmp_path):
    with pytest.raises(hexrig.DeviceError, match=r"(?s)Requirement Failed.*The trace up to that point"):
        hexrig.capture_trace(f"{SPECIAL}:stacked", {"last": 9}, tmp_path / "t")
    assert hexrig.read_trace(tmp_path / "t", allow_truncated=True).funcs["middle"].values.tolist() == [4, 5, 9]


def test_a_path_that_cannot_be_written_is_refused_first(tmp_path):
    with pytest.raises(hexrig.UsageError, match="Cannot write"):
        hexrig.capture_trace("no such workload", {}, tmp_path / "absent" / "t")


def test_the_suggested_command_finds_a_fault_in_a_middle_stage(tmp_path):
    np.save(tmp_path / "source.npy", np.full((12, 200), 10, np.uint8))
    failed = cli.hexrig("run", STAGES, "source=source.npy", "result=200x12", "fault=true", cwd=tmp_path)
    done = cli.hexrig(*failed.stdout.split("goes wrong: hexrig ")[1].split(), cwd=tmp_path)
    assert (failed.returncode, done.returncode) == (1, 1)
    assert (
        "The first Func that differs is middle.\nmiddle(70, 5) is 63 on the target and 60 on the host." in done.stdout
    )
    picture = hexrig.load_array(tmp_path / "stages.diff.png").astype(int)
    assert np.argwhere(picture[..., 0] > picture[..., 1]).tolist() == [[5, x] for x in range(70, 200)]


def test_values_outside_the_needed_region_are_no_differences():
    diagnosis = hexrig.find_fault(STAGES, ARGUMENTS)
    assert [(func.name, func.compared, func.mismatch) for func in diagnosis.funcs] == [
        ("wide", 201 * 13, None),
        ("middle", 200 * 13, None),
        ("late", 200 * 12, None),
        ("result", 200 * 12, None),
    ]


def test_an_unneeded_value_that_lands_on_a_needed_cell_is_no_difference(tmp_path):
    arguments = {"source": SOURCE[0, :64], "result": "64"}
    diagnosis = hexrig.find_fault(f"{SPECIAL}:overlapping", arguments, path=tmp_path / "t")
    last_stored = hexrig.read_trace(tmp_path / "t").funcs["middle"].values[-64:]
    assert (last_stored != diagnosis.run.outputs["result"]).any()
    assert [(func.compared, func.mismatch) for func in diagnosis.funcs] == [(64, None)] * 3


def test_inline_reductions_and_wrappers_are_compared_whole():
    diagnosis = hexrig.find_fault(f"{SPECIAL}:summed", {"source": "random:66", "result": "64"})
    assert [(func.compared, func.mismatch) for func in diagnosis.funcs] == [(64, None)] * 3


def test_of_stacked_calls_the_one_that_went_wrong_is_compared():
    diagnosis = hexrig.find_fault(f"{SPECIAL}:stacked")
    assert (diagnosis.item, diagnosis.first.name, diagnosis.first.mismatch.first) == (1, "middle", [2])
    # It is off by 1, with no float to blame.
    assert (diagnosis.suspects, diagnosis.first.is_slight, diagnosis.may_be_rounding) == ([], True, False)


def test_no_func_is_blamed_while_an_earlier_one_could_not_be_traced(tmp_path, monkeypatch):
    monkeypatch.setenv("HEXRIG_NO_MENDS", "1")
    done = cli.hexrig("trace", f"{SPECIAL}:columns", "source=random:128x2", "--diff", cwd=tmp_path)
    assert "Not traced, since Halide cannot compile that: sums." in done.stdout
    assert "It shows in result, but may come from what could not be compared: sums." in done.stdout
    assert "first Func" not in done.stdout


def test_floats_are_judged_as_a_run_judges_them():
    source = np.random.default_rng(0).uniform(1, 1.001, (4, 64)).astype(np.float32)
    diagnosis = hexrig.find_fault(f"{SPECIAL}:floating", {"source": source, "fault": 0.005})
    assert (diagnosis.first.name, diagnosis.first.mismatch.count, diagnosis.may_be_rounding) == ("faint", 64, True)
    assert [func.name for func in diagnosis.funcs if not func.mismatch] == ["rest"]


def test_widened_and_strided_vectors_are_traced_as_they_are():
    diagnosis = hexrig.find_fault(f"{SPECIAL}:dealt", {"source": "random:129", "result": "128"})
    assert [(func.compared, func.mismatch) for func in diagnosis.funcs] == [(128, None)] * 3
    assert not any("unvectorised" in note for note in diagnosis.run.result.notes)


def test_data_packed_for_the_target_is_still_compared():
    diagnosis = hexrig.find_fault(f"{SPECIAL}:packed_for_hvx")
    assert [(func.compared, func.mismatch) for func in diagnosis.funcs] == [(128, None)]
    assert "what the generator defines for hexagon" in diagnosis.run.result.notes[-1]


@pytest.mark.parametrize(("fault", "first"), [(False, None), (True, "sums")])
def test_a_func_that_is_laid_out_for_the_target_is_no_fault_and_hides_none(fault, first):
    diagnosis = hexrig.find_fault(f"{SPECIAL}:laid_out", {"source": SOURCE[0, :129], "result": "129", "fault": fault})
    assert (diagnosis.first and diagnosis.first.name, diagnosis.funcs[0].compared) == (first, 129)
    assert "defines shifted differently" in diagnosis.run.result.notes[-1]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_cpp_generator():
    arguments = {"source": "random:256x4", "result": "256x4", "fault": True}
    diagnosis = hexrig.find_fault(str(WORKLOADS / "stages.cpp"), arguments, funcs=["early", "middle"])
    assert [func.name for func in diagnosis.funcs] == ["early", "middle"]
    assert (diagnosis.first.name, diagnosis.first.mismatch.first) == ("middle", [9, 2])
    assert not any("plain" in note for note in diagnosis.run.result.notes)
