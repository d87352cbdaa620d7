"""No check, no pass: in a run, a suite, a comparison and an export."""

import json
import textwrap

import numpy as np
import pytest

import hexrig
from support import cli

DATA = {"input": "random:128x4"}


@pytest.fixture
def counted(generators):
    return f"{generators}/plain.py:counted"


@pytest.mark.parametrize("target", ["hexagon", "host"])
def test_a_fault_of_the_schedule_fails_on_any_target(counted, target):
    right = hexrig.run(counted, DATA, target=target)
    assert (right.result.status, right.result.validation.against) == ("passed", "host")
    wrong = hexrig.run(counted, {**DATA, "fault": "schedule"}, target=target)
    assert wrong.result.status == "failed"
    assert wrong.expected["output"].tolist() == np.bincount(wrong.inputs["input"].ravel() % 4).tolist()


@pytest.mark.parametrize(
    ("name", "size", "more"),
    [("scheduled", "256x6", {}), ("scheduled", "256x6", {"wrapped": True}), ("sparse", "8", {})],
)
def test_the_plain_schedule_stands_in_for_any_other(generators, name, size, more):
    result = hexrig.run(f"{generators}/plain.py:{name}", {"input": f"random:{size}", **more}, target="host").result
    assert (result.status, result.validation.against) == ("passed", "host")


def test_a_run_that_cannot_be_checked_is_an_error_unless_the_user_says_so(counted):
    arguments = {**DATA, "fault": "cpu_typo"}
    broken = hexrig.attempt(counted, arguments).result
    assert broken.status == "error"
    assert all(word in broken.error for word in ("cannot be checked", "vectorise", "--no-check"))
    unchecked = hexrig.run(counted, arguments, no_check=True).result
    assert (unchecked.status, unchecked.packets > 0) == ("unchecked", True)

    passed = hexrig.run(counted, DATA).result
    passed.params = unchecked.params
    for before, regressed in ((broken, False), (passed, True)):
        (change,) = hexrig.compare([before], [unchecked]).changes
        assert (change.verdict, change.regressed) == ("unchecked", regressed)
    assert hexrig.compare([unchecked], [passed]).changes[0].verdict != "fixed"
    with pytest.raises(hexrig.UsageError, match="must check"):
        hexrig.tune(hexrig.Job(counted, no_check=True), {"fault": ["none"]})


def test_a_crash_keeps_the_notes_that_explain_it(counted):
    with pytest.raises(hexrig.DeviceError, match=r"(?s)SIGSEGV.*'zoom' was not given"):
        hexrig.run(counted, {**DATA, "fault": "crash"})


def test_halides_warnings_are_shown_from_the_cache_too(counted):
    for _ in range(2):
        notes = hexrig.run(counted, {**DATA, "fault": "warning"}, target="host").result.notes
        assert any(note.startswith("Halide warns: Update definition 0") for note in notes)


@pytest.mark.parametrize(("target", "words"), [("hexagon", "the exported code"), ("android", "arm-64-linux")])
def test_build_says_what_it_checked_and_exports_nothing_that_fails(counted, tmp_path, target, words):
    done = cli.hexrig("build", counted, "fault=schedule", "-t", target, "--output", tmp_path / "wrong")
    assert (done.returncode, (tmp_path / "wrong").exists()) == (1, False)
    assert "values of 'output' are wrong" in done.stderr
    exported = hexrig.build(counted, {"input": "random:200x4"}, target=target, output=tmp_path, name="count_them")
    assert exported.check.status == "passed"
    assert all(text in exported.summary for text in (words, "input=200x4", "plain schedule"))
    assert "int count_them(" in (tmp_path / "count_them.h").read_text()
    forced = hexrig.build(counted, {"fault": "schedule"}, target=target, output=tmp_path, no_check=True)
    assert (forced.check, forced[0].exists()) == (None, True)


def test_a_resumed_suite_checks_again_when_what_the_reference_reads_has_changed(generators, tmp_path):
    (tmp_path / "bins.txt").write_text("4")
    (tmp_path / "checked.py").write_text(
        "import hexrig, numpy as np\n"
        f"workload = hexrig.Workload('{generators}/plain.py:counted', inputs={DATA}, reference=lambda input:\n"
        f"    np.bincount(input.ravel() % int(open('{tmp_path}/bins.txt').read()), minlength=4))\n"
    )
    jobs = [hexrig.Job(tmp_path / "checked.py", {"zoom": zoom}, folder=tmp_path) for zoom in (1, 2)]

    def first_outcome():
        seen = []

        def interrupt(state, job, outcome):
            seen.append(outcome)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            hexrig.bench(jobs, parallel=1, on_outcome=interrupt)
        return seen[0].resumed, seen[0].result.status

    assert [first_outcome(), first_outcome()] == [(False, "passed"), (True, "passed")]
    (tmp_path / "bins.txt").write_text("2")
    assert first_outcome() == (False, "failed")


def test_no_check_is_recorded_by_the_command(counted, tmp_path):
    done = cli.hexrig("run", counted, "fault=schedule", "--no-check", "--json", tmp_path / "r.json")
    assert (done.returncode, done.stdout.split()[0]) == (0, "UNCHECKED")
    assert json.loads((tmp_path / "r.json").read_text())["runs"][0]["status"] == "unchecked"


def test_a_scalar_left_at_zero_cannot_make_a_wrong_schedule_pass(counted):
    result = hexrig.run(counted, {**DATA, "fault": "weighted"}, target="host").result
    assert (result.status, "zoom=3" in result.notes[-1]) == ("failed", True)


def test_a_race_on_a_cell_that_seldom_changes_fails(counted):
    result = hexrig.run(counted, {**DATA, "fault": "peak"}, target="host").result
    assert (result.status, "'output', update 1, race" in result.error) == ("failed", True)


@pytest.mark.parametrize("device", ["sim", "sim-board"])
def test_a_static_variable_that_tasks_share_is_a_race(tmp_path, device):
    (tmp_path / "row.c").write_text(
        textwrap.dedent("""
        #include "HalideRuntime.h"
        static volatile int kept;
        int row(halide_buffer_t *out) {
            kept = out->dim[1].min + 1;
            for (int x = 0; out->host && x < out->dim[0].extent; x++) ((int *)out->host)[x] = kept;
            return 0;
        }""")
    )
    (tmp_path / "rows.py").write_text(
        textwrap.dedent("""
        import halide as hl

        @hl.generator(name="rows")
        class Rows:
            output = hl.OutputBuffer(hl.Int(32), 2)

            def generate(g):
                x, y = hl.vars("x y")
                row = hl.Func("row")
                row.define_extern("row", [], hl.Int(32), 2, hl.NameMangling.C)
                g.output[x, y] = row[x, y]
                row.compute_at(g.output.parallel(y), y)
        """)
    )
    result = hexrig.run(tmp_path / "rows.py", {"output": "8x8"}, sources=[tmp_path / "row.c"], device=device).result
    assert (result.status, "race" in result.error) == ("failed", True)


def test_a_workload_that_another_module_makes_is_not_overlooked(generators, tmp_path):
    (tmp_path / "common.py").write_text(
        "import hexrig\nmake = lambda file: hexrig.Workload(file, reference=lambda input: input[0, :4])"
    )
    (tmp_path / "indirect.py").write_text(f"from common import make\nchecked = make('{generators}/plain.py:counted')")
    assert hexrig.run(tmp_path / "indirect.py", DATA, target="host").result.status == "failed"


def test_rounding_that_moves_an_integer_by_one_passes_and_a_fault_of_that_size_does_not(generators):
    def run(slip):
        return hexrig.run(f"{generators}/plain.py:boxed", {"input": "random:4096", "slip": slip}, target="arm").result

    rounded = run(False)
    assert (rounded.status, rounded.validation.absolute) == ("passed", 1)
    assert run(True).status == "failed"


def test_an_output_that_is_all_nan_does_not_pass(generators):
    with pytest.raises(hexrig.UsageError, match="all of 'output' is NaN"):
        hexrig.run(f"{generators}/plain.py:root", {"input": np.float32([-1, -2])}, target="host")
