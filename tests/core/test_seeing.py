"""What a user is shown of a crash and of a long build, and the debugger."""

import os
import threading
from pathlib import Path

import pytest

import hexrig
from hexrig.cli._progress import _due
from hexrig.platforms import emulators
from hexrig_toolchain import generators, progress
from support.cli import hexrig as command

FAULTS = Path(__file__).with_name("generators") / "faults.py"
WILD, CRASHING = f"{FAULTS}:wild", {"input": "random:256x8", "reach": 4_000_000}


@pytest.mark.parametrize("target", ["hexagon", "arm", "host"])
def test_a_crash_names_the_func_and_the_nearest_buffer(target):
    with pytest.raises(hexrig.DeviceError, match=r"(?s)in the Func 'tone'.*nearest buffer .* is 'table', on the stack"):
        hexrig.run(WILD, CRASHING, target=target, no_check=True)


def test_a_schedule_that_traces_runs_on_the_dsp():
    result = hexrig.run(WILD, CRASHING | {"reach": 1}).result
    assert result.status == "passed"
    assert any("`hexrig trace`" in note for note in result.notes)


def test_the_statement_is_written_though_the_build_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hexrig.BuildError) as failure:
        hexrig.run(f"{FAULTS}:external", {"function": "nowhere"}, emit=["stmt"], no_check=True)
    assert "Creating initial" not in str(failure.value)
    assert "nowhere(" in next(tmp_path.glob("*.stmt")).read_text()


def test_a_build_tells_its_phases(tmp_path):
    source = tmp_path / "fresh.py"
    source.write_text(FAULTS.read_text().replace("hl.u8(x)", f"hl.u8(x / {os.getpid()} + {hash(tmp_path) % 1000})"))
    seen, finished = set(), threading.Event()

    def look():
        while not finished.wait(0.002):
            seen.update(progress.under_way().values())

    threading.Thread(target=look).start()
    try:
        generators.generate(generators.Generator(source, "wild"), hexrig.Target.parse("hexagon-no_runtime"), "fresh")
    finally:
        finished.set()
    assert {"optimising in LLVM", "making machine code in LLVM"} <= seen
    assert sum(_due(line) <= 600 for line in range(100)) < 15


def _qemu():
    qemu = Path(os.environ.get("HEXRIG_NEW_QEMU") or emulators.find_qemu("hexagon"))
    return qemu, int(emulators.qemu_version(qemu).partition(".")[0])


def test_debug_stops_at_the_crash_or_asks_for_a_newer_qemu():
    qemu, version = _qemu()
    done = command("debug", WILD, *(f"{name}={value}" for name, value in CRASHING.items()), "--qemu", qemu, "-c", "bt")
    if version < 10:
        assert (done.returncode, "needs QEMU 10 or later" in done.stderr) == (4, True)
    elif "no lldb" in done.stderr:
        pytest.skip("There is no lldb")
    else:
        assert done.returncode == 0, done.stderr
        assert "stop reason = signal SIGSEGV" in done.stdout
        assert "hexrig_pipeline at hexrig_pipeline.s:" in done.stdout
