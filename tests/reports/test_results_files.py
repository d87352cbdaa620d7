import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hexrig import UsageError, write_report
from hexrig.formats.history import history_folder, load_history, load_results, record, save_results
from support.results import counted, profile, timed, wrong

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def own_history(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def test_results_come_back_as_they_were_saved(tmp_path):
    results = [counted(params={"n": 1, "s": "1", "b": True, "f": 1.5}, profile=profile()), timed([0.1, 0.2]), wrong()]
    save_results(tmp_path / "new" / "r.json", results)
    assert load_results(tmp_path / "new" / "r.json") == results
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["r.json"]


def test_the_checked_in_format_1_file_opens_and_loses_nothing(tmp_path):
    """Never rewrite tests/released: it stands for the files that users keep."""

    def holds(now, then):
        if isinstance(then, dict):
            return all(holds(now[key], value) for key, value in then.items())
        if isinstance(then, list):
            return all(holds(*pair) for pair in zip(now, then, strict=True))
        return now == then

    kept = RELEASED / "results.json"
    results = load_results(kept)
    save_results(tmp_path / "again.json", results)
    assert holds(json.loads((tmp_path / "again.json").read_text())["runs"], json.loads(kept.read_text())["runs"])
    assert {result.status for result in results} == {"passed", "failed", "error"}
    for form in ("html", "md", "csv"):
        write_report(results, tmp_path / f"report.{form}", baseline=results)


def test_the_smallest_format_1_file_opens(tmp_path):
    run = {"workload": "im2col", "params": {"channels": 64}, "device": "sim", "target": "hexagon", "status": "passed"}
    run |= {"packets": 30412, "seconds": None, "power": {"requested": "turbo", "applied": None}, "metrics": {}}
    text = json.dumps({"format": 1, "runs": [{**run, "added_later": 1}]}, indent=1)
    (tmp_path / "r.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_results(tmp_path / "r.json") == [counted(30412, "im2col", params={"channels": 64})]


def test_nan_and_infinity_are_saved_as_strict_json(tmp_path):
    result = wrong(metrics={"error": math.inf})
    result.validation.mismatches[0].actual = math.nan
    save_results(tmp_path / "r.json", [result])
    json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    [loaded] = load_results(tmp_path / "r.json")
    assert (loaded.metrics, loaded.validation.mismatches[0].actual) == ({"error": math.inf}, "nan")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b'{"format": 2, "runs": {}}', "format 2.*Upgrade hexrig"),
        (b'{"format": 1, "runs": [{"workl', "damaged.*truncated"),
        (b"", "damaged"),
        (b'{"runs": []}', "missing required field `format`"),
        (b'{"format": 1, "runs": [{"workload": 3}]}', r"runs\[0\].workload"),
        (b"\x89PNG\xff", "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, contents, message):
    (tmp_path / "r.json").write_bytes(contents)
    with pytest.raises(UsageError, match=rf"r\.json.*{message}"):
        load_results(tmp_path / "r.json")


@pytest.mark.parametrize("result", [counted(-5), timed([0.1, -0.1]), timed([math.nan])])
def test_an_impossible_cost_is_damage(tmp_path, result):
    save_results(tmp_path / "r.json", [counted(), result])
    with pytest.raises(UsageError, match="damaged: run 2"):
        load_results(tmp_path / "r.json")


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    save_results(tmp_path / "r.json", [counted(1)])
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        save_results(tmp_path / "r.json", [counted(2)])
    assert load_results(tmp_path / "r.json") == [counted(1)]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_released_history_opens_whole(own_history):
    shutil.copytree(RELEASED / "history", history_folder(), dirs_exist_ok=True)
    (run,) = load_history()
    assert (run.workload, run.packets, run.params["strip"], run.tools["qemu"]) == ("im2col", 2238, 2, "7.2.22")


def test_processes_share_the_history(own_history):
    script = (
        "import sys; from hexrig import Result; from hexrig.formats.history import record\n"
        "for n in range(20): record([Result(workload=sys.argv[1], device='d', target='t', status='passed', packets=n)])"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    history = load_history()
    assert all([run.packets for run in history if run.workload == name] == list(range(20)) for name in "abc")


def test_a_damaged_history_file_is_named_and_passed_over(own_history, caplog):
    record([counted(1)])
    next(history_folder().iterdir()).joinpath("broken.json").write_text("{")
    assert load_history() == [counted(1)]
    assert "broken.json" in caplog.text


def test_a_history_that_cannot_be_written_does_not_fail_the_run(own_history, caplog):
    Path(history_folder().parent).mkdir(parents=True)
    history_folder().write_text("a file where the folder should be")
    record([counted()])
    assert "not kept in the history" in caplog.text


@pytest.mark.parametrize(("mode", "applied"), [("turbo", True), ("nominal", False)])
def test_a_file_may_name_the_mode_that_was_applied(tmp_path, mode, applied):
    run = {"workload": "blur", "device": "phone", "target": "hexagon", "status": "passed", "seconds": [1, 0.5]}
    run["power"] = {"requested": "turbo", "applied": mode}
    (tmp_path / "r.json").write_text(json.dumps({"format": 1, "runs": [run]}))
    assert load_results(tmp_path / "r.json")[0].power.applied is applied
