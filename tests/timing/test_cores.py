from pathlib import Path

import pytest
import yaml

import hexrig
from hexrig.model.power import MODES
from hexrig.timing import cores


@pytest.mark.parametrize("name", ["v66", "v68", "v69", "v73", "v75", "v79"])
def test_each_figure_says_where_it_comes_from(name):
    file = yaml.safe_load((Path(cores.__file__).with_name("core_files") / f"{name}.yaml").read_text())
    for figure in [*file["figures"].values(), *file.get("megahertz", {}).values()]:
        assert len(figure.keys() & {"published", "fitted", "guessed"}) == 1
    clocks = [cores.load_core(name).clock_hz(mode) for mode in MODES if mode != "default"]
    assert clocks == sorted(clocks)


def test_a_vote_gets_the_lowest_clock_that_meets_it():
    core = cores.load_core()
    assert core.clock_hz(hexrig.Vote(mips=1300)) == core.clock_hz("turbo")
    assert core.clock_hz(hexrig.Vote(mips=99999)) == core.clock_hz("max")
    assert core.clock_hz(hexrig.Vote(latency=10)) == core.clock_hz("default")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a core file"),
        ("name: a\nfigures: {l2_kib: 512}", "not a core file"),
        ("name: a\nextends: v37", "no core 'v37'"),
        ("name: a\nfigures: {l2_kb: {value: 512}}", "Did you mean 'l2_kib'"),
        ("name: a\nfigures: {hvx_units: {value: 99}}", "whole number from 1 to 16"),
        ("name: a\nfigures: {ddr_gb_per_s: {value: 0}}", "must be from 0.01"),
        ("name: a\nfigures: {wake_ns: {value: .nan}}", "must be from 0"),
        ("name: a\nmegahertz: {turbo: {value: -1}}", "must be from"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "core.yaml").write_text(text)
    with pytest.raises(hexrig.UsageError, match=message):
        cores.load_core(tmp_path / "core.yaml")
