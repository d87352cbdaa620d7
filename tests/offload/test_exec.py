import os
import signal
import subprocess
from pathlib import Path

import pytest

import hexrig
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.dsp_record import read_record
from support import cli
from support.dsp_devices import PIPELINES, emulators_under, pretend_hardware, sim_board
from support.dsp_programs import TARGETS, compile_program
from support.relay import wait_until
from support.remotes import adbd, remote, sshd  # noqa: F401

DROPPED = ["HVX off (as the process ended)", "default (as the process ended)"]


def build_program(folder, target):
    for name in ("brighten", "stray"):
        hexrig.build(f"{PIPELINES}:{name}", target=target, output=folder)
    return compile_program("cc", folder, target, Path(__file__).with_name("program.c"))


@pytest.fixture(scope="module")
def x86(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("x86"), TARGETS["x86"])


@pytest.fixture(scope="module")
def aarch64(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("aarch64"), TARGETS["aarch64"])


@pytest.fixture(params=TARGETS)
def program(request):
    return request.getfixturevalue(request.param)


def test_output_status_packets_and_power_are_passed_on(program):
    done = cli.hexrig("exec", "--", program, "mode=2", "on", "run=1", "run=64", "off", "mode=3", "exit=7")
    assert (done.returncode, done.stdout) == (7, "mode ok\non ok\nrun ok\nrun ok\noff ok\nmode ok\n")
    assert "HVX) in 2 calls to the DSP" in done.stderr
    assert "power: start-up vote cancelled; compute client; turbo; HVX on; 2 runs; HVX off; default\n" in done.stderr


def test_power_calls_nest_and_a_surplus_off_is_harmless(x86):
    steps = ["off", "run=1", "run=1", "on", "on", "off", "run=1", "off", "vote=600", "vote=0"]
    assert hexrig.execute([x86, *steps]).dsp.power_calls == [
        "3 runs, each with HVX on and off",
        "start-up vote cancelled",
        "compute client",
        "clock scaling off",
        "mips=600+bandwidth=1200+latency=10",
        "default",
        "vote withdrawn",
    ]


def test_power_that_a_program_still_holds_is_given_back(x86):
    assert hexrig.execute([x86, "mode=1", "on"]).dsp.power_calls[2:] == ["nominal", "HVX on", "HVX off", "default"]
    killed = hexrig.execute([x86, "mode=1", "on", "signal=9"])
    assert (killed.status, killed.dsp.power_calls[2:]) == (137, ["nominal", "HVX on", *DROPPED])


def test_a_priority_reaches_the_workers_whenever_it_is_set(aarch64):
    priorities = hexrig.execute([aarch64, "priority=80", "run=64", "priority=120", "run=64"]).dsp.worker_priorities
    assert priorities == [80] * 3 + [120] * 3


def test_several_threads_call_at_once(program, capfd):
    executed = hexrig.execute([program, "run=1", "threads"])
    assert capfd.readouterr().out == "run ok\nthreads ok\n"
    assert executed.dsp.calls == 1 + 6 * 40


def test_an_error_a_crash_and_a_hang_each_fail_one_call(program, capfd):
    steps = ["mode=2", "on", "refused", "run=1", "crash", "run=64", "hang", "run=1"]
    executed = hexrig.execute([program, *steps], dsp_timeout=2)
    out, err = capfd.readouterr()
    assert out.splitlines()[2:] == ["refused failed", "run ok", "crash failed", "run ok", "hang failed", "run ok"]
    assert err.count("halide_error: Hexagon pipeline failed.") == 3
    for words in ("Requirement Failed", "bad memory access", "] offload_rpc.output", "did not answer within 2 s"):
        assert words in err
    assert executed.dsp.power_calls.count("turbo") == 3
    assert executed.dsp.power_calls[-4:] == ["HVX on", "1 run", "HVX off", "default"]


def test_a_hang_that_the_device_cannot_end_ends_the_program(x86, capfd):
    executed = hexrig.execute([x86, "hang", "run=1"], device=sim_board(Board(ends_calls_by="nothing")), dsp_timeout=0.1)
    out, err = capfd.readouterr()
    assert (executed.status, out) == (4, "")
    assert "its process cannot be ended" in err


def test_a_programs_own_shared_buffer_stays_known_to_fastrpc(x86, capfd):
    hexrig.execute([x86, "own"])
    assert capfd.readouterr().out == "own ok\n"


def test_a_later_core_in_the_jits_target_becomes_v68(monkeypatch, capfd):
    monkeypatch.setenv("HL_JIT_TARGET", "host-hvx-hvx_v73")
    hexrig.execute(["printenv", "HL_JIT_TARGET"])
    out, err = capfd.readouterr()
    assert (out, "built for v68" in err) == ("host-hvx-hvx_v68\n", True)


@pytest.mark.parametrize(
    ("own", "seen"),
    [
        ("-hvc-va=false", "-slot1-store-slot0-load=false -hvc-va=false"),
        ("-slot1-store-slot0-load=true", "-slot1-store-slot0-load=true"),
    ],
)
def test_the_jit_avoids_packets_that_qemu_runs_wrongly(monkeypatch, capfd, own, seen):
    monkeypatch.setenv("HL_LLVM_ARGS", own)
    hexrig.execute(["printenv", "HL_LLVM_ARGS"])
    assert capfd.readouterr().out == f"{seen}\n"


def test_modules_can_be_released_and_loaded_again(program, capfd):
    hexrig.execute([program, "run=64", "release", "run=64"])
    assert capfd.readouterr().out == "run ok\nrelease ok\nrun ok\n"


def test_a_forked_child_leaves_its_parents_dsp_alone(x86, capfd):
    hexrig.execute([x86, "fork", "run=1", "fork", "run=1"])
    out, err = capfd.readouterr()
    assert out == "fork ok\nrun ok\nfork failed\nrun ok\n"
    assert "cannot use it in the child" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program_and_no_emulator_stays(x86, number, tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    command = [*cli.HEXRIG, "exec", "--", x86, "hang"]
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: any(read_record(path).power_calls for path in tmp_path.glob("*/record")), seconds=60)
        assert emulators_under(tmp_path)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert not emulators_under(tmp_path)


def test_a_program_has_a_deadline_of_its_own(x86):
    with pytest.raises(hexrig.DeviceError, match=r"did not end within 0\.5 s"):
        hexrig.execute([x86, "hang"], timeout=0.5)
    with pytest.raises(hexrig.UsageError, match="above 0"):
        hexrig.execute([x86], timeout=float("nan"))


def test_an_arm_program_runs_on_another_computer_beside_its_files(aarch64, remote, tmp_path):  # noqa: F811
    (tmp_path / "in put.bin").write_text("data")
    options = ["-d", "board", "--config", remote.device_file(simulator="fastrpc"), "--push", tmp_path / "in put.bin"]
    done = cli.hexrig("exec", *options, "--", aarch64, "run=64", "in put.bin", "exit=3")
    assert (done.returncode, done.stdout) == (3, "run ok\nin put.bin ok\n")
    assert "power: HVX on; 1 run; HVX off" in done.stderr


def test_a_devices_output_shows_at_once_and_the_program_ends_with_its_reader(aarch64, remote):  # noqa: F811
    options = ["-d", "board", "--config", remote.device_file(simulator="fastrpc"), "--dsp-timeout", "2"]
    command = [*cli.HEXRIG, "exec", *options, "--", aarch64, "run=1", *["hang"] * 100]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"run ok\n"
        process.stdout.close()
        assert process.wait(60) == 128 + signal.SIGPIPE
    wait_until(lambda: not emulators_under(remote.workdir) and not list(remote.workdir.glob("*/runs/*")))


def test_a_real_dsp_gives_no_counts(aarch64, capfd):
    executed = hexrig.execute([aarch64, "run=64"], device=pretend_hardware())
    assert (executed.status, executed.dsp, capfd.readouterr().out) == (0, None, "run ok\n")


def test_the_wrong_program_is_refused(x86, tmp_path):
    (tmp_path / "plain").write_text("")
    with pytest.raises(hexrig.UsageError, match="runs programs built for arm-64-linux-hvx"):
        hexrig.execute([x86], device=pretend_hardware())
    with pytest.raises(hexrig.UsageError, match="chmod"):
        hexrig.execute([tmp_path / "plain"])
    with pytest.raises(hexrig.UsageError, match="no program 'no-such-program'"):
        hexrig.execute(["no-such-program"])


def test_a_program_that_never_offloads_is_told_so():
    done = cli.hexrig("exec", "echo", "-d", "hello")
    assert (done.returncode, done.stdout) == (0, "-d hello\n")
    assert "nothing ran on the DSP" in done.stderr


def test_an_export_holds_all_that_an_app_ships(aarch64):
    names = {path.name for path in aarch64.parent.iterdir()}
    assert names >= {"libbrighten.a", "libhalide_hexagon_host.so", "libhalide_hexagon_remote_skel.so"}
