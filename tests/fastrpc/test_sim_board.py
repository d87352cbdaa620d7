import pytest

import hexrig
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.probe import DspFacts, probe_dsp
from support.dsp_devices import BRIGHTEN, CRASH, GIVEN_BACK, PIPELINES, TAKEN, sim_board, usage_of


def test_a_pipeline_passes_and_is_counted_but_never_timed():
    run = hexrig.run(*BRIGHTEN, device="sim-board")
    result = run.result
    assert result.status == "passed"
    assert (run.outputs["output"] == run.inputs["input"] + 3).all()
    assert result.packets > 0
    assert (result.seconds, result.cycles, result.power.clock_hz, result.metrics) == (None, None, None, {})
    assert result.power.calls == [*TAKEN, "2 runs", *GIVEN_BACK]


def test_the_count_is_that_of_the_plain_simulator_and_repeats():
    plain = hexrig.run(*BRIGHTEN).result
    serial, again = (hexrig.run(*BRIGHTEN, device="sim-board").result for _ in range(2))
    assert serial.packets == again.packets
    assert "A run on 4 threads passed too." in serial.notes
    # Each task takes the HVX lock, which only this firmware checks.
    assert plain.packets <= serial.packets <= plain.packets + 64 * 10
    assert plain.hvx_instructions == serial.hvx_instructions


def test_the_thread_count_and_priority_reach_qurt(tmp_path):
    usage = usage_of(BRIGHTEN, sim_board(threads=3, priority=77), tmp_path)
    assert (usage.worker_priorities, usage.latest.priority) == ([77, 77], 77)
    # However the tasks were shared out, every thread's part is counted.
    assert usage.hvx_instructions == usage.calls * hexrig.run(*BRIGHTEN).result.hvx_instructions


def test_maths_and_division_are_linked_into_the_skel():
    result = hexrig.run(f"{PIPELINES}:maths", {"input": "random:256"}, device="sim-board", tolerance=1e-4).result
    assert (result.status, result.validation.against) == ("passed", "host")
    assert any("No HVX instruction ran" in note for note in result.notes)


def test_a_crash_names_the_address_and_the_function():
    with pytest.raises(
        hexrig.DeviceError,
        match=r"(?s)crashed.*0x8000040d.*the Func 'output'.*nearest buffer.*in hexrig_pipeline.*bad memory access",
    ):
        hexrig.run(*CRASH, device="sim-board")


def test_a_worker_gets_no_more_stack_than_on_hardware():
    deep = (f"{PIPELINES}:deep", {"input": "random:256x64", "output": "256x64", "kib": 300})
    assert hexrig.run(*deep, device="sim-board", threads=1).result.status == "passed"
    with pytest.raises(hexrig.DeviceError, match=r"stack overflow.*0x40000 bytes"):
        hexrig.run(*deep, device="sim-board")


def test_a_locked_phone_is_explained_with_its_log():
    with pytest.raises(hexrig.DeviceError) as raised:
        hexrig.run(*BRIGHTEN, device=sim_board(Board(allows_unsigned=False)))
    for words in ("refuses an unsigned process", "0x80000406", "'sign'", "libhexrig_skel.so has no signature"):
        assert words in str(raised.value)


def test_the_probe_describes_the_dsp():
    device = sim_board(Board(hvx=68))
    assert probe_dsp(device.dsp(), device.site) == DspFacts(True, True, 68, 4, 4 << 20, None)


def test_the_probe_finds_a_locked_phone():
    device = sim_board(Board(allows_unsigned=False))
    facts = probe_dsp(device.dsp(), device.site)
    assert (facts.has_library, facts.allows_unsigned) == (True, False)
    assert "refuses an unsigned process" in facts.problem
