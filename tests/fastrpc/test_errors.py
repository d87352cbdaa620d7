"""What a user is told when a real DSP refuses or crashes, and the report of `hexrig doctor`."""

import getpass
import re
from typing import get_args

import pytest

import hexrig
from hexrig.config.model import DeviceConfig, LinkVariant, SshConfig
from hexrig.devices.device import device_from
from hexrig.doctor.secrets import hide, names_of
from hexrig.platforms.fastrpc import logs
from hexrig.platforms.fastrpc.board import Board
from hexrig.runs.prepared import prepare
from hexrig_toolchain.linking import skels
from hexrig_toolchain.linking.symbols import Symbols
from support.dsp_devices import BRIGHTEN, PIPELINES, PretendHardware, pretend_hardware, sim_board


def refusal(device):
    with pytest.raises(hexrig.DeviceError) as raised:
        hexrig.run(*BRIGHTEN, device=device)
    return str(raised.value)


def test_a_missing_shell_is_not_looked_for_on_the_library_path():
    said = refusal(sim_board(Board(has_shell=False)))
    assert re.search(r"fastrpc_shell_unsigned_3 only in its own folders.*same build", said)
    assert "dsp_library_path" not in said


def test_a_missing_crc_section_is_not_taken_for_a_missing_signature():
    said = refusal(sim_board(Board(loader_wants="crc")))
    assert "only libraries that have a CRC section" in said
    assert "signed code" not in said


def test_a_workdir_that_hides_the_vendors_library_is_named():
    assert "`workdir` is /data/bench" in refusal(
        pretend_hardware(PretendHardware("android", {}), workdir="/data/bench")
    )
    assert "workdir" not in refusal(pretend_hardware(PretendHardware("android", {}), workdir="/data/local/tmp/a"))


def test_a_prefetch_from_unmapped_memory_crashes_as_on_hardware():
    case = f"{PIPELINES}:prefetching"
    assert hexrig.run(case, {"input": "random:256x4", "ahead": 1}, device="sim-board").result.status == "passed"
    with pytest.raises(hexrig.DeviceError, match="bad memory access"):
        hexrig.run(case, {"input": "random:256x4", "ahead": 100_000}, device="sim-board")


@pytest.mark.parametrize("in_firmware", [False, True])
def test_a_real_crash_log_gives_the_function(in_firmware):
    skel = prepare(*BRIGHTEN, sim_board(), {}).runner.program.executable
    inside = 0xE1A40000 + Symbols(skel).named("run_job").address + 8

    def account(pc, link):
        return [
            "######## Process on cDSP0 CRASHED!!!!!!! ########",
            'Crashed Shared Object "./libhexrig_skel.so" load address : 0xE1A40000 ',
            "fastrpc_shell_unsigned_3 load address : 100000  and size : 150000 ",
            f"Fault PC   :    0x{pc:X} ",
            f"LR         :    0x{link:X} ",
        ]

    older = account(0xE1A40000 + Symbols(skel).named("run_timed").address, 0)
    lines = [*older, "last words", *account(0x104000 if in_firmware else inside, inside), *["invoke failed"] * 40]
    log = logs.excerpt([f"V adsprpc : CDSP0:[R]: {line}" for line in lines], with_crash=True)
    assert "last words" in log
    place = "a function of the firmware, called by run_job" if in_firmware else "run_job"
    assert f"The crash was in {place} (" in logs.interpreted(f"The code on the DSP crashed.\n{log}", skel)


def test_the_report_goes_on_after_a_failure_and_finds_the_variant_that_loads(tmp_path):
    board = Board(hvx=73, loader_wants="own core")
    checks = list(hexrig.diagnose(sim_board(board, hvx=73), report=tmp_path / "report.txt"))
    outcomes = {check.name: not check.error for check in checks}
    assert (outcomes["unsigned process"], outcomes["HVX version"], outcomes["tiny kernel"]) == (False, True, False)
    assert [name for name, loads in outcomes.items() if loads and name.startswith("link")] == ["link: core"]
    text = (tmp_path / "report.txt").read_text()
    for words in ("marked for another core", "`link: core`", "hvx: 73", "PT_LOAD", "HAP_power_set", "flags 0x68"):
        assert words in text
    assert not any(check.error for check in hexrig.diagnose(sim_board(board, hvx=73, link="core")))


@pytest.mark.parametrize("variant", get_args(LinkVariant))
def test_each_variant_is_another_file_that_runs(variant):
    prepared = prepare(*BRIGHTEN, sim_board(link=variant, hvx=73), {})
    standard = prepare(*BRIGHTEN, sim_board(hvx=73), {}).runner.program.executable
    assert prepared.runner.signature
    assert (prepared.runner.program.executable.read_bytes() == standard.read_bytes()) == (variant == "standard")
    assert tuple(skels.VARIANTS) == get_args(LinkVariant)


@pytest.mark.parametrize("host", ["2001:db8::17", "ada@[2001:db8::17]:2222", "ada@rb5.lab:2222"])
def test_only_the_names_of_an_ssh_device_are_hidden(host):
    device = device_from("board", DeviceConfig(ssh=SshConfig(host, user="ada")))
    name = "rb5.lab" if "rb5" in host else "2001:db8::17"
    text = f"'board': ada at {name}, by fe80::1c:2%eth0 at 10:15:00 in Halide::add"
    assert hide(text, names_of(device, is_connected=False)) == (
        "'board': <hidden> at <hidden>, by <hidden> at 10:15:00 in Halide::add"
    )


def test_names_and_serials_are_hidden():
    text = (
        f"{getpass.getuser()}-x rb5.lab kernel: testsig-0x1a2b3c4d.so from 10.1.2.3, androidboot.serialno=R5CT1 "
        "error 0x80000406 in /opt/6.2.0.1/x, rb5.laboratory"
    )
    assert hide(text, ["RB5.lab", f"{getpass.getuser()}-x"]) == (
        "<hidden> <hidden> kernel: testsig-<hidden>.so from <hidden>, androidboot.serialno=<hidden> "
        "error 0x80000406 in /opt/6.2.0.1/x, rb5.laboratory"
    )
