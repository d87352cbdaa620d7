import shutil
from pathlib import Path

import pytest

import hexrig
from hexrig.loading.arguments import parse_assignments
from hexrig.scheduling.proposals import Proposer
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.scheduling.applying import algorithm_of
from support import cli
from support.draws import every

EXAMPLES = Path(__file__).parents[2] / "examples"
KINDS = Path(__file__).with_name("kinds.py")
IMAGE = {"input": "random:300x24"}
ARGUMENTS = {
    "totals": IMAGE,
    "exterior": IMAGE,
    "clamps": IMAGE,
    "interleaved": {"input": "random:300x24x3"},
    "planar": {"input": "random:300x24x3"},
    "grey": {"input": "random:3x300x24"},
    "gamma": {**IMAGE, "gain": 15.5},
    "no_boundary": IMAGE,
    "any_radius": {**IMAGE, "radius": 3},
    "doubled": {**IMAGE, "output": "600x48"},
    "two_thirds": IMAGE,
    "long_table": {"input": "random:300x24:0..1100", "table": "random:1024"},
    "pairs": IMAGE,
    "sound": {"input": "random:5000"},
    "column_sums": IMAGE,
    "float_resize": {**IMAGE, "scale": 1.3, "output": "300x24"},
    "long_resize": {**IMAGE, "step": 100_000, "output": "300x24"},
    "bits": IMAGE,
    "warp": {"input": "random:307x24", "shifts": "random:300x24", "output": "300x24"},
    "any_bins": {"input": "random:300x200", "bins": 10, "output": "10"},
    "wide_maximum": IMAGE,
    "by_channel": {**IMAGE, "output": "300x24x3"},
}
SMALL = {
    "demosaic": {"raw": "random:300x272:0..1100"},
    "equalise": {"input": "random:300x272"},
    "nv12_to_rgb": {"luma": "random:300x272", "chroma": "random:2x150x136"},
    "pyramid": {"input": "random:300x272", "half": "150x136"},
    "resize": {"input": "random:450x408", "output": "300x272"},
    "sharpen": {"input": "random:300x272"},
}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_found_schedule_is_printed_saved_run_exported_and_refused_after_an_edit():
    shutil.copy(EXAMPLES / "blur.py", "blur.py")
    data = "input=random:514x34"
    done = cli.hexrig("schedule", "blur.py", data, "--budget", 1, "--json", "all.json")
    assert done.returncode == 0, done.stderr
    assert "best so far" in done.stderr
    assert "Demand: 'input' must start at (0, 0), have each row aligned to 128 bytes." in done.stdout
    found, own = hexrig.load_results("all.json")
    assert found.estimate.seconds < own.estimate.seconds

    saved = parse_assignments(["@blur.schedule", data])
    assert hexrig.run("blur.py", saved).result.packets == found.packets
    Path("printed.py").write_text(done.stdout.partition("\nBest on")[0])
    assert hexrig.run("printed.py", {"input": "random:514x34"}, no_check=True).result.packets == found.packets
    assert hexrig.run("blur.py", {**saved, "input": "random:77x41"}).result.status == "passed"
    with pytest.raises(hexrig.UsageError, match="stride"):
        hexrig.run("blur.py", {**saved, "input.stride": 515})
    assert cli.hexrig("build", "blur.py", "@blur.schedule", data, "-t", "hexagon", "--output", "out").returncode == 0
    assert "int blur(" in Path("out/blur.h").read_text()
    assert "aligned to 128 bytes" in Path("out/blur.h").read_text()

    source = Path("blur.py").read_text()
    Path("blur.py").write_text(source.replace(".parallel(y)", ""))
    assert hexrig.run("blur.py", saved).result.packets == found.packets
    Path("blur.py").write_text(source.replace("x + 2, y]) / 3", "x + 2, y]) / 4"))
    with pytest.raises(hexrig.UsageError, match="another algorithm"):
        hexrig.run("blur.py", saved)


def test_a_wrong_rewrite_fails_against_the_users_algorithm_and_the_generators_schedule_is_kept(monkeypatch):
    from hexrig_toolchain.scheduling import narrowing

    monkeypatch.setattr(narrowing.Narrower, "_quotient", lambda self, value: self.exact(value.args[0]))
    found = hexrig.schedule(hexrig.Job(EXAMPLES / "blur.py", {"input": "random:514x34"}), budget=1)
    assert [each.result.status for each in found.candidates] == ["failed", "passed"]
    found.save_best("kept.schedule")
    assert parse_assignments(["@kept.schedule"])["schedule.own"] == "true"


def test_a_float_func_is_named_with_its_share():
    found = hexrig.schedule(hexrig.Job(f"{KINDS}:magnitude", IMAGE, estimate=False), budget=1)
    [note] = [note for note in found.notes if "scalar code" in note]
    assert note.startswith("'length'")
    assert 80 <= int(note.partition("takes ")[2].partition("%")[0]) <= 100


@pytest.mark.parametrize("name", every(12, ARGUMENTS))
def test_each_kind_is_right_at_awkward_sizes_and_far_cheaper_than_unscheduled(name):
    found = hexrig.schedule(hexrig.Job(f"{KINDS}:{name}", ARGUMENTS[name], estimate=False), budget=1)
    assert found.candidates[0].result.status == "passed", found.candidates[0].result.error
    assert any("At awkward sizes" in note for note in found.notes)
    assert found.best.result.packets * 1.5 < found.defaults.packets


@pytest.mark.parametrize("name", SMALL)
def test_each_example_matches_its_reference_under_its_saved_schedule(name):
    workload = EXAMPLES / "algorithms" / f"{name}.py"
    result = hexrig.run(workload, parse_assignments([f"@{workload.with_suffix('.schedule')}"]) | SMALL[name]).result
    assert (result.status, result.validation.against) == ("passed", "reference")
    # Unscheduled, each takes over 10 packets a pixel. At this width most tiles are at an edge.
    assert result.packets < 2 * 300 * 272


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"schedule.row": "4"}, "no 'schedule.row'.*rows"),
        ({"schedule.rows": "0"}, ">= 1.*schedule.rows"),
        ({"schedule.origin.picture": "0 0"}, "buffer 'picture'"),
        ({"schedule.stored": "blurry"}, "Func 'blurry'"),
    ],
)
def test_a_mistake_in_a_schedule_is_named(changes, message):
    saved = parse_assignments([f"@{EXAMPLES / 'algorithms' / 'sharpen.schedule'}"])
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run(EXAMPLES / "algorithms" / "sharpen.py", saved | changes)


def test_a_staircase_is_not_taken_for_a_resize():
    """Its look-ups would have a fixed reach, which other values of `block` exceed."""
    algorithm = algorithm_of(Generator(KINDS, "blocks"), hexrig.Target.parse("hexagon"))
    proposer = Proposer(algorithm, dict.fromkeys(("input", "output"), [(0, 300), (0, 24)]), "target")  # noqa: RUF024
    made = proposer.draft(next(proposer.first()))
    assert not made.context.demands.requirements
    assert not made.context.tables
