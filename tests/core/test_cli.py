import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from elftools.elf.elffile import ELFFile

from support.cli import HEXRIG, hexrig


def test_run_prints_and_saves_its_result(generators, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (12, 140), np.uint8)
    np.save(tmp_path / "in.npy", image)
    (tmp_path / "arguments").write_text("\ufeff# saved on Windows\r\ninput = in.npy\r\n")
    done = hexrig(
        "run",
        generators / "blur.py",
        "@arguments",
        "--power",
        "LOW,turbo",
        "--output",
        "out",
        "--json",
        "r.json",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "r.json").read_text())
    low, turbo = saved["runs"]
    assert (saved["format"], low["status"], low["seconds"], low["params"]) == (1, "passed", None, {"input": "in.npy"})
    assert [(run["power"]["requested"], run["power"]["applied"]) for run in (low, turbo)] == [
        ("low", None),
        ("turbo", None),
    ]
    assert f"{low['packets']:,}" in done.stdout
    assert "modes do not change" in done.stdout
    assert np.load(tmp_path / "out" / "output.npy")[0, 0] == image[:3, :3].sum() // 9


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fault=differs", "output=64x4"], 1, "2 of 256 values of 'output' are wrong"),
        (["fault=differs", "output=64x4"], 1, "hexrig trace"),
        (["fault"], 2, "NAME=VALUE"),
        (["input=missing.npy"], 2, "missing.npy"),
        (["-t", "hexgon"], 2, "Did you mean 'hexagon'"),
        (["-t", "android"], 2, "hexrig build"),
        (["--power", "trubo"], 2, "Did you mean 'turbo'"),
        (["--iterations", "0"], 2, "iterations must be"),
        (["fault=abort"], 3, "SIGABRT"),
        (["fault=requirement"], 4, "4242"),
    ],
)
def test_exit_statuses(generators, tmp_path, arguments, status, message):
    done = hexrig("run", f"{generators}/faults.py:faulty", *arguments, "--json", tmp_path / "r.json")
    assert done.returncode == status
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    if status != 2:
        (run,) = json.loads((tmp_path / "r.json").read_text())["runs"]
        assert run["status"] == ("failed" if status == 1 else "error")


def test_mistakes_in_a_users_file_give_their_line(tmp_path):
    (tmp_path / "plain.py").write_text("import halide\n\nundefined_name\n")
    (tmp_path / "checked.py").write_text("import hexrig\n\nundefined_name\n")
    for name in ("plain.py", "checked.py"):
        done = hexrig("run", tmp_path / name)
        assert (done.returncode, "NameError" in done.stderr, "3" in done.stderr) == (3, True, True)


def test_list_shows_parameters():
    done = hexrig("list")
    assert done.returncode == 0, done.stderr
    assert "im2col" in done.stdout
    assert "filter_width=" in done.stdout


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for path in tasks for word in path.read_text().split()]
    return [*children, *(grandchild for child in children for grandchild in descendants(child))]


def is_running(pid):
    """An orphan that has ended stays listed where the first process of a container never waits for it."""
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process(generators, number):
    command = [*HEXRIG, "run", f"{generators}/faults.py:faulty", "fault=endless"]
    restore = lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # noqa: E731 - a background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as child:
        while "Building faulty" not in (line := child.stderr.readline()):
            assert line
        time.sleep(0.1)
        started = descendants(child.pid)
        child.send_signal(number)
        assert child.wait(20) == (-number if number == signal.SIGKILL else 130)
        assert child.stderr.read().strip().endswith("Interrupted.") == (number != signal.SIGKILL)
    assert started
    # The compiler is ended by its parent, a moment after hexrig has gone.
    deadline = time.monotonic() + 10
    while any(map(is_running, started)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("target", "machine"),
    [("hexagon", "EM_QDSP6"), ("arm", "EM_AARCH64"), ("android", "EM_AARCH64"), ("android32", "EM_ARM")],
)
def test_build_exports_a_library_a_header_and_assembly(generators, tmp_path, target, machine):
    done = hexrig("build", generators / "blur.py", "-t", target, "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "int Blur(" in (tmp_path / "Blur.h").read_text()
    assert "Blur:" in (tmp_path / "Blur.s").read_text()
    library = (tmp_path / "libBlur.a").read_bytes()
    (tmp_path / "first.o").write_bytes(library[library.index(b"\x7fELF") :])
    with (tmp_path / "first.o").open("rb") as file:
        assert ELFFile(file)["e_machine"] == machine


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_an_app_links_and_runs_with_only_the_exported_files(generators, tmp_path):
    assert hexrig("build", generators / "blur.py", "-t", "host", "--output", tmp_path).returncode == 0
    (tmp_path / "app.cpp").write_text("""
        #include "HalideRuntime.h"
        #include "Blur.h"
        int main() {
            uint8_t in[9] = {90}, out[1];
            halide_dimension_t around[] = {{-1, 3, 1}, {-1, 3, 3}}, one[] = {{0, 1, 1}, {0, 1, 1}};
            halide_buffer_t input = {0, 0, in, 0, halide_type_of<uint8_t>(), 2, around};
            halide_buffer_t output = {0, 0, out, 0, halide_type_of<uint8_t>(), 2, one};
            return Blur(&input, &output) + out[0];
        }""")
    subprocess.run(["g++", "app.cpp", "libBlur.a", "-lpthread", "-ldl", "-o", "app"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "app"], check=False).returncode == 10
