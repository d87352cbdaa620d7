import itertools
import math
import shutil
import statistics
import textwrap
from pathlib import Path

import pytest

import hexrig
from hexrig.batches import tuning
from hexrig.batches.candidates import TUNED_FILE
from hexrig.batches.space import Sampler, Space, split_assignments
from support import cli


def statuses(found, name):
    return {candidate.values[name]: candidate.result.status for candidate in found.candidates}


def test_the_winner_is_saved_for_run_and_build(workloads):
    scale = workloads / "scale.py"
    done = cli.hexrig("tune", scale, "lanes=8,128", "fault=none,wrong", "output=1024", "--json", "all.json")
    assert done.returncode == 0
    assert "best so far: lanes=128 fault=none" in done.stderr
    results = {(result.params["lanes"], result.params["fault"]): result for result in hexrig.load_results("all.json")}
    assert len(results) == 4
    assert results[128, "wrong"].status == "failed"
    assert results[128, "wrong"].packets < results[128, "none"].packets

    assert cli.hexrig("run", scale, "@scale.tuned", "output=1024", "--json", "again.json").returncode == 0
    [again] = hexrig.load_results("again.json")
    assert (again.params, again.packets) == (results[128, "none"].params, results[128, "none"].packets)
    assert cli.hexrig("build", scale, "@scale.tuned", "-t", "hexagon", "--output", "out").returncode == 0


def test_a_candidate_that_is_wrong_or_broken_or_hangs_never_wins(workloads, monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_TIMEOUTS", (120, 2))
    monkeypatch.setattr(tuning, "_PATIENCE", 2)
    job = hexrig.Job(workloads / "checked.py")
    found = hexrig.tune(job, {"fault": ["compile", "wrong", "none", "hang"]})
    assert statuses(found, "fault") == {"wrong": "failed", "compile": "error", "hang": "error", "none": "passed"}
    assert [candidate.values for candidate in found.ranking] == [{"fault": "none"}]

    again = hexrig.tune(job, {"fault": ["wrong", "compile", "hang"]})
    # A build that fails shows nothing by which a change could be told.
    resumed = {candidate.values["fault"]: candidate.outcome.resumed for candidate in again.candidates}
    assert resumed == {"wrong": True, "compile": False, "hang": True}
    assert again.best is None


def test_a_candidate_that_starts_before_the_usual_time_is_known_gets_it_too(workloads, monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_TIMEOUTS", (120, 0.001))
    monkeypatch.setattr(tuning, "_PATIENCE", 100_000)
    found = hexrig.tune(hexrig.Job(workloads / "checked.py"), {"label": [1, 2]}, parallel=3)
    assert statuses(found, "label") == {"1": "passed", "2": "passed"}


def test_without_a_reference_a_candidate_must_match_the_defaults_even_on_the_host(workloads):
    job = hexrig.Job(workloads / "scale.py", target="host", iterations=5)
    found = hexrig.tune(job, {"fault": ["none", "wrong"], "shift": [1, 2]})
    assert [candidate.values for candidate in found.ranking] == [{"fault": "none", "shift": "1"}]
    assert found.best.cost.unit == "seconds"


def test_the_declared_search_is_used_and_confirmed_on_another_device(workloads):
    Path("devices.yaml").write_text("devices: {second: {simulator: qemu}, cpu_only: {}}")
    job = hexrig.Job(workloads / "checked.py")
    found = hexrig.tune(job, confirm="second", top=1, config="devices.yaml")
    assert [result.device for result in found.results] == ["sim", "sim", "second"]
    assert (found.best.values, found.best.result.device) == ({"lanes": "128"}, "second")
    assert hexrig.tune(job, confirm="cpu_only", config="devices.yaml").best is None


def test_a_large_space_keeps_to_its_budget_and_a_larger_budget_goes_on(workloads):
    job, space = hexrig.Job(workloads / "checked.py"), {"lanes": [8, 128], "label": range(1000)}
    first, second = (hexrig.tune(job, space, budget=budget) for budget in (8, 12))
    assert (len(first.candidates), first.size) == (8, 2000)
    assert {"lanes": "128", "label": "0"} in [candidate.values for candidate in first.candidates]
    assert len({tuple(candidate.values.values()) for candidate in second.candidates}) == 12
    assert sum(candidate.outcome.resumed for candidate in second.candidates) == 8
    assert second.best.values["lanes"] == "128"
    assert not any(candidate.outcome.resumed for candidate in hexrig.tune(job, space, budget=2, fresh=True).candidates)
    assert hexrig.tune(job, space, seconds=0).candidates == []


def test_the_sampler_beats_chance_and_never_repeats():
    def best_found(seed):
        sampler, costs = Sampler(Space(dict.fromkeys("abc", range(20))), seed), {}
        for point in itertools.islice(sampler.points([]), 50):
            assert point not in costs
            costs[point] = math.inf if point[0] < 3 else math.dist(point, (13, 4, 9))
            sampler.tell(point, costs[point])
        return min(costs.values())

    # Fifty random draws come within about 3.
    assert statistics.mean(map(best_found, range(3))) < 2


def test_lists_and_ranges_are_searched_and_the_rest_is_fixed():
    typed = {"a": "2, 4,6", "b": "0..64:32,100", "c": "7", "d": r"x\,y", "e": "../in.png"}
    assert split_assignments(typed) == (
        {"c": "7", "d": "x,y", "e": "../in.png"},
        {"a": ["2", "4", "6"], "b": ["0", "32", "64", "100"]},
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to search"),
        (["lanes=9..1"], "must rise"),
        (["lanse=8,128"], "Did you mean 'lanes'"),
        (["lanes=8,128", "-t", "arm"], "no count or time"),
    ],
)
def test_a_search_that_cannot_work_is_refused(workloads, arguments, message):
    done = cli.hexrig("tune", workloads / "scale.py", *arguments)
    assert message in done.stdout + done.stderr
    assert done.returncode == 2
    assert not Path("scale.tuned").exists()


def test_a_search_is_not_resumed_once_its_name_stands_for_another_file(own_workloads):
    source = (own_workloads / "checked.py").read_text()
    (own_workloads / "stricter.py").write_text(source.replace("* 3 + 5", "* 3 + 6"))
    link, job = own_workloads / "current.py", hexrig.Job("current.py", folder=own_workloads)
    link.symlink_to("checked.py")
    assert hexrig.tune(job, {"lanes": [128]}).best
    link.unlink()
    link.symlink_to("stricter.py")
    assert hexrig.tune(job, {"lanes": [128]}).best is None


def test_a_device_that_cannot_confirm_is_not_reported_as_wrong_output(workloads):
    Path("hexrig.yaml").write_text("devices: {cpu_only: {}}")
    assert cli.hexrig("tune", workloads / "checked.py", "--confirm", "cpu_only").returncode == 2


def test_a_searched_scalar_is_in_the_printed_command_and_out_of_the_builds_way(workloads):
    scale = workloads / "scale.py"
    done = cli.hexrig("tune", scale, "lanes=128", "shift=1,2", "output=1024", "--tolerance", "0")
    assert "@scale.tuned output=1024 shift=1 --tolerance 0.0" in done.stdout
    assert cli.hexrig("build", scale, "@scale.tuned", "-t", "hexagon", "--output", "out").returncode == 0


def test_a_released_winner_still_runs_and_can_be_replaced():
    shutil.copy(Path(__file__).parents[1] / "released" / "im2col.tuned", ".")
    assert cli.hexrig("run", "im2col", "@im2col.tuned", "--json", "r.json").returncode == 0
    (result,) = hexrig.load_results("r.json")
    assert {"channels": 8, "width": 16, "height": 16, "strip": 2}.items() <= result.params.items()
    TUNED_FILE.check("im2col.tuned")


def test_a_candidate_cannot_win_by_being_given_a_smaller_output():
    Path("rounding.py").write_text(
        textwrap.dedent("""
        import halide as hl

        @hl.generator(name="rounding")
        class Rounding:
            tail = hl.GeneratorParam("ShiftInwards")
            input = hl.InputBuffer(hl.UInt(8), 1)
            output = hl.OutputBuffer(hl.UInt(8), 1)

            def generate(g):
                x = hl.Var("x")
                g.output[x] = g.input[x] + 1
                g.output.vectorize(x, 128, getattr(hl.TailStrategy, g.tail))
        """)
    )
    job = hexrig.Job("rounding.py", {"input": "random:250"})
    found = hexrig.tune(job, {"tail": ["RoundUp", "ShiftInwards"]})
    assert statuses(found, "tail") == {"RoundUp": "error", "ShiftInwards": "passed"}
