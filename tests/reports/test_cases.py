"""Which runs are one case, and in what order, with real runs in real repositories."""

import shutil
import subprocess
from pathlib import Path

import pytest

import hexrig
from hexrig.cli._results import show_result
from hexrig.reports.rows import tabulate
from hexrig.runs.api import attempt
from support.results import counted, made_at

SOURCE = """
import halide as hl, hexrig
from constants import STEP

@hl.generator(name="ramp")
class Ramp:
    output = hl.OutputBuffer(hl.Int(32), 1)

    def generate(g):
        x = hl.Var()
        g.output[x] = x * STEP

def workload(size: int = 8, gain: float = 1.0):
    return hexrig.Workload(Ramp, outputs={"output": str(size)})
"""


def git(folder, *words):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    git(folder, "add", "*.py")
    git(folder, "commit", "-m", folder.name)
    return git(folder, "rev-parse", "HEAD")[:8]


def project(folder):
    folder.mkdir()
    (folder / "ramp.py").write_text(SOURCE)
    (folder / "constants.py").write_text("STEP = 1")
    git(folder, "init", "-b", "main")
    return commit(folder)


def run(folder, **arguments):
    return attempt(folder / "ramp.py", arguments, target="host", iterations=1).result


def test_the_history_follows_the_commits_and_marks_edits_and_errors(tmp_path, capsys):
    folder = tmp_path / "camera"
    first = project(folder)
    (folder / "ramp.py").write_text(SOURCE + "def (")
    broken = commit(folder)
    runs = [run(folder, gain="0.50")]
    (folder / "ramp.py").write_text(SOURCE)
    mended = commit(folder)
    (folder / "notes.txt").write_text("This is no source.")
    runs += [run(folder, gain="0.50", size=4), run(folder, gain="0.50")]
    assert [(row.run.params["size"], row.verdict) for row in tabulate(runs).newest] == [(8, "fixed"), (4, None)]
    assert runs[0].tools["halide"]
    for text in ("STEP = (", "STEP = 1  # as before"):
        (folder / "constants.py").write_text(text)
        runs.append(run(folder, gain=0.5))
    git(folder, "checkout", "--force", first)
    runs.append(run(folder, gain=0.5))

    table = tabulate(runs)
    assert table.steps == [first, broken, mended, f"{mended} modified 1", f"{mended} modified 2"]
    assert [(row.case, row.step) for row in table.rows] == [(0, 1), (1, 2), (0, 2), (0, 3), (0, 4), (0, 0)]
    assert [row.newest for row in table.rows if row.case == 0] == [False, False, False, True, False]
    show_result(runs[-1])
    assert "turbo, not applied" in capsys.readouterr().out


def test_projects_are_told_apart_and_clones_are_not(tmp_path):
    for name in ("camera", "scanner"):
        project(tmp_path / name)
    git(tmp_path, "clone", "camera", "clone")
    git(tmp_path, "clone", "--depth=1", (tmp_path / "camera").as_uri(), "shallow")
    shutil.copytree(tmp_path / "camera", tmp_path / "camera" / "old", ignore=shutil.ignore_patterns(".git"))
    runs = [run(tmp_path / name) for name in ("camera", "scanner", "clone", "shallow", "camera/old")]
    names = ["camera/ramp.py", "scanner/ramp.py", "camera/ramp.py", "camera/ramp.py", "camera/old/ramp.py"]
    assert [row.name for row in tabulate(runs).rows] == names
    assert [change.old for change in hexrig.compare(runs[:2], runs[1:3]).changes] == [runs[1], runs[0]]
    assert hexrig.compare(runs[:1], runs[1:2]).notes == [
        "The file differs: camera/ramp.py before, scanner/ramp.py now."
    ]

    runs[1].file = runs[1].checkout = runs[1].defaults = None  # as an older hexrig wrote it
    assert {row.case for row in tabulate(runs[:3]).rows} == {0}
    assert tabulate([*runs, run(tmp_path / "scanner")]).rows[1].name == "scanner/ramp.py"


def test_released_results_line_up_with_new_runs_that_have_more_parameters():
    released = hexrig.load_results(Path(__file__).parents[1] / "released" / "results.json")
    weights = {"weights": "timm/resnet50.tv_in1k"}
    new = [
        hexrig.run("max_pool", target="host", iterations=1).result,
        counted(9, "resnet50", params={**weights, "layout": "dense"}, defaults=["weights"], **made_at(1, 0)),
        counted(8, "resnet50", params={**weights, "layout": "auto"}, defaults=["weights", "layout"], **made_at(1, 1)),
    ]
    assert [change.old for change in hexrig.compare(released, new).changes] == [released[2], None, released[5]]
    assert len(tabulate([*released, *new]).newest) == len(released) + 1


@pytest.mark.parametrize(
    ("error", "later", "cases"),
    [
        ({"params": {"n": 0}, "defaults": ["n"]}, {"params": {"n": 1}, "defaults": ["n"]}, 1),
        ({"params": {"n": 0}, "defaults": []}, {"params": {"n": 1}, "defaults": ["n"]}, 2),
        ({"params": {}, "defaults": []}, {"params": {"tile": 8}, "defaults": []}, 2),
        ({"params": {}, "error": "Loading w.py failed"}, {"params": {"n": 1}}, 1),
        ({"params": {}, "error": "It needs an input."}, {"params": {"tile": 8}}, 2),
    ],
)
def test_an_error_belongs_to_the_case_that_was_given_the_same_values(error, later, cases):
    assert len(tabulate([counted(None, status="error", **error), counted(**later)]).newest) == cases


def test_other_code_under_one_commit_is_modified_even_where_git_was_not_asked():
    runs = [counted(commit="c1", source_hash=code) for code in "abba"]
    assert [row.modified for row in tabulate(runs).rows] == [False, True, True, False]


def test_the_commits_of_an_older_result_come_before_those_that_ran_later():
    older = [counted(commit=name, started=f"2026-01-01T12:0{minute}") for minute, name in enumerate("bab")]
    assert tabulate([*older, counted(**made_at(1, 0))]).steps == ["b", "a", "c1"]
