from pathlib import Path

import pytest

import hexrig

CONFIGS = Path(__file__).parents[2] / "configs"


def load(text, **options):
    Path("suite.yaml").write_bytes(text.encode())
    return [str(job) for job in hexrig.load_suite("suite.yaml", **options)]


def test_lists_multiply_and_a_case_overrides_the_suite():
    text = """
        targets: [hexagon, arm]
        cases:
          - workload: im2col stride=2
            params: {channels: [8, 16]}
          - workload: [add, softmax]
            params: [width=3 height=4, {width: 5}]
            target: host
            power: LOW
          - im2col channels=8 stride=2
    """
    assert load(text) == [
        "im2col channels=8 stride=2 (sim, hexagon)",
        "im2col channels=8 stride=2 (sim, arm)",
        "im2col stride=2 channels=16 (sim, hexagon)",
        "im2col stride=2 channels=16 (sim, arm)",
        "add width=3 height=4 (sim, host, low)",
        "add width=5 (sim, host, low)",
        "softmax width=3 height=4 (sim, host, low)",
        "softmax width=5 (sim, host, low)",
    ]
    assert load(text, targets=["offload"], devices=["a", "b"], power=["turbo"])[:2] == [
        "im2col channels=8 stride=2 (a, offload, turbo)",
        "im2col channels=8 stride=2 (b, offload, turbo)",
    ]


def test_padding_is_off_unless_the_suite_or_the_case_asks():
    for text, expected in (("", [False, False]), ("pad: yes", [True, False])):
        Path("suite.yaml").write_text(f"{text}\ncases: [add, {{workload: softmax, pad: off}}]")
        assert [job.pad for job in hexrig.load_suite("suite.yaml")] == expected


def test_values_stay_as_typed():
    assert load("cases: [{workload: add, params: {a: 010, B: no, c: 0x10, d: 1:30}}]") == [
        "add a=010 B=no c=0x10 d=1:30 (sim, hexagon)"
    ]


def test_a_file_from_another_editor_reads_the_same():
    assert load("\ufeffTargets: ARM\r\ncases:\r\n\t- add width=3  # a note\r\n") == ["add width=3 (sim, arm)"]


def test_every_mistake_is_given_with_its_line():
    with pytest.raises(hexrig.UsageError) as raised:
        load(
            "targts: arm\niterations: 0\ncases:\n- im2cl\n- workload: add\n  power: trubo\n  target: [hexagn]\n"
            "  params: {width: []}\n- params: {}\n- gone.py\n- add width\n- add 'a\n"
        )
    expected = [
        "1: Unknown key 'targts' in the suite. Did you mean 'targets'?",
        "2: iterations: '0' will not do",
        "4: workload: 'im2cl' is not shipped. Did you mean 'im2col'?",
        "6: power: Unknown power mode 'trubo'. Did you mean 'turbo'?",
        "7: targets: Unknown target 'hexagn'",
        "8: width: there is no value",
        "9: A case needs a workload",
        "10: workload: there is no file",
        "11: workload: Expected NAME=VALUE",
        "12: workload: No closing quotation",
    ]
    for line, start in zip(str(raised.value).splitlines(), expected, strict=True):
        assert line.startswith(f"suite.yaml:{start}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("cases: []", "has no cases"),
        ("cases: [add", "not valid YAML"),
        (
            "cases: [{workload: add, params: {a: &v [0,1,2,3,4,5,6,7,8,9], b: *v, c: *v, d: *v, e: *v, f: *v}}]",
            "100,000",
        ),
    ],
)
def test_a_suite_that_cannot_run_is_refused(text, message):
    with pytest.raises(hexrig.UsageError, match=message):
        load(text)


@pytest.mark.parametrize("name", ["operators", "networks"])
def test_the_shipped_suites_load(name):
    assert len(hexrig.load_suite(CONFIGS / f"{name}.yaml")) > 1


def test_a_case_may_be_longer_than_a_file_name():
    words = " ".join(f"parameter{n}=8" for n in range(30))
    assert load(f"cases: [add {words}]") == [f"add {words} (sim, hexagon)"]


@pytest.mark.parametrize(
    ("second", "difference"),
    [("b/blur.py", "folder"), ("{workload: a/blur.py, threads: 4}", "threads")],
)
def test_cases_whose_results_would_hide_each_other_are_refused(second, difference):
    for folder in map(Path, "ab"):
        folder.mkdir()
        (folder / "blur.py").touch()
    with pytest.raises(hexrig.UsageError, match=f":3: This blur.py .* line 2 only in its {difference},"):
        load(f"cases:\n- a/blur.py\n- {second}\n")
