import os
import signal
import subprocess

import pytest

import hexrig
from hexrig.model.power import MODES
from hexrig.platforms.fastrpc.dsp_record import read_record
from hexrig.platforms.fastrpc.dsps import Board
from hexrig.runs.api import attempt_modes
from support.cli import HEXRIG
from support.dsp_devices import BRIGHTEN, CRASH, GIVEN_BACK, HANG, REFUSED, TAKEN, emulators_under, sim_board
from support.relay import wait_until
from support.remotes import adbd, remote, sshd  # noqa: F401


def power_of(case, device="sim-board", **options):
    return hexrig.attempt(*case, device=device, **options).result.power


def test_every_mode_is_voted_before_hvx_and_released_after():
    runs = attempt_modes(*BRIGHTEN, list(MODES), device="sim-board")
    for mode, run in zip(MODES, runs, strict=True):
        power = run.result.power
        released = GIVEN_BACK[:-1] if mode == "default" else GIVEN_BACK
        assert (power.requested, power.applied) == (mode, True)
        assert power.calls == ["compute client", mode, "HVX on", "2 runs", *released]


def test_an_explicit_vote_is_cast_and_withdrawn():
    calls = power_of(BRIGHTEN, power=hexrig.Vote(mips=900, bandwidth=6000, latency=5)).calls
    assert calls[1:4] == ["clock scaling off", "mips=900+bandwidth=6000+latency=5", "HVX on"]
    assert calls[-3:] == ["HVX off", "vote withdrawn", "default"]


def test_clock_scaling_can_be_left_on():
    power = power_of(BRIGHTEN, sim_board(clock_scaling=True))
    assert (power.calls[1], power.applied) == ("turbo with clock scaling", True)


def test_firmware_without_corners_gets_a_share_of_its_maximum():
    power = power_of(BRIGHTEN, sim_board(Board(has_corners=False)), power="low")
    assert power.applied
    assert "mips=728+bandwidth=6000+latency=1000" in power.calls
    assert power.calls[-2:] == ["HVX off", "vote withdrawn"]


def test_an_ignored_vote_is_requested_but_not_applied():
    result = hexrig.run(*BRIGHTEN, device=sim_board(Board(obeys_votes=False))).result
    assert (result.status, result.power.requested, result.power.applied) == ("passed", "turbo", False)
    assert any("still scales its clock" in note for note in result.notes)


@pytest.mark.parametrize("target", ["hexagon", "offload"])
class TestRelease:
    def test_after_an_error(self, target):
        result = hexrig.attempt(*REFUSED, device="sim-board", target=target).result
        assert (result.status, result.packets, result.seconds) == ("error", None, None)
        assert "Requirement Failed" in result.error
        assert result.power.calls == [*TAKEN, "1 run", *GIVEN_BACK]

    def test_after_a_crash(self, target):
        result = hexrig.attempt(*CRASH, device="sim-board", target=target).result
        assert "bad memory access" in result.error
        assert result.power.calls == [*TAKEN, "HVX off (as the process ended)", "default (as the process ended)"]

    def test_after_a_timeout(self, target):
        hexrig.attempt(*CRASH, device="sim-board", target=target)  # builds it, which the timeout would also limit
        result = hexrig.attempt(*HANG, device="sim-board", target=target, timeout=2).result
        assert "did not end within 2 s" in result.error
        assert result.power.calls == [*TAKEN, "HVX off", "default"]


def interrupt_a_hang(folder, interrupt, *options):
    """The record of a run that `interrupt` ends. A second link to it outlives the run's folder."""
    workload, arguments = HANG
    command = [*HEXRIG, "run", workload, *(f"{name}={value}" for name, value in arguments.items()), *map(str, options)]
    environment = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, start_new_session=True) as process:

        def hanging():
            assert process.poll() is None, process.stderr.read()
            records = [os.path.join(top, "record") for top, _, names in os.walk(folder) if "b0000" in names]
            return next((path for path in records if powered(path)), None)

        def powered(path):
            return os.path.exists(path) and read_record(folder / path).power_calls == TAKEN

        try:
            os.link(wait_until(hanging, seconds=120), folder / "kept")
            assert emulators_under(folder)
            interrupt(process)
            process.wait(60)
        finally:
            process.kill()
    wait_until(lambda: not emulators_under(folder))
    return process.returncode, read_record(folder / "kept").power_calls


def test_release_after_ctrl_c(tmp_path):
    status, calls = interrupt_a_hang(tmp_path, lambda run: os.killpg(run.pid, signal.SIGINT), "-d", "sim-board")
    assert (status, calls) == (130, [*TAKEN, "HVX off", "default"])


def test_release_after_a_lost_connection(remote, tmp_path):  # noqa: F811
    options = ["-d", "board", "--config", remote.device_file(simulator="fastrpc")]
    status, calls = interrupt_a_hang(tmp_path, lambda run: remote.relay.cut(), *options)
    assert (status, calls) == (4, [*TAKEN, "HVX off", "default"])


@pytest.mark.parametrize("target", ["hexagon", "offload"])
def test_a_run_over_a_real_transport(remote, target):  # noqa: F811
    config = remote.device_file(simulator="fastrpc", power="nominal")
    result = hexrig.run(*BRIGHTEN, device="board", config=config, target=target).result
    assert (result.status, result.seconds) == ("passed", None)
    assert result.hvx_instructions > 0
    assert result.power.calls == ["compute client", "nominal", "HVX on", "2 runs", *GIVEN_BACK]
