import os
import signal
import subprocess

import pytest

import hexrig
from hexrig.model.power import MODES
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.dsp_record import read_record
from hexrig.platforms.fastrpc.votes import judge_vote
from hexrig.protocol.report import Report
from hexrig.runs.api import attempt_modes
from support.cli import HEXRIG
from support.dsp_devices import (
    BRIGHTEN,
    CRASH,
    GIVEN_BACK,
    HANG,
    REFUSED,
    SURVEYED,
    TAKEN,
    emulators_under,
    sim_board,
    usage_of,
)
from support.relay import wait_until
from support.remotes import adbd, remote, sshd  # noqa: F401


def power_of(case, device="sim-board", **options):
    return hexrig.attempt(*case, device=device, **options).result.power


def test_every_mode_is_voted_before_hvx_and_released_after():
    runs = attempt_modes(*BRIGHTEN, list(MODES), device="sim-board", threads=1)
    for mode, run in zip(MODES, runs, strict=True):
        power = run.result.power
        voted = [*SURVEYED[:2], "nominal with clock scaling"] if mode == "default" else [*SURVEYED, mode]
        assert (power.requested, power.applied) == (mode, True)
        assert power.calls == [*voted, "HVX on", "2 runs", *GIVEN_BACK]


@pytest.mark.parametrize(
    ("core", "megahertz"),
    [
        (66, {"low_2": 364.8, "low": 576, "default": 960, "max": 1459.2}),
        (79, {"low": 614.4, "default": 998.4, "turbo_plus": 1478.4, "max": 1593.6}),
    ],
)
def test_the_pipeline_runs_at_the_modes_clock_whatever_the_start_up_vote(core, megahertz, tmp_path):
    device = sim_board(Board(hvx=core), threads=1)
    usages = {mode: usage_of(BRIGHTEN, device, tmp_path, power=mode) for mode in megahertz}
    assert {mode: usage.latest.clock_hz / 1e6 for mode, usage in usages.items()} == megahertz
    assert ("bus max" in usages["max"].power_calls) == (core == 79)
    assert usages["max"].power_calls[-2:] == ["HVX off", "default"]


def test_an_explicit_vote_is_cast_and_withdrawn():
    power = power_of(BRIGHTEN, power=hexrig.Vote(mips=900, bandwidth=6000, latency=5))
    assert power.applied
    assert power.calls[3:6] == ["clock scaling off", "mips=900+bandwidth=6000+latency=10", "HVX on"]
    assert power.calls[-3:] == ["HVX off", "vote withdrawn", "default"]


def test_a_mode_below_another_processs_vote_is_not_applied():
    busy = sim_board(Board(other_corner=4), threads=1)
    low, nominal = (hexrig.run(*BRIGHTEN, device=busy, power=mode).result for mode in ("low", "nominal"))
    assert (low.power.applied, nominal.power.applied) == (False, True)
    assert any("960 MHz, the clock of 'nominal'" in note for note in low.notes)


@pytest.mark.parametrize(
    ("mode", "megahertz", "applied", "words"),
    [
        ("turbo", 600, True, ""),
        ("turbo", 400, False, "too hot"),
        ("low", 400, False, "Another process raised"),
        ("turbo_plus", 600, True, "has the clock of 'turbo'"),
        ("max", 600, True, ""),
        ("turbo", 0, None, "does not report its clock"),
    ],
)
def test_a_vote_is_judged_by_the_clock_after_the_run(mode, megahertz, applied, words):
    lines = [f"mode_clock {clock * 10**6:x}" for clock in (100, 200, 300, 400, 500, 600, 600, 600)]
    lines += ["vote_status 0", f"vote_mode {MODES[mode]:x}", "vote_pins_clock 1", f"clock {megahertz * 10**6:x} 0"]
    judged, note = judge_vote(Report("\n".join(lines).encode()))
    assert judged is applied
    assert words in note if words else note is None


def test_clock_scaling_can_be_left_on():
    power = power_of(BRIGHTEN, sim_board(clock_scaling=True))
    assert (power.calls[3], power.applied) == ("turbo with clock scaling", True)


def test_firmware_without_corners_gets_a_share_of_its_maximum():
    power = power_of(BRIGHTEN, sim_board(Board(has_corners=False)), power="turbo")
    assert power.applied
    assert "mips=2918+bandwidth=48000+latency=10" in power.calls
    assert power.calls[-2:] == ["HVX off", "vote withdrawn"]


def test_an_ignored_vote_is_requested_but_not_applied():
    result = hexrig.run(*BRIGHTEN, device=sim_board(Board(obeys_votes=False))).result
    assert (result.status, result.power.requested, result.power.applied) == ("passed", "turbo", False)
    assert any("960 MHz whatever the vote" in note for note in result.notes)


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
    assert result.power.calls == [*SURVEYED, "nominal", "HVX on", "2 runs", *GIVEN_BACK]
