"""`hexrig run`, `devices` and `doctor` over real transports."""

import json
import os
import re
import socket
from dataclasses import replace
from pathlib import Path

import pytest

import hexrig as api
from hexrig.config import load_devices
from hexrig.devices.device import Device
from hexrig.doctor import adding
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.dsps import SimulatedDsp
from hexrig.sites.remote import RemoteSite
from hexrig.sites.site import System
from hexrig_toolchain.targets import Target
from support.cli import hexrig
from support.relay import free_port
from support.remotes import Remote
from support.sshd import running_sshd

SMALL = {"channels": 8, "width": 12, "height": 9}


@pytest.mark.parametrize(("simulator", "target"), [("qemu", "hexagon"), ("qemu", "arm"), ("fastrpc", "hexagon")])
def test_im2col_end_to_end(remote, tmp_path, simulator, target):
    file, results = remote.device_file(simulator=simulator), tmp_path / "results.json"
    sizes = [f"{name}={value}" for name, value in SMALL.items()]
    done = hexrig("run", "im2col", *sizes, "-d", "board", "-t", target, "--config", file, "--json", results)
    assert done.returncode == 0, done.stdout + done.stderr
    [result] = api.load_results(results)
    assert (result.status, result.device, result.validation.against) == ("passed", "board", "reference")
    local = api.run("im2col", SMALL, device="sim" if simulator == "qemu" else "sim-board", target=target).result
    assert result.packets == local.packets
    assert (result.packets is None) == (target == "arm")


def test_devices_add_and_list(sshd, adbd, tmp_path):
    environment = os.environ | {"ANDROID_ADB_SERVER_PORT": str(adbd.server.port)}
    file, settings = tmp_path / "hexrig.yaml", sshd.settings()
    start = f"devices:\n    # mine\n    gone: {{ssh: {{host: 127.0.0.1, port: {free_port()}}}}}\n"
    file.write_text(start)

    def devices(*arguments):
        return hexrig("devices", *arguments, cwd=tmp_path, env=environment)

    adbd.server.adb("connect", adbd.address)
    assert re.search(f"adb {adbd.address} +ready .*hexrig devices add NAME", devices().stdout)
    refused = devices("add", "phone")
    assert (refused.returncode, "simulator: qemu" in refused.stderr, file.read_text()) == (4, True, start)
    common = ["--simulator", "qemu", "--workdir", tmp_path / "work"]
    ssh = ["--ssh", f"{settings['user']}@127.0.0.1:{sshd.port}", "--key", settings["key"]]
    assert devices("add", "server", *ssh, "--known-hosts", settings["known_hosts"], *common).returncode == 0
    assert devices("add", "phone", "--adb", adbd.address, *common).returncode == 0
    assert file.read_text().startswith(start)
    assert load_devices(file)["phone"].adb.address == adbd.address
    listing = devices().stdout
    for row in (r"sim-board +built in", r"gone .* unreachable", r"server .* reachable", r"phone +adb \S+ +ready"):
        assert re.search(row, listing)
    assert "devices add" not in listing


def pretend_hardware(monkeypatch, board):
    """An ARM board whose DSP is the simulated one."""
    monkeypatch.setattr(RemoteSite, "system", lambda self: System("linux", "aarch64", facts={"model": "RB5"}))
    monkeypatch.setattr(Device, "dsp", lambda self, target=None: SimulatedDsp(Target.parse("arm"), True, board))


def test_add_reads_the_serial_and_the_hvx_version(adbd, tmp_path, monkeypatch):
    pretend_hardware(monkeypatch, Board(hvx=73))
    adbd.server.adb("connect", adbd.address)
    server, file = adbd.settings()["server"], tmp_path / "new.yaml"
    adding.add_device("phone", {"adb": {"server": server}, "workdir": str(tmp_path)}, file)
    phone = load_devices(file)["phone"]
    assert (phone.hvx, phone.adb.serial) == (73, adbd.address)
    assert "# RB5" in file.read_text()


@pytest.mark.parametrize("remote", ["adb"], indirect=True)
def test_doctor_walks_the_whole_chain(remote):
    done = hexrig("doctor", "-d", "board", "--config", remote.device_file(simulator="fastrpc"))
    assert done.returncode == 0, done.stdout + done.stderr
    steps = (
        "device file,tools,connection,OS and ABI,folder,QEMU,FastRPC library,unsigned process,HVX version,tiny kernel"
    )
    assert re.findall(r"^ok +(.+?)  ", done.stdout, re.MULTILINE) == steps.split(",")


def test_doctors_report_names_neither_the_device_nor_its_user(remote, tmp_path):
    file, report = remote.device_file(simulator="fastrpc"), tmp_path / "report.txt"
    done = hexrig("doctor", "-d", "board", "--config", file, "--report", report)
    assert done.returncode == 0, done.stdout + done.stderr
    text = report.read_text()
    for words in ("ok     tiny kernel", "hvx_units: 4", "Hz in turbo: 1324800000", "imports: ", "user and groups"):
        assert words in text
    assert not [name for name in ("127.0.0.1", socket.gethostname(), f"{Path.home()}/") if name in text]


def test_doctor_writes_its_report_when_nothing_connects(tmp_path):
    entry = {"ssh": {"host": "127.0.0.1", "port": free_port(), "user": "ada"}}
    (tmp_path / "hexrig.yaml").write_text(json.dumps({"devices": {"board": entry}}))
    assert hexrig("doctor", "-d", "board", "--report", "report.txt", cwd=tmp_path).returncode == 4
    text = (tmp_path / "report.txt").read_text()
    assert ("FAILED connection" in text, "ada@" in text, "127.0.0.1" in text) == (True, False, False)


def first_break(file):
    *passed, last = api.diagnose("board", file)
    assert last.error
    assert not any(check.error for check in passed)
    return f"{last.name}: {last.text}"


@pytest.mark.parametrize("remote", ["ssh"], indirect=True)
def test_doctor_stops_at_the_first_break(remote, tmp_path, monkeypatch):
    assert re.match(r"device file: .*:1: .*'turbo'", first_break(remote.device_file(power="trubo")))
    assert re.match(r"OS and ABI: .*simulator: qemu", first_break(remote.device_file()))
    assert re.match(r"(?s)folder: .*workdir", first_break(remote.device_file(simulator="qemu", workdir="/dev/null/a")))
    stranger = replace(remote, settings=remote.settings | {"known_hosts": str(tmp_path / "none")})
    assert re.match(r"connection: .*is not known", first_break(stranger.device_file()))
    pretend_hardware(monkeypatch, Board(allows_unsigned=False))
    assert re.match(r"unsigned process: .*sign", first_break(remote.device_file()))
    pretend_hardware(monkeypatch, Board(hvx=65))
    assert re.match(r"HVX version: .*hvx: v65", first_break(remote.device_file()))


def test_doctor_names_a_missing_adb_and_exits_4(tmp_path):
    (tmp_path / "hexrig.yaml").write_text(json.dumps({"devices": {"phone": {"adb": {"program": "no-such-adb"}}}}))
    done = hexrig("doctor", "-d", "phone", cwd=tmp_path)
    assert done.returncode == 4
    assert re.search(r"FAILED tools .*Install adb", done.stdout)


def test_doctor_names_a_simulating_computer_without_qemu(tmp_path):
    (tmp_path / "bin").mkdir()
    for folder in ("/usr/bin", "/bin"):
        for name in set(os.listdir(folder)) - set(os.listdir(tmp_path / "bin")):
            if not name.startswith("qemu"):
                (tmp_path / "bin" / name).symlink_to(f"{folder}/{name}")
    with running_sshd(tmp_path, path=tmp_path / "bin") as server:
        file = Remote("ssh", server.settings(), server.relay, tmp_path).device_file(simulator="qemu")
        assert re.match(r"QEMU: .*no qemu-hexagon.*Install", first_break(file))
