import csv
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import hexrig
from hexrig.cli._results import show_result
from hexrig.cli.report import command
from hexrig.formats.history import record
from hexrig.model.measurement import MEASURES, MeasureKind
from hexrig.reports.pages import to_markdown
from hexrig.reports.rows import tabulate
from hexrig.reports.terminal import plain_console, print_results
from support.results import counted, estimated, made_at, profile, timed, wrong


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_csv_has_every_run_and_never_shows_packets_as_time(tmp_path):
    results = [counted(400, params={"n": -3}), counted(200, params={"n": -3}), timed([3.0, 1.0, 2.0]), wrong()]
    hexrig.write_report(results, tmp_path / "r.csv")
    cells = [(r["packets"], r["median_seconds"], r["ratio"], r["param.n"]) for r in read_csv(tmp_path / "r.csv")]
    assert cells[:3] == [("400", "", "", "-3"), ("200", "", "0.5", "-3"), ("", "2.0", "", "")]
    assert len(cells) == 4


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t1", '=A1,"x"\ny'])
def test_csv_cells_never_become_formulas(tmp_path, text):
    hexrig.write_report([wrong(workload=text, device=text, error=text, params={"p": text})], tmp_path / "r.csv")
    [row] = read_csv(tmp_path / "r.csv")
    assert {row[column] for column in ("workload", "device", "error", "param.p")} == {f"'{text}"}


def test_markdown_shows_status_costs_failures_and_the_profile(tmp_path):
    results = [counted(1500, limit=1000, profile=profile(), metrics={"top1": 0.875}), wrong(workload="sharpen")]
    hexrig.write_report(results, tmp_path / "r.md", baseline=[counted(1000), counted(workload="gone")])
    text = (tmp_path / "r.md").read_text()
    assert "1 passed, 1 with wrong output" in text
    assert "| 1,500 packets |  | 1.50x | 1.500x (slower) |" in text
    for words in ("at (5, 2), is 7 and should be 9", "| `conv.2` | 300 | 50.0% |", "`gone`", "`top1`: 0.875"):
        assert words in text


def test_markdown_names_modified_code_and_gives_no_spread_or_failure_to_an_unchecked_run():
    text = to_markdown(tabulate([timed([1.0, 2.0, 3.0], status="unchecked", **made_at(1, 0, "edit", modified=True))]))
    assert "| **unchecked** |  |  |  |  |  | `c1 modified 1` |" in text
    assert "Failures" not in text


def test_reports_show_the_estimate_beside_packets_and_judge_as_compare_does(tmp_path):
    old, new = estimated(1000, 0.001), estimated(900, 0.003)
    for name in ("r.md", "r.csv"):
        hexrig.write_report([new, counted(50, "plain")], tmp_path / name, baseline=[old])
    text = (tmp_path / "r.md").read_text()
    assert "| Cost | Estimated time | Spread |" in text
    assert "| 900 packets | `3 ms on v73` |  |  | 3.000x (slower, by the estimate) |" in text
    assert "| 50 packets |  |  |  | new |" in text
    assert "| `blur` | 900 | 100.0% | 3,000,000 | 25% issue, 0% stalls, 0% memory, 75% idle |" in text
    wanted = {"packets": "900", "median_seconds": "", "estimated_seconds": "0.003", "ratio_of": "estimate"}
    assert wanted.items() <= read_csv(tmp_path / "r.csv")[0].items()


def test_a_new_measure_is_shown_beside_the_others(tmp_path, monkeypatch, capsys):
    kind = MeasureKind(lambda run: run.metrics.get("energy"), "{:.1f}".format, " mJ", "Energy", "millijoules", "energy")
    monkeypatch.setitem(MEASURES, "energy", kind)
    results = [counted(400, metrics={"energy": 2.54}), counted(300, "other")]
    for name in ("r.md", "r.csv"):
        hexrig.write_report(results, tmp_path / name)
    assert [row["millijoules"] for row in read_csv(tmp_path / "r.csv")] == ["2.54", ""]
    assert re.search(r"(?s)\| Cost \| Energy \|.*\| 400 packets \| `2.5` \|", (tmp_path / "r.md").read_text())
    assert tabulate(results).headings == {"packets": "Packets", "energy": "Energy"}
    print_results(plain_console(), results)
    show_result(results[0])
    assert re.search(r"(?s)Energy.*400 packets +2\.5\s.*energy   2\.5 mJ", capsys.readouterr().out)


FRAGMENTS = ["|", "`", "```", "\\", "\n", "\r", " ", "<b>", "[a](b)", "![a](b)", "*", "# ", "&lt;", "é", "http://a.b"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=6).map(lambda parts: f"a{''.join(parts)}"))
def test_names_stay_text_in_markdown(name):
    def parse(text):
        run = wrong(workload=text, device=text, params={text: text}, error=text, notes=[text], profile=profile(text))
        blocks = MarkdownIt().enable("table").parse(to_markdown(tabulate([run])))
        return [token for block in blocks for token in (block, *(block.children or []))]

    tokens = parse(name)
    assert [token.type for token in tokens] == [token.type for token in parse("plain")]
    assert next(token.content for token in tokens if token.type == "code_inline") == " ".join(name.split())


def test_the_history_is_reported_whole_or_behind_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    runs = [counted(100 * day, started=f"2026-01-0{day}T00:00:00") for day in (1, 2, 3)]
    record([*runs, counted(7, "other", started="2026-01-01T12:00:00")])
    hexrig.save_results("r.json", [runs[1]])

    def packets(*arguments):
        assert CliRunner().invoke(command, [*arguments, "--output", "r.csv"]).exit_code == 0
        return [row["packets"] for row in read_csv(tmp_path / "r.csv")]

    assert packets() == ["100", "7", "200", "300"]
    assert packets("r.json") == ["200"]
    assert packets("r.json", "--history") == ["100", "200"]


def test_bad_requests_are_refused(tmp_path):
    with pytest.raises(hexrig.UsageError, match=r"End it in \.html"):
        hexrig.write_report([counted()], tmp_path / "r.json")
    with pytest.raises(hexrig.UsageError, match="no runs"):
        hexrig.write_report([], tmp_path / "r.html")
