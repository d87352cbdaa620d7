"""What device files and suites share: released files stay readable, and no file can expand without bound."""

from pathlib import Path

import pytest

from hexrig import load_suite
from hexrig.config import load_devices
from hexrig.config.model import AdbConfig, DeviceConfig, SshConfig
from hexrig.model.power import Vote
from hexrig_toolchain.errors import UsageError

RELEASED = Path(__file__).parents[1] / "released"


def test_a_released_device_file_loads_whole():
    shared = {
        "hvx": 68,
        "workdir": "/data/local/tmp/mine",
        "store_limit": 256,
        "clock_scaling": True,
        "threads": 2,
        "priority": 100,
        "timeout": 90.5,
        "sdk": f"{RELEASED}/sdk",
        "linker": ("hexagon-link", "-v"),
        "sign": (f"{RELEASED}/sign.sh", "my key"),
        "dsp_library_path": ("/vendor/dsp", "/odm/dsp"),
        "pool": "phones",
    }
    phone = AdbConfig(serial="0123456", server="lab:5037", program=f"{RELEASED}/tools/adb")
    files = f"{RELEASED}/keys/board", f"{RELEASED}/keys/hosts"
    board = SshConfig("rb5.lab", 2222, "root", *files, "me@gate.lab:22", "BOARD_PASSWORD")
    assert load_devices(RELEASED / "devices.yaml") == {
        "phone": DeviceConfig(adb=phone, power="nominal", **shared),
        "tablet": DeviceConfig(adb=AdbConfig(address="tablet.lab:5555"), power=Vote(1000, 12000, 10), **shared),
        "board": DeviceConfig(ssh=board, simulator="fastrpc"),
        "server": DeviceConfig(ssh=SshConfig("build7"), simulator="hexagon-sim", sdk="/opt/sdk"),
        "here": DeviceConfig(simulator="qemu"),
    }


def test_a_released_suite_loads_whole():
    jobs = load_suite(RELEASED / "suite.yaml")
    assert [(str(job), job.iterations, job.threads, job.timeout, job.tolerance, job.files) for job in jobs] == [
        (f"im2col channels=8 ({device}, arm, low)", 7, 2, 30, 0.5, (Path("taps.txt"),)) for device in ("sim", "phones")
    ] + [
        (f"{name} {params} (sim-board, hexagon, mips=500+latency=10)", 1, 4, 2.5, 0, (Path("a"), Path("b")))
        for name in ("add", "softmax")
        for params in ("width=3 height=4", "width=5", "width=6")
    ]


def chain(length, form, fan=1):
    """Anchors of which each repeats the one before, `fan` times."""
    links = (f"  a{n + 1}: &a{n + 1} " + form % ", ".join([f"*a{n}"] * fan) for n in range(length))
    return "\n".join(["devices:\n  a0: &a0 {simulator: qemu}", *links])


ENDLESS = {
    "merges": (chain(4, "{<<: [%s]}", 200), "over 2 MiB"),
    "lists": (chain(30, "[%s]", 2), "over 2 MiB"),
    "long text": (f"a: &a {'x' * 60000}\nb: [{'*a, ' * 1000}]", "over 2 MiB"),
    "chain": (chain(200, "{<<: %s}"), "more than 100 deep"),
    "brackets": ("[" * 500_000, "nest"),
    "dashes": ("- " * 500_000, "more than 100 deep"),
    "own merge": ("devices: &a {<<: *a}", "inside what it refers to"),
    "own item": ("cases: &a [[*a]]", "inside what it refers to"),
    "value": ("cases: " + "x" * 500_000, "65,536 characters"),
}


@pytest.mark.parametrize("load", [load_devices, load_suite])
@pytest.mark.parametrize(("text", "cause"), ENDLESS.values(), ids=ENDLESS)
def test_a_file_that_expands_hugely_is_refused(tmp_path, load, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UsageError, match=rf"a.yaml:\d+: .*{cause}"):
        load(tmp_path / "a.yaml")


def test_ordinary_merges_chain_and_the_first_source_wins(tmp_path):
    more = "\n  b: &b {simulator: fastrpc, threads: 2}\n  c: {<<: [*a12, *b]}"
    (tmp_path / "a.yaml").write_text(chain(12, "{<<: %s}") + more)
    assert load_devices(tmp_path / "a.yaml")["c"] == DeviceConfig(simulator="qemu", threads=2)


def test_many_runs_with_many_parameters_are_refused(tmp_path):
    params = {f"p{n}": list(range(10)) if n < 5 else 1 for n in range(500)}
    (tmp_path / "a.yaml").write_text(f"cases: [{{workload: add, params: {params}}}]")
    with pytest.raises(UsageError, match="50 MB of settings"):
        load_suite(tmp_path / "a.yaml")
