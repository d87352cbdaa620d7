"""Each rule of the model, on a kernel whose cycles can be worked out by hand."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hexrig
from hexrig.protocol.job_file import Settings
from hexrig.runs.prepared import prepare
from hexrig.timing import estimates
from hexrig.timing.cores import load_core

SOURCE = Path(__file__).with_name("behaviours.c")
KERNELS = re.findall(r"\w+", re.search(r"kernels\[\].*?= \{(.*?)\}", SOURCE.read_text(), re.DOTALL)[1])
V73 = load_core()
# With these caches, the 2 MiB buffer comes from DDR.
SMALL = V73.changed(l2_kib=256, system_cache_kib=256)
VECTORS = 16000


@pytest.fixture(scope="module")
def model():
    generator = f"{SOURCE.with_name('pipelines.py')}:behaviour"
    workload = hexrig.Workload(generator, {}, {"kernel": 0, "size": 1}, {"output": [2 << 20]}, c_sources=[SOURCE])
    prepared = prepare(workload, {}, hexrig.open_device(), {"no_check": True})

    def run(kernel, size, core=V73, packets=None, **settings):
        call = replace(prepared.bound.call, values={"kernel": np.int32(KERNELS.index(kernel)), "size": np.int32(size)})
        return estimates.model_call(prepared.runner, prepared.case.sources, call, Settings(**settings), core, packets)

    return run


@pytest.fixture
def cycles(model):
    return lambda *arguments, **settings: model(*arguments, **settings).estimate.cycles


@pytest.mark.parametrize(
    ("kernel", "each"),
    [("plain_operands", 4), ("accumulators", 4), ("early_operand", 6), ("forwarded_load", 4), ("reload", 32)],
)
def test_cycles_of_a_turn(cycles, kernel, each):
    assert cycles(kernel, 100_000) / 100_000 == pytest.approx(each, rel=0.005)


def test_only_a_load_of_what_was_stored_waits(cycles):
    assert cycles("other_load", 100_000) / 100_000 == pytest.approx(4, rel=0.005)


def test_dcfetch_hides_misses_in_l1(cycles):
    hidden = cycles("scalars", 4000) - cycles("scalars_dcfetch", 4000)
    assert hidden / 4000 == pytest.approx(V73.figures["l1_miss_cycles"], rel=0.05)


def test_a_warm_call_finds_in_l2_what_fits_there(model):
    small, large = model("vectors", 1000, SMALL).estimate, model("vectors", VECTORS, SMALL).estimate
    assert (small.split.ddr_bytes, small.split.parts["memory"]) == (0, 0)
    assert large.split.ddr_bytes == pytest.approx(128 * VECTORS, rel=0.01)
    assert large.seconds / VECTORS == pytest.approx(17e-9, rel=0.02)


def test_ddr_has_a_bandwidth(model):
    estimate = model("vectors", VECTORS, SMALL.changed(ddr_gb_per_s=2), threads=1).estimate
    assert 128 * VECTORS / estimate.seconds == pytest.approx(2e9, rel=0.02)
    assert "bandwidth" in estimate.bound


def test_l2fetch_hides_ddr(cycles):
    assert cycles("slow_vectors_l2fetch", VECTORS, SMALL) / VECTORS == pytest.approx(42, rel=0.05)
    assert cycles("slow_vectors", VECTORS, SMALL) / VECTORS > 84


def test_too_many_requests_are_dropped(model):
    assert "were dropped" in model("hasty_l2fetch", VECTORS, SMALL).notes[0]


def test_vtcm_never_misses_but_has_a_size(model):
    inside = model("in_vtcm", VECTORS, SMALL)
    assert inside.estimate.cycles / VECTORS == pytest.approx(2, rel=0.05)
    assert not inside.notes
    assert "v66 has 256 KiB" in model("in_vtcm", VECTORS, load_core("v66")).notes[0]


def test_long_code_misses_the_instruction_cache(model):
    assert model("long_code", 3).estimate.split.causes["instruction_misses"] > 1000
    assert not model("long_code", 3, V73.changed(instruction_cache_kib=64)).estimate.split.causes["instruction_misses"]


@pytest.mark.parametrize(
    ("kernel", "size", "threads", "rounds"),
    [("tasks", 4, None, 1), ("tasks", 5, None, 2), ("tasks", 4, 2, 2), ("nested_tasks", 1, None, 1)],
)
def test_tasks_are_placed_on_threads(model, kernel, size, threads, rounds):
    estimate = model(kernel, size, threads=threads).estimate
    assert estimate.cycles == pytest.approx(rounds * 200_000, rel=0.02)
    assert estimate.split.cycles == pytest.approx(estimate.cycles, abs=2)


def test_each_thread_has_scratch_of_its_own(model):
    def waiting(threads):
        causes = model("scratch_tasks", 4, threads=threads).estimate.split.causes
        return causes["memory_latency"] + causes["memory_bandwidth"]

    assert waiting(1) == 0
    assert waiting(4) > 10_000


def test_every_kind_of_branch_is_followed(model):
    modelled = model("branches", 1000)
    assert not modelled.notes  # one would say that the packets differ from the count
    assert modelled.estimate.split.causes["branches"] > 0


def test_the_environment_does_not_matter(model, monkeypatch):
    before = model("scratch_tasks", 3).estimate
    monkeypatch.setenv("MOVES_THE_STACK", "x" * 1234)
    assert model("scratch_tasks", 3).estimate == before


@pytest.mark.parametrize(
    ("kernel", "good", "bad", "message"),
    [
        ("word_at", 4, 2, "misaligned scalar access in word_at"),
        ("word_if_positive", 0, 1, "misaligned"),
        ("l2fetch_at", 1 << 20, 0, "l2fetch starts in unmapped memory"),
        ("l2fetch_at", 128, 1 << 28, "l2fetch starts in unmapped memory"),
    ],
)
def test_what_faults_on_silicon_fails(model, kernel, good, bad, message):
    model(kernel, good)
    with pytest.raises(hexrig.DeviceError, match=message):
        model(kernel, bad)


def test_only_the_counted_call_is_estimated(model):
    with pytest.raises(hexrig.DeviceError, match="took 5 packets"):
        model("vectors", 10, packets=5)
    with pytest.raises(hexrig.UsageError, match="at most"):
        model("vectors", 10, packets=estimates.MOST_PACKETS + 1)
