"""Races, uninitialised scratch and reads past a buffer fail, and right schedules that share memory pass."""

import numpy as np
import pytest

import hexrig
from support.dsp_devices import pretend_hardware

SHARING, ORDER = "two of them change the same memory", "the order of its tasks"
SCRATCH, SURROUNDINGS = "what its scratch memory held", "what lies round its buffers"
HEXAGON, BOARD, OFFLOAD = {}, {"device": "sim-board"}, {"target": "offload"}
ARM, HOST = {"target": "arm"}, {"target": "host"}


@pytest.fixture
def hazard(generators):
    def run(case, where, **arguments):
        return hexrig.run(generators / "hazards.py", {"case": case, **arguments}, **where).result

    return run


@pytest.mark.parametrize(
    ("case", "where", "cause"),
    [
        ("lost_update", HEXAGON, "loop of 'total', update 0, race"),
        ("lost_update", BOARD, SHARING),
        ("lost_update_in_async", OFFLOAD, SHARING),
        ("shared_scratch", HOST, SHARING),
        ("restored_scratch", HEXAGON, "loop of 'rows', update 0, race"),
        ("beside_atomic", HEXAGON, "loop of 'pairs', update 0, race"),
        ("beside_atomic", OFFLOAD, "loop of 'pairs', update 0, race"),
        ("reads_another_task", HEXAGON, ORDER),
        ("undef_vtcm", HEXAGON, SCRATCH),
        ("undef_vtcm", BOARD, SCRATCH),
        ("undef_root", OFFLOAD, SCRATCH),
        ("left_by_another_task", ARM, SCRATCH),
        ("left_on_the_heap", HEXAGON, SCRATCH),
        ("past_the_heap", HEXAGON, SCRATCH),
        ("past_the_input", HOST, SURROUNDINGS),
        ("between_rows", HEXAGON, SURROUNDINGS),
    ],
)
def test_a_hazard_fails_and_is_named(hazard, case, where, cause):
    result = hazard(case, where)
    assert result.status == "failed"
    assert cause in result.error


@pytest.mark.parametrize(
    ("case", "where"), [("atomic", HEXAGON), ("atomic", OFFLOAD), ("overlapping_tiles", HEXAGON), ("memoized", HOST)]
)
def test_right_sharing_passes(hazard, case, where):
    assert hazard(case, where).status == "passed"


@pytest.mark.parametrize(("shared", "status"), [(0, "passed"), (1, "failed")])
def test_a_variable_in_c_that_tasks_put_back_is_a_race(generators, shared, status):
    project = {"sources": [generators / "shared.c"], "defines": [f"SHARED={shared}"]}
    result = hexrig.run(generators / "hazards.py", {"case": "rows_in_c"}, **project).result
    assert (result.status, SHARING in (result.error or "")) == (status, shared)


@pytest.mark.parametrize(
    ("way", "where", "races"),
    [
        ("under_a_mutex", HOST, False),
        ("under_a_mutex", BOARD, False),
        ("under_a_spin_lock", HEXAGON, False),
        ("counted", ARM, False),
        ("counted_in_assembly", HEXAGON, False),
        ("after_an_equal_store", HEXAGON, False),
        ("in_a_block_of_its_own", HEXAGON, False),
        ("beside_an_atomic", HEXAGON, True),
        ("beside_a_mutex", HOST, True),
        ("past_a_maximum_that_has_stopped_rising", HEXAGON, True),
        ("in_one_block", HEXAGON, True),
    ],
)
def test_c_may_share_only_what_it_synchronises(generators, way, where, races):
    project = {"sources": [generators / "synchronised.c"], "defines": [f"WAY={way}"]}
    result = hexrig.run(generators / "hazards.py", {"case": "rows_in_c"}, **project, **where).result
    assert (result.status, SHARING in (result.error or "")) == ("failed" if races else "passed", races)


@pytest.mark.parametrize(
    ("how", "size", "step", "where"),
    [
        ("add", "1024x1024", 2, HOST),
        ("store", "1024x1024", 3, HOST),
        ("keep", "128x4", 2, OFFLOAD),
        ("keep_vectors", "128x4", 2, HEXAGON),
        ("keep_in_async", "128x4", 2, HOST),
        ("keep_in_pairs", "128x4", 3, HOST),
    ],
)
def test_a_few_shared_cells_are_found_though_the_output_is_large_or_they_stay_unchanged(
    generators, how, size, step, where
):
    def run(step):
        return hexrig.run(generators / "scatters.py", {"how": how, "output": size, "step": step}, **where).result

    assert run(1).status == "passed"
    assert "loop of 'cells', update 0, race" in run(step).error


def test_offload_on_hardware_is_also_checked_on_the_simulated_dsp(hazard):
    result = hazard("undef_vtcm", OFFLOAD | {"device": pretend_hardware(threads=1)})
    assert (result.status, result.device) == ("failed", "phone")
    assert "not on sim-board" in result.error


def test_the_host_build_cannot_agree_by_sharing_the_fault(hazard):
    result = hazard("undef_heap", HOST, reference=False)
    assert (result.status, result.validation.against) == ("failed", "host")


@pytest.mark.parametrize("where", [HEXAGON, BOARD])
def test_counts_repeat_with_async(hazard, where):
    results = [hazard("producers", where) for _ in range(3)]
    assert {(result.status, result.packets) for result in results} == {("passed", results[0].packets)}


def test_a_fault_is_found_in_a_sample_of_a_stack(generators):
    items = np.random.default_rng(0).integers(0, 256, (40, 10, 128), np.uint8)
    workload = hexrig.Workload(
        generators / "hazards.py",
        params={"case": "reads_another_task"},
        inputs={"src": items},
        outputs={"dst": "128x10"},
        stacked=["src"],
        reference=lambda src: src.cumsum(-2, np.uint8),
    )
    result = hexrig.run(workload).result
    assert (result.status, ORDER in result.error) == ("failed", True)
