"""The estimate in `run`, `tune`, suites, `compare` and the pytest plugin."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import structs

import hexrig
from hexrig.formats.history import load_results
from support.cli import HEXRIG
from support.cli import hexrig as command

STRIPS = f"{Path(__file__).with_name('pipelines.py')}:strips"


@pytest.fixture(scope="module")
def tuning():
    return hexrig.tune(hexrig.Job(STRIPS), {"strip": [16, 128]}, fresh=True)


def test_run_shows_an_estimate_at_each_modes_clock(tmp_path):
    done = command("run", STRIPS, "--core", "v69", "--power", "low,turbo", "--json", tmp_path / "r.json")
    assert done.returncode == 0, done.stderr
    assert "estimate" in done.stdout
    low, turbo = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert turbo["seconds"] is None
    assert {"core": "v69", "clock_hz": 1_401_600_000, "threads": 4}.items() <= turbo["estimate"].items()
    assert low["estimate"]["seconds"] == low["estimate"]["cycles"] / low["estimate"]["clock_hz"]
    assert low["estimate"]["seconds"] > 1.5 * turbo["estimate"]["seconds"]


@pytest.mark.parametrize(
    ("options", "message"), [({"target": "arm", "estimate": True}, "-t hexagon"), ({"core": "v99"}, "v66, v68")]
)
def test_what_cannot_be_estimated_is_refused(options, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run(STRIPS, **options)


def test_tune_prefers_all_threads_to_fewer_packets(tuning):
    winner, loser = tuning.ranking
    assert winner.values == {"strip": "16"}
    assert winner.result.packets > loser.result.packets
    assert "one thread of 4" in loser.result.estimate.bound


def test_the_estimate_repeats_exactly_in_another_process_and_folder(tmp_path, tuning, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert command("run", STRIPS, "strip=16", "--estimate", "--json", tmp_path / "r.json").returncode == 0
    [again] = load_results(tmp_path / "r.json")
    assert again.estimate.split.causes["thread_start"] > 0
    assert again.estimate == tuning.best.result.estimate


def test_a_profile_is_saved_though_nobody_reads_the_screen(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    words = [*HEXRIG, "profile", STRIPS, "--json", tmp_path / "r.json"]
    subprocess.run(words, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert load_results(tmp_path / "r.json")[0].profile.funcs


def test_compare_judges_estimates_on_one_core(tuning):
    old, new = (structs.replace(candidate.result, params={}) for candidate in tuning.ranking)

    def verdict(new, **options):
        return hexrig.compare([old], [new], threshold=0, **options).changes[0].verdict

    assert verdict(new) == "slower"
    assert verdict(new, estimates=False) == "faster"
    [unequal] = hexrig.compare([old], [structs.replace(new, estimate=None)], threshold=0).changes
    assert (unequal.verdict, unequal.warnings) == ("faster", ["Only one run has an estimate, so packets are compared."])
    assert verdict(structs.replace(new, estimate=structs.replace(new.estimate, core="v66"))) == "faster"


def test_a_suite_estimates_the_cases_that_can_be(tmp_path):
    (tmp_path / "mine.yaml").write_text("name: mine\nfigures: {hvx_units: {value: 2}}")
    (tmp_path / "suite.yaml").write_text(f"core: mine.yaml\ntargets: [hexagon, host]\ncases: ['{STRIPS}']")
    hexagon, host = hexrig.bench(tmp_path / "suite.yaml").results
    assert (hexagon.estimate.core, hexagon.estimate.threads) == ("mine", 2)
    assert (host.status, host.estimate) == ("passed", None)


def test_a_time_budget_fails_a_slow_test(tmp_path, tuning):
    seconds = tuning.best.result.estimate.seconds
    (tmp_path / "test_budget.py").write_text(
        f"def test_within(hexrig_run):\n    hexrig_run({STRIPS!r}, max_seconds={seconds})\n"
        f"def test_over(hexrig_run):\n    hexrig_run({STRIPS!r}, max_seconds={seconds * 0.9})\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 failed, 1 passed" in done.stdout
    assert "(estimate), over its budget" in done.stdout
