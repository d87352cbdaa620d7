from uuid import uuid4

import pytest

import hexrig
from hexrig_toolchain import cache, generators
from hexrig_toolchain.generators import Generator
from support.dsp_devices import BRIGHTEN, PIPELINES


def test_a_run_gives_packets_calls_and_bytes_copied():
    first, second = (hexrig.run(*BRIGHTEN, target="offload").result for _ in range(2))
    assert (first.status, first.seconds, first.metrics["dsp_calls"]) == ("passed", None, 1)
    assert first.packets == second.packets
    assert first.hvx_instructions == hexrig.run(*BRIGHTEN).result.hvx_instructions
    # The buffers' shapes are copied, and nothing of their 32 KiB.
    assert 0 < first.metrics["bytes_copied"] < 100


def test_a_stage_inside_a_cpu_loop_makes_many_calls():
    few, many = (
        hexrig.run(f"{PIPELINES}:by_rows", {"input": f"random:128x{rows}"}, target="offload").result
        for rows in (3, 3000)
    )
    assert (few.status, few.metrics["dsp_calls"], many.status, many.metrics["dsp_calls"]) == (
        "passed",
        3,
        "passed",
        3000,
    )
    assert many.packets == 1000 * few.packets
    assert many.metrics["bytes_copied"] == 1000 * few.metrics["bytes_copied"]


def test_threads_of_the_cpu_keep_each_others_rows_of_a_small_buffer():
    run = hexrig.run(f"{PIPELINES}:shared_rows", {"input": "random:128x30"}, target="offload", threads=4)
    assert (run.result.status, run.result.metrics["dsp_calls"]) == ("passed", 30)
    assert "A run on 4 threads passed too." in run.result.notes


def test_the_result_says_when_nothing_ran_on_the_dsp():
    result = hexrig.run(f"{PIPELINES}:on_cpu", {"input": "random:256x4"}, target="offload").result
    assert (result.status, result.packets, result.metrics["dsp_calls"]) == ("passed", 0, 0)
    assert any("Nothing ran on the DSP" in note for note in result.notes)


def test_offloaded_code_finds_maths_and_division_in_the_skel():
    result = hexrig.run(f"{PIPELINES}:maths", {"input": "random:256"}, target="offload", tolerance=1e-4).result
    assert (result.status, result.validation.against) == ("passed", "host")


def test_the_simulator_refuses_a_program_for_android():
    with pytest.raises(hexrig.UsageError, match="cannot run arm-64-android"):
        hexrig.run(*BRIGHTEN, target="arm-64-android-hvx")


def test_the_dsps_runtime_is_kept_and_a_damaged_one_is_made_again(tmp_path, monkeypatch):
    def exported():
        generator = Generator(PIPELINES, "brighten")
        return (
            generators.generate(generator, hexrig.Target.parse("offload-no_runtime"), "f").folder / "f.o"
        ).read_bytes()

    # Only the pipeline and the runtime are forgotten, so each call compiles.
    cached = cache.cached
    monkeypatch.setattr(cache, "state_folder", lambda *_: tmp_path)
    monkeypatch.setattr(
        cache, "cached", lambda kind, key, make: cached(kind, uuid4() if kind == "pipeline" else key, make)
    )
    exported()
    (kept,) = tmp_path.iterdir()
    written, runtime = kept.stat().st_ino, kept.read_bytes().partition(b"\n")[2]
    assert runtime in exported()
    assert kept.stat().st_ino == written
    kept.write_bytes(kept.read_bytes()[:-100])
    made = exported()
    again = kept.read_bytes().partition(b"\n")[2]
    assert (len(again), again in made) == (len(runtime), True)
