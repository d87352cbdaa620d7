import pytest
from click.testing import CliRunner

import hexrig
from hexrig.cli.compare import command
from support.results import counted, samples, timed, wrong


def verdicts(old, new, **options):
    return [change.verdict for change in hexrig.compare(old, new, **options).changes]


@pytest.fixture
def compare(tmp_path):
    def invoke(old, new, *options):
        hexrig.save_results(tmp_path / "old.json", old)
        hexrig.save_results(tmp_path / "new.json", new)
        return CliRunner().invoke(command, [str(tmp_path / "old.json"), str(tmp_path / "new.json"), *options])

    return invoke


@pytest.mark.parametrize(("packets", "verdict"), [(1010, "same"), (1011, "slower"), (990, "same"), (989, "faster")])
def test_packets_compare_exactly_against_one_percent(packets, verdict):
    assert verdicts([counted(1000)], [counted(packets)]) == [verdict]


def test_cases_match_whatever_the_order_of_runs_and_parameters():
    old = [counted(100, params={"a": 1, "b": 2}), counted(100, params={"a": 2, "b": 1})]
    new = [counted(25, params={"b": 1, "a": 2}), counted(100, params={"b": 2, "a": 1})]
    comparison = hexrig.compare(old, new)
    assert [change.ratio for change in comparison.changes] == [0.25, 1.0]
    assert comparison.geometric_means == {"packets": pytest.approx(0.5)}


def test_a_long_list_of_parameters_is_cut_to_those_that_tell_cases_apart(compare):
    runs = [counted(params={**dict.fromkeys("abcdefg", 0), "h": last}) for last in (1, 2)]
    assert "blur a=0 b=0 c=0 d=0 e=0 h=2 ..." in compare(runs, runs).output


def test_the_newest_run_of_a_case_counts():
    new = [counted(100, started="2026-01-02T00:00:00"), counted(900, started="2026-01-01T00:00:00")]
    assert verdicts([counted(100)], new) == ["same"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (samples(1.0), samples(1.1, seed=1), "slower"),
        (samples(1.0), samples(0.9, seed=1), "faster"),
        (samples(1.0), samples(1.02, seed=1), "same"),
        ([0.6, 1.4, 1.0, 0.8, 1.2], [0.7, 1.5, 1.1, 0.9, 1.3], "not significant"),
        ([1.0], [2.0], "slower"),
        ([1.0, 1.1, 3.0], [1.0, 2.0, 2.1], "not significant"),
    ],
)
def test_timings_must_differ_by_more_than_chance(before, after, verdict):
    assert verdicts([timed(before)], [timed(after)]) == [verdict]


def test_noise_and_drift_are_reported(compare):
    ran = compare([timed([1.0, 1.4] * 10)], [timed([1 + index / 50 for index in range(20)])])
    assert "Old run: The samples are noisy" in ran.output
    assert "New run: The samples drift" in ran.output


@pytest.mark.parametrize(
    ("old", "new", "options", "status", "words"),
    [
        ([counted(1000)], [counted(1005)], [], 0, "1.005x"),
        ([counted(1000)], [counted(1005)], ["--threshold", "0"], 1, "1 slower"),
        ([counted(1000)], [counted(1040)], ["--threshold", "5%"], 0, "1 same"),
        ([counted(1000)], [wrong(packets=10)], [], 1, "3 of 128 values differ"),
        ([counted()], [counted(), wrong(workload="added")], [], 1, "1 newly failing"),
        ([counted()], [counted(status="failed")], [], 1, "No reason was recorded"),
        ([counted(100, params={"gain": 2})], [counted(200, params={"gain": 2.0})], [], 1, "1 slower"),
        ([wrong()], [wrong()], [], 0, "1 still failing"),
        ([wrong(packets=1)], [counted(1000)], [], 0, "1 fixed"),
        ([counted(), counted(workload="[b]gone")], [counted()], [], 0, "Missing from the new results: [b]gone"),
        ([counted(), counted(workload="gone")], [counted()], ["--fail-on-missing"], 1, "gone"),
        ([counted(None, target="arm")], [counted(None, target="arm")], [], 0, "not measured"),
        ([timed([1.0])], [timed([1.0], device="board")], [], 0, "device differs: phone before, board now"),
        ([counted(tools={"qemu": "7.2"})], [counted(tools={"qemu": "10.0"})], [], 0, "qemu differs"),
    ],
)
def test_the_exit_status_is_a_gate(compare, old, new, options, status, words):
    ran = compare(old, new, *options)
    assert words in ran.output
    assert ran.exit_code == status


@pytest.mark.parametrize("new", [timed([0.1]), timed([0.1], device="sim"), counted(None), counted(None, cycles=[5])])
def test_unlike_measures_are_refused(new):
    with pytest.raises(hexrig.UsageError, match=r"Cannot compare blur.*count of packets"):
        hexrig.compare([counted()], [new])


@pytest.mark.parametrize("new", [[], [counted(workload="other")]])
def test_a_gate_with_nothing_to_compare_does_not_pass(new):
    with pytest.raises(hexrig.UsageError, match="no case in common"):
        hexrig.compare([counted()], new)
