import json
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import hexrig
from hexrig.profiling import addresses
from support.cli import hexrig as command

STAGES = Path(__file__).with_name("stages.py")


@pytest.mark.parametrize("workload", [f"{STAGES}:stages", "im2col", "conv", "softmax"])
def test_the_parts_add_up_to_the_plain_count(workload):
    result = hexrig.profile(workload).result
    assert result.packets == hexrig.run(workload).result.packets
    assert sum(cost.packets for cost in result.profile.funcs) == result.packets
    assert sum(cost.estimate.cycles for cost in result.profile.funcs) == pytest.approx(result.estimate.cycles, abs=10)
    assert not any(cost.name.startswith("(all of") for cost in result.profile.funcs)


@pytest.mark.parametrize("change", [lambda packets: packets[:-1], lambda packets: packets + packets[-1:]])
def test_a_function_whose_listing_differs_gets_a_row_of_its_own(monkeypatch, change):
    read = addresses.read_packets
    monkeypatch.setattr(addresses, "read_packets", lambda blocks: change(read(blocks)))
    result = hexrig.profile(f"{STAGES}:stages", {"output": "1024x16"}).result
    assert result.profile.funcs[0].name.startswith("(all of ")
    assert any("differs from the code that ran" in note for note in result.notes)


def test_the_work_of_other_threads_is_attributed():
    shapes = Path(__file__).parents[1] / "core" / "generators" / "shapes.py"
    result = hexrig.profile(f"{shapes}:asynchronous", {"output": "200000x2"}).result
    assert sum(cost.packets for cost in result.profile.funcs) == pytest.approx(result.packets, rel=0.02)
    assert result.estimate.threads == 1


def test_packets_go_to_the_func_that_spends_them():
    profile = hexrig.profile(f"{STAGES}:stages", {"output": "1024x16"}).result.profile
    funcs = {cost.name: cost.packets for cost in profile.funcs}
    cells, vectors = 1024 * 16, 1024 * 16 // 128
    assert funcs["scalar"] > 3 * cells
    assert vectors < funcs["cheap"] < 20 * vectors
    assert vectors < funcs["output"] < 30 * vectors
    hottest = profile.loops[0]
    assert (hottest.func, hottest.iterations, hottest.hvx_instructions) == ("scalar", cells, 0)
    assert hottest.packets == pytest.approx(funcs["scalar"], rel=0.01)
    assert "calls __hexagon_modsi3" in hottest.verdict


def test_an_extern_stage_is_not_taken_for_set_up():
    sources = [STAGES.with_name("running_sum.c")]
    result = hexrig.profile(f"{STAGES}:with_extern", {"input": "random:8192"}, sources=sources).result
    assert result.profile.funcs[0].name == "summed"


def test_spills_are_counted_and_named():
    hottest = hexrig.profile(f"{STAGES}:crowded").result.profile.loops[0]
    assert hottest.func == "total"
    assert hottest.vector_spills >= 2 * (40 - 32)
    assert "spills vectors while it computes 'total'" in hottest.verdict
    assert hottest.estimate.causes["issue"] > 0


def test_the_usual_traps_are_named_with_their_buffers_though_the_output_is_wrong():
    inputs = {"step": 384, "edged_from": "random:512x8"}
    workload = hexrig.Workload(
        STAGES.with_name("traps.py"), inputs=inputs, outputs={"output": [512, 8]}, reference=lambda: np.ones((8, 512))
    )
    result = hexrig.profile(workload, loops=20).result
    assert result.status == "failed"
    said = defaultdict(str)
    for loop in result.profile.loops:
        said[loop.func] += loop.verdict
    assert "loads 'scaled_from' lane by lane" in said["scaled"]
    assert "'edged_from' with vlut, since its index is clamped at the edges" in said["edged"]
    assert "stores 'summed' unaligned" in said["summed"]
    assert "on 'summed' in 32-bit lanes, though the values lie from 0 to 2,040" in said["wide"]
    assert said["needed"]
    assert "32-bit" not in said["needed"]
    for cost in result.profile.funcs:
        assert sum(loop.packets for loop in result.profile.loops if loop.func == cost.name) <= cost.packets


def test_what_surrounds_an_inner_loop_counts_under_its_own_func():
    profile = hexrig.profile(f"{STAGES}:nested", {"output": "512x16"}).result.profile
    funcs = {cost.name: cost.packets for cost in profile.funcs}
    assert funcs["costly"] > 8 * funcs["output"]
    for name, packets in funcs.items():
        assert sum(loop.packets for loop in profile.loops if loop.func == name) <= packets


def test_the_host_is_profiled_in_time():
    result = hexrig.profile(f"{STAGES}:stages", {"output": "2048x256"}, target="host").result
    assert result.profile.funcs[0].name == "scalar"
    assert sum(cost.seconds for cost in result.profile.funcs) == pytest.approx(statistics.median(result.seconds))


def test_emulated_arm_is_refused():
    with pytest.raises(hexrig.UsageError, match="no cost to profile"):
        hexrig.profile(f"{STAGES}:stages", target="arm")


def test_the_command_shows_assembly_and_saves_the_profile(tmp_path):
    done = command("profile", f"{STAGES}:crowded", "--json", tmp_path / "r.json")
    assert done.returncode == 0, done.stderr
    assert "vmem(" in done.stdout
    assert "of slots used" in done.stdout
    assert "more packets, which --all lists" in done.stdout
    assert command("profile", f"{STAGES}:crowded", "--all").stdout.count("{") > done.stdout.count("{") + 10
    assert json.loads((tmp_path / "r.json").read_text())["runs"][0]["profile"]["loops"]
