import json
import statistics
from pathlib import Path

import pytest

import hexrig
from support.cli import hexrig as command

STAGES = Path(__file__).with_name("stages.py")


@pytest.mark.parametrize("workload", [f"{STAGES}:stages", "im2col", "conv", "softmax"])
def test_the_parts_add_up_to_the_plain_count(workload):
    result = hexrig.profile(workload).result
    assert result.packets == hexrig.run(workload).result.packets
    assert sum(cost.packets for cost in result.profile.funcs) == result.packets
    assert sum(cost.estimate.cycles for cost in result.profile.funcs) == pytest.approx(result.estimate.cycles, abs=10)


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
    assert result.profile.funcs[0].name == "running_sum()"


def test_spills_are_counted_and_named():
    hottest = hexrig.profile(f"{STAGES}:crowded").result.profile.loops[0]
    assert hottest.func == "total"
    assert hottest.vector_spills >= 2 * (40 - 32)
    assert "spills" in hottest.verdict
    assert hottest.estimate.causes["issue"] > 0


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
    assert json.loads((tmp_path / "r.json").read_text())["runs"][0]["profile"]["loops"]
