import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import hexrig

USERS_TESTS = """
import numpy as np
import pytest

CHECKED = {checked!r}


@pytest.mark.hexrig_targets("hexagon", "host", "arm-32-android")
def test_outputs(hexrig_run):
    data = np.arange(4096, dtype=np.uint8)
    run = hexrig_run(CHECKED, dict(input=data, shift=2), max_packets=1000)
    assert run.outputs["output"][8] == 11


def test_over_budget(hexrig_run):
    hexrig_run(CHECKED, max_packets=10)


def test_wrong(hexrig_run):
    hexrig_run(CHECKED, dict(fault="wrong"))


def test_broken(hexrig_run):
    hexrig_run(CHECKED, dict(fault="compile"))


def test_unchecked(hexrig_run):
    assert hexrig_run(CHECKED, dict(fault="wrong"), check=False).result.status == "failed"
"""


@pytest.fixture
def run_pytest(workloads, tmp_path):
    """Runs a user's tests, which name their workload by a path from their own folder."""
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "kernels").symlink_to(workloads)
    (tmp_path / "tests" / "test_user.py").write_text(USERS_TESTS.format(checked="kernels/checked.py"))

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "tests/test_user.py", "-rs", "-W", "error", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    return run


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_figures_and_failures_reach_the_terminal_junit_and_a_results_file(run_pytest, workloads, options):
    output = run_pytest("--junitxml", "junit.xml", "--hexrig-json", "out.json", *options)
    packets = hexrig.run(workloads / "checked.py").result.packets
    assert "3 failed, 3 passed, 1 skipped" in output
    assert "4,096 of 4,096 values of 'output' are wrong. The first is at (0)" in output
    assert f"takes {packets} packets, {packets - 10} over its budget of 10" in output
    assert "this schedule is refused" in output
    assert "'sim' cannot run arm-32-android" in output
    assert f"sim, hexagon: {packets} packets, budget 1,000" in output
    assert "budget 1,000 packets (not checked here)" in output

    case = ElementTree.parse("junit.xml").find(".//testcase[@name='test_outputs[hexagon]']")
    assert case.find(".//property[@name='hexrig.packets']").get("value") == str(packets)
    assert len(hexrig.load_results("out.json")) == 6


def test_the_same_tests_run_on_another_device(run_pytest):
    Path("hexrig.yaml").write_text("devices: {laptop: {}}")
    output = run_pytest("--hexrig-device", "laptop", "--hexrig-target", "host,hexagon", "-k", "outputs or wrong")
    assert "laptop, host: " in output
    assert re.search("SKIPPED.*'laptop'", output)
    assert "--hexrig-target leaves out arm-32-android" in output
    assert "1 failed, 1 passed, 3 skipped" in output


def test_an_unknown_device_is_named_without_a_traceback(run_pytest):
    output = run_pytest("--hexrig-device", "sim-bord", "-k", "wrong")
    assert "Did you mean 'sim-board'?" in output
    assert "open_device" not in output


def test_a_project_that_does_not_use_it_imports_only_the_plugin():
    Path("test_other.py").write_text(
        "import sys\n"
        "def test_imports():\n"
        "    heavy = ('hexrig', 'numpy', 'halide', 'msgspec', 'click')\n"
        "    loaded = {name for name in sys.modules if name.startswith(heavy)}\n"
        "    assert loaded == {'hexrig', 'hexrig.testing', 'hexrig.testing.plugin'}\n"
    )
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "hexrig"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_a_misspelt_target_is_refused_instead_of_skipping_every_test(run_pytest):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--hexrig-target", "hexgon", "-k", "outputs"], capture_output=True, check=False
    )
    assert b"Did you mean 'hexagon'?" in done.stderr
    assert done.returncode == pytest.ExitCode.USAGE_ERROR


def test_collecting_leaves_the_results_file(run_pytest):
    Path("out.json").write_text("kept")
    assert "test_outputs[hexagon]" in run_pytest("--collect-only", "--hexrig-json=out.json")
    assert Path("out.json").read_text() == "kept"
