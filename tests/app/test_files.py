"""What `hexrig build` writes."""

from pathlib import Path

import numpy as np
import pytest

import hexrig
from hexrig.exports import dsp
from hexrig.runs.prepared import prepare
from hexrig_toolchain.linking import apps
from support import cli
from support.dsp_devices import BRIGHTEN, PIPELINES
from support.exports import check_two_builds, contents

OWN = Path(__file__).with_name("pipelines.py")


def test_two_builds_give_the_same_bytes_and_name_no_path(tmp_path):
    """benchmarks/export_bytes.py checks every target."""
    check_two_builds(["android-dsp", "android"], tmp_path)


def test_the_skel_holds_the_object_that_run_measures_and_the_check_goes_through_it(tmp_path, monkeypatch):
    linked, link = [], apps.app_skel
    monkeypatch.setattr(apps, "app_skel", lambda *arguments: linked.append(arguments[1]) or link(*arguments))
    exported = hexrig.build(*BRIGHTEN, target="linux-dsp", name="shine", output=tmp_path)
    with hexrig.open_device("sim-board") as device:
        measured = prepare(*BRIGHTEN, device, {}).runner.pipeline
    assert [pipeline.objects for pipeline in linked] == [measured.objects]
    assert "the exported skel, called through its library" in exported.summary
    names = ["HalideRuntime.h", "README-shine.md", "libshine.so", "libshine_skel.so", "shine.h", "shineConfig.cmake"]
    assert sorted(path.name for path in exported) == names


def test_a_fault_that_only_the_shipped_files_have_fails_the_check(tmp_path, monkeypatch):
    table, hold = np.uint8([[1, 2, 3], [4, 5, 60]]), dsp.file_holding
    data = {"input": "random:256x64", "gain": 3}
    workload = hexrig.Workload(BRIGHTEN[0], inputs={**data, "input": np.resize(table, (64, 256))}, constants=["input"])
    monkeypatch.setattr(dsp, "file_holding", lambda contents: hold(contents[::-1]))
    with pytest.raises(hexrig.WrongOutputError, match="called through its library"):
        hexrig.build(workload, target="linux-dsp", output=tmp_path, name="shine")
    assert not contents(tmp_path)


def test_checked_in_files_are_replaced_and_the_users_own_are_not(tmp_path):
    def build(generator):
        hexrig.build(f"{PIPELINES}:{generator}", target="android-dsp", name="given", output=tmp_path, no_check=True)

    build("brighten")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes())
    build("stray")
    assert "_offset" in (tmp_path / "given.h").read_text()
    assert "uses-native-library" in (tmp_path / "README-given.md").read_text()
    (tmp_path / "givenConfig.cmake").write_text("# mine")
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        build("brighten")
    assert "_offset" in (tmp_path / "given.h").read_text()


def test_a_devices_entry_gives_the_hvx_version_and_signs_the_skel(tmp_path):
    (tmp_path / "sign").write_text('#!/bin/sh\n{ cat "$1"; printf signed; } > "$2"\n')
    (tmp_path / "sign").chmod(0o755)
    (tmp_path / "d.yaml").write_text(f"devices: {{phone: {{adb: {{serial: X}}, hvx: v65, sign: [{tmp_path}/sign]}}}}")
    options = ["-t", "android-dsp", "-d", "phone", "--config", tmp_path / "d.yaml", "--no-check"]
    done = cli.hexrig("build", BRIGHTEN[0], *options, "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "libbrighten_skel.so").read_bytes().endswith(b"signed")
    assert "HVX v65" in (tmp_path / "README-brighten.md").read_text()


@pytest.mark.parametrize(
    ("workload", "name", "words"),
    [
        (BRIGHTEN[0], "class", "meaning in C"),
        (BRIGHTEN[0], "m", "is taken"),
        (BRIGHTEN[0], "exp", "is taken"),
        (BRIGHTEN[0], "select", "is taken"),
        (BRIGHTEN[0], "a-b", "C function"),
        (f"{OWN}:pointer", "f", "'where' is a pointer"),
        (hexrig.Workload(BRIGHTEN[0], constants=["inptu"]), "f", "no input buffer.*input"),
        (hexrig.Workload(BRIGHTEN[0], constants=["input"]), "f", "2-dimensional array of uint8"),
    ],
)
def test_what_an_app_could_not_call_is_refused(workload, name, words, tmp_path):
    with pytest.raises(hexrig.UsageError, match=words):
        hexrig.build(workload, target="linux-dsp", name=name, output=tmp_path)


def test_run_points_from_an_apps_target_to_its_own():
    with pytest.raises(hexrig.UsageError, match="`-t hexagon-hvx_v68` runs the same code"):
        hexrig.run(*BRIGHTEN, target="android-dsp-hvx_v68")
