"""hexagon-sim, against a stand-in with its command line, its output and the SDK's layout."""

import shutil
from pathlib import Path

import pytest

import hexrig
from hexrig.platforms.emulators import find_qemu
from hexrig_toolchain import tools
from hexrig_toolchain.linking.arithmetic import dsp_arithmetic
from support.cli import hexrig as command
from support.dsp_devices import PIPELINES

SOURCES = Path(__file__).parent / "sdk"
GENERATORS = Path(__file__).parents[1] / "core" / "generators"
VARIABLES = {
    "HEXAGON_SDK_ROOT": "",
    "HEXAGON_TOOLS_ROOT": "tools/HEXAGON_Tools/19.0.07",
    "DEFAULT_HEXAGON_TOOLS_ROOT": "tools/HEXAGON_Tools/19.0.07",
    "HL_HEXAGON_TOOLS": "tools/HEXAGON_Tools/19.0.07/Tools",
    "HEXAGON_TOOLCHAIN": "tools/HEXAGON_Tools/19.0.07/Tools",
}


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    root = tmp_path / "Hexagon SDK"
    newest = root / VARIABLES["HL_HEXAGON_TOOLS"]
    for folder in ("bin", "lib/iss", "target/hexagon/lib"):
        (newest / folder).mkdir(parents=True)
    (root / "tools/HEXAGON_Tools/8.8.06/Tools/bin").mkdir(parents=True)
    for name in ("hexagon-sim", "hexagon-clang"):
        shutil.copy(SOURCES / name, newest / "bin")
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    needs = {"SOURCES": SOURCES, "C": tools.C_FOLDER, "ZIG": tools.package_folder("ziglang") / "zig"}
    for name, path in (needs | {"ARITHMETIC": dsp_arithmetic(), "QEMU": find_qemu("hexagon")}).items():
        monkeypatch.setenv(f"STAND_IN_{name}", str(path))
    monkeypatch.setenv("STAND_IN_CORES", str(tmp_path / "cores"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hexrig.yaml").write_text("devices:\n  iss:\n    simulator: hexagon-sim\n")
    return root


@pytest.mark.parametrize("variable", VARIABLES)
def test_each_usual_variable_finds_the_newest_tools(sdk, monkeypatch, variable):
    monkeypatch.setenv(variable, str(sdk / VARIABLES[variable]))
    result = hexrig.run(GENERATORS / "blur.py", device="iss").result
    assert (result.status, result.tools["hexagon-tools"]) == ("passed", "19.0.07")


def test_cycles_are_of_one_call_and_never_shown_as_packets_or_time(sdk, tmp_path):
    (tmp_path / "hexrig.yaml").write_text(f"devices:\n  iss:\n    simulator: hexagon-sim\n    sdk: {sdk}\n")
    result = hexrig.run(GENERATORS / "blur.py", device="iss").result
    assert (result.packets, result.seconds) == (None, None)
    assert result.cycles == [pytest.approx(2 * hexrig.run(GENERATORS / "blur.py").result.packets, rel=0.2)]
    assert hexrig.run(f"{GENERATORS}/shapes.py:lookup", device="iss").result.status == "passed"
    assert not list(tmp_path.glob("*stats*"))


def test_it_simulates_the_devices_own_core_with_that_cores_vtcm(sdk, tmp_path):
    (tmp_path / "hexrig.yaml").write_text(f"devices: {{iss: {{simulator: hexagon-sim, sdk: {sdk}, hvx: v75}}}}")
    arguments = {"input": "random:256x4", "output": "256x4", "kib": 300, "vtcm": True}
    result = hexrig.run(f"{PIPELINES}:scratch", arguments, device="iss").result
    assert (result.status, "hvx_v68" in result.halide_target) == ("passed", True)
    assert set((tmp_path / "cores").read_text().split()) == {"-mv75"}


def test_doctor_names_what_is_missing(sdk, monkeypatch):
    def diagnosis():
        done = command("doctor", "-d", "iss")
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    assert "HEXAGON_SDK_ROOT" in diagnosis()[1]
    monkeypatch.setenv("HEXAGON_SDK_ROOT", str(sdk))
    assert diagnosis()[0] == 0
    newest = sdk / VARIABLES["HL_HEXAGON_TOOLS"]
    (newest / "bin/hexagon-sim").write_text(
        "#!/bin/sh\necho 'hexagon-sim: error while loading shared libraries: libncurses.so.5: none' >&2; exit 127"
    )
    status, text = diagnosis()
    assert (status, "without libncurses.so.5" in text) == (4, True)
    (newest / "lib/iss").rmdir()
    assert "Tools/lib/iss" in diagnosis()[1]
