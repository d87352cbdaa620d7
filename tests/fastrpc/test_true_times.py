"""The conditions under which a pipeline is timed, and what a real DSP reports of it."""

import pytest

import hexrig
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.counters import timed_on_dsp
from hexrig.protocol.report import Report
from support.dsp_devices import BRIGHTEN, PIPELINES, pretend_board, pretend_hardware, sim_board, usage_of

IMAGE = {"input": "random:256x24", "output": "256x24"}


@pytest.mark.parametrize(("target", "memory"), [("hexagon", "heap"), ("hexagon", "vtcm"), ("offload", "heap")])
def test_a_timed_call_takes_nothing_from_the_firmwares_allocator(target, memory, tmp_path):
    case = (f"{PIPELINES}:scratch", {**IMAGE, "kib": 100 if memory == "heap" else 16, "vtcm": memory == "vtcm"})
    latest = usage_of(case, sim_board(), tmp_path, target=target).latest
    assert latest.allocations == 0
    # The calling thread has the workers' priority, and the CPU does not fall asleep meanwhile.
    assert (latest.priority, latest.cpu_is_kept_awake) == (100, True)


def test_vtcm_runs_out_where_the_blocks_pages_add_up_to_more():
    case = (f"{PIPELINES}:scratch", {**IMAGE, "kib": 65, "vtcm": True, "copies": 2})
    with pytest.raises(hexrig.DeviceError, match="Out of memory"):
        hexrig.run(*case, device="sim-board")
    assert hexrig.run(*case, device=sim_board(Board(hvx=68))).result.status == "passed"


@pytest.mark.parametrize("target", ["hexagon", "offload"])
def test_there_are_as_many_threads_as_hvx_units(target, tmp_path):
    assert usage_of(BRIGHTEN, sim_board(Board(hvx=79)), tmp_path, target=target).worker_priorities == [100] * 5


@pytest.mark.parametrize("target", ["hexagon", "offload"])
def test_async_tasks_get_threads_that_can_be_joined(target, tmp_path):
    usage = usage_of((f"{PIPELINES}:forked", IMAGE), sim_board(), tmp_path, target=target)
    assert (usage.calls, len(usage.worker_priorities)) == (2, 3)


@pytest.mark.parametrize(("asked", "given"), [(1, 64), (255, 254)])
def test_a_priority_beyond_the_dsps_range_gets_the_nearest(asked, given, tmp_path):
    usage = usage_of(BRIGHTEN, sim_board(priority=asked), tmp_path)
    assert {*usage.worker_priorities, usage.latest.priority} == {given}


def test_a_thread_that_cannot_start_is_an_error_and_no_slower_time():
    with pytest.raises(hexrig.DeviceError, match="cannot start another thread"):
        hexrig.run(*BRIGHTEN, device=pretend_hardware(), threads=200)


@pytest.mark.parametrize("target", ["hexagon", "offload"])
def test_the_performance_counters_go_into_the_metrics(target):
    result = hexrig.run(*BRIGHTEN, device=pretend_hardware(), target=target, threads=1, iterations=3).result
    packets = result.metrics["pmu_packets"]
    assert (result.packets, packets) == (None, result.cycles[-1])
    # In the simulated counters, an event comes as many times in 1,024 packets as its number.
    numbers = {"cache_stall_cycles": 233, "hvx_stall_cycles": 237, "data_cache_misses": 19, "memory_reads": 64}
    assert {name: result.metrics[name] for name in numbers} == {
        name: packets * n // 1024 for name, n in numbers.items()
    }
    assert result.metrics["stall_cycles"] > result.metrics["cache_stall_cycles"] + result.metrics["hvx_stall_cycles"]


def test_a_dsp_whose_counters_and_clock_read_zero_still_gives_times():
    device = pretend_board(Board(has_counters=False, tells_its_clock=False, obeys_votes=False))
    result = hexrig.run(*BRIGHTEN, device=device, iterations=3).result
    assert (result.status, result.cycles, result.power.applied, result.power.clock_hz) == ("passed", None, None, None)
    assert min(result.seconds) > 0
    assert "pmu_packets" not in result.metrics
    for words in ("does not let the process use", "cycle counter does not count", "does not report its clock"):
        assert any(words in note for note in result.notes)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("vote_pins_clock 0", "clock scaling needs"),
        ("events_are_good 0", "something else on the DSP"),
        ("dsp 1000000 80000000", "too long"),
    ],
)
def test_counts_that_may_be_wrong_are_left_out(lines, words):
    good = "dsp_threads 4\ndsp 10 300\nvote_pins_clock 1\nevents 1 2 3 4 5 6 7 8\nevents_are_good 1\n"
    assert timed_on_dsp(Report(good.encode())).metrics["stall_cycles"] == 2 + 3 + 4 + 5
    doubtful = timed_on_dsp(Report((good + lines).encode()))
    assert (list(doubtful.metrics), words in doubtful.notes[0]) == (["threads"], True)


def test_a_later_core_gets_v68_code_and_is_simulated_as_itself():
    target = hexrig.Target.parse("hexagon-hvx_v79")
    assert (str(target), target.core) == (str(hexrig.Target.parse("hexagon-hvx_v68")), 79)
    assert hexrig.Target.parse("offload", hvx=73).core == 73
    result = hexrig.run(*BRIGHTEN, device="sim-board", target="hexagon-hvx_v79").result
    assert "A run on 6 threads passed too." in result.notes
    assert any("built for v68" in note for note in result.notes)
    with pytest.raises(hexrig.UsageError, match="no feature 'hvx_v70'"):
        hexrig.Target.parse("hexagon-hvx_v70")
