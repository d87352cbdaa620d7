import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import hexrig
from hexrig_toolchain import processes
from support import cli
from support.cluster import wait_until


class Stop(Exception):
    pass


def stop_after(count):
    def on_outcome(state, job, outcome):
        if len(state.outcomes) == count:
            raise Stop

    return on_outcome


def test_a_suite_goes_on_after_failures_and_keeps_every_result(workloads):
    Path("suite.yaml").write_text(f"""
        cases:
          - workload: {workloads}/checked.py
            params: {{fault: [compile, wrong, none]}}
            power: [low, turbo]
          - workload: {workloads}/checked.py
            target: arm-32-android
    """)
    done = cli.hexrig("bench", "suite.yaml", "--json", "out.json")
    results = hexrig.load_results("out.json")
    assert [(result.status, result.power.requested) for result in results] == [
        (status, mode) for status in ("error", "failed", "passed") for mode in ("low", "turbo")
    ]
    assert results[-1].packets == hexrig.run(workloads / "checked.py").result.packets
    assert "this schedule is refused" in done.stdout
    assert "Skipped 1: 'sim' cannot run" in done.stdout
    assert "[7/7]" in done.stderr
    assert done.returncode == 3
    assert len(hexrig.load_history()) == 6
    assert cli.hexrig("bench", "suite.yaml", "-k", "fault=wrong").returncode == 1
    assert cli.hexrig("bench", "suite.yaml", "-k", "fault=none").returncode == 0
    assert cli.hexrig("bench", "suite.yaml", "-k", "android").returncode == 2


def test_ctrl_c_keeps_what_is_done_and_the_same_command_resumes(workloads):
    Path("suite.yaml").write_text(
        f"cases: [{{workload: {workloads}/checked.py, params: {{label: {list(range(16))}}}}}]"
    )
    arguments = ["bench", "suite.yaml", "--json", "out.json"]
    with subprocess.Popen([*cli.HEXRIG, *arguments, "-j", "1"], stderr=subprocess.PIPE, text=True) as first:
        wait_until(Path("out.json").exists)
        first.send_signal(signal.SIGINT)
        assert "resumes" in first.communicate()[1]
    before = hexrig.load_results("out.json")
    assert first.returncode == 130
    assert 0 < len(before) < 16

    assert cli.hexrig(*arguments).returncode == 0
    after = hexrig.load_results("out.json")
    assert [result.params["label"] for result in after] == list(range(16))
    assert all(result in after for result in before)
    assert "resumed" not in cli.hexrig(*arguments, "-k", "label=1").stderr


def test_ctrl_c_ends_the_jobs_under_way(workloads):
    def busy_simulators():
        with suppress(psutil.NoSuchProcess):
            return [child for child in process.children() if "qemu" in child.name() and child.cpu_times().user > 0.3]
        return []

    Path("suite.yaml").write_text(f"cases: [{{workload: {workloads}/checked.py, params: fault=hang}}]")
    with psutil.Popen([*cli.HEXRIG, "bench", "suite.yaml"]) as process:
        try:
            wait_until(busy_simulators)
            simulators = busy_simulators()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert {simulator.is_running() for simulator in simulators} == {False}


@pytest.mark.parametrize("edited", ["scale_constants.py", "checked.py", "data.npy", "environment"])
def test_a_result_is_not_resumed_after_an_edit(own_workloads, edited, monkeypatch):
    (own_workloads / "scale_constants.py").write_text("import os\nOFFSET = int(os.environ.get('SCALE_OFFSET', 5))")
    np.save(own_workloads / "data.npy", np.arange(4096, dtype=np.uint8))
    jobs = [hexrig.Job("checked.py", {"input": "data.npy", "label": n}, folder=own_workloads) for n in range(2)]

    def interrupted():
        seen = []
        with pytest.raises(Stop):
            hexrig.bench(jobs, parallel=1, on_outcome=lambda *call: (seen.append(call[2]), stop_after(1)(*call)))
        return seen[0]

    first = interrupted()
    assert (first.result.status, first.result.params["input"], first.resumed) == ("passed", "data.npy", False)
    assert interrupted().resumed
    if edited == "environment":
        monkeypatch.setenv("SCALE_OFFSET", "6")
    else:
        with (own_workloads / edited).open("ab") as file:
            file.write(b"\n")
    assert not interrupted().resumed


def test_simulators_overlap_and_a_timed_run_has_the_processor_alone(workloads, monkeypatch, tmp_path):
    # A lock of its own: another test's timed run would otherwise come between these runs.
    monkeypatch.setattr("hexrig.batches.processor.cache", SimpleNamespace(state_folder=lambda *_: tmp_path))
    spans, usual = [], processes.run

    def overlaps(jobs, linger):
        def slowly(command, **options):
            started = time.monotonic()
            done = usual(command, **options)
            if "./runner" in command and (options["cwd"] / "report").read_bytes():
                linger()
                spans.append((command[0] == "./runner", started, time.monotonic()))
            return done

        spans.clear()
        monkeypatch.setattr(processes, "run", slowly)
        assert hexrig.bench(jobs, parallel=6).exit_status == 0
        assert len(spans) == len(jobs)
        return {(a[0], b[0]) for a in spans for b in spans if a is not b and a[1] < b[2] and b[1] < a[2]}

    # Unchecked, so that the measured run is each job's only one.
    jobs = [
        hexrig.Job(workloads / "checked.py", {"label": label}, target=target, iterations=3, no_check=True)
        for target in ("hexagon", "host")
        for label in range(4)
    ]
    hexrig.bench([jobs[0], jobs[-1]])
    assert overlaps(jobs[:4], threading.Barrier(4, timeout=60).wait) == {(False, False)}
    assert not any(timed for timed, _ in overlaps(jobs, lambda: time.sleep(0.15)))


def test_an_unknown_device_is_refused_before_any_work():
    with pytest.raises(hexrig.UsageError, match=r"no device or pool 'sm'\. Did you mean 'sim'"):
        hexrig.bench([hexrig.Job("im2col", device="sm")])
