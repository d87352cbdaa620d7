"""examples/app, built with CMake and run on the simulated device."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hexrig
from hexrig_toolchain import cache
from support import cli
from support.remotes import adbd, remote, sshd  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples" / "app"
pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")


def shell(command, folder):
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    variables["ZIG_GLOBAL_CACHE_DIR"] = str(cache.writable_root() / "zig")
    return subprocess.run(command, shell=True, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "app")
    done = shell("./export.sh linux-dsp && cmake -B build --toolchain zig-arm64.cmake && cmake --build build", folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "build" / "app"


def assert_right(done):
    assert done.returncode == 0, done.stderr
    standing, lying = map(int, re.findall(r"(\d+) % upright", done.stdout))
    assert lying < 25 < 75 < standing
    assert "in 4 calls to the DSP" in done.stderr


def test_it_runs_here(app):
    assert_right(cli.hexrig("exec", "--", app))


def test_it_runs_on_another_computer(app, remote):  # noqa: F811
    pushed = [word for library in app.parent.glob("lib*.so") for word in ("--push", library)]
    assert_right(cli.hexrig("exec", "-d", "board", "--config", remote.device_file(simulator="fastrpc"), *pushed, app))


def test_the_header_describes_the_networks_tensors_and_leaves_its_weights_out(app):
    exports = app.parents[1] / "dsp"
    header = (exports / "stripes.h").read_text()
    macros = dict(re.findall(r"#define stripes_(\w+) (.*)", header))
    assert [macros[f"image_{key}"] for key in ("SHAPE", "LAYOUT", "ZERO_POINT")] == ["{1, 32, 128}", '"CHW"', "(0)"]
    assert [macros[f"scores_{key}"] for key in ("SHAPE", "LAYOUT", "SCALE")] == ["{2}", '"C"', "1.00000000f"]
    assert float(macros["image_SCALE"][:-1]) == pytest.approx(1 / 255)
    assert "weights" not in header
    assert not (exports / "stripes.weights").exists()


def test_a_networks_later_calls_allocate_nothing(app):
    assert hexrig.execute([app]).dsp.latest.allocations == 0


def test_cmake_refuses_the_package_for_another_system(app, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(other NONE)\nfind_package(smooth REQUIRED)\n")
    done = shell(f"cmake -B build -DCMAKE_SYSTEM_NAME=Generic -Dsmooth_DIR={app.parents[1] / 'dsp'}", tmp_path)
    assert "It is for Linux on 64-bit ARM" in done.stderr
