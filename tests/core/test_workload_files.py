"""Generator files as people write and name them."""

import pytest

import hexrig

INCREMENT = """
from __future__ import annotations
import os
import halide as hl
import hexrig

@hl.generator(name="increment")
class Increment:
    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        x = hl.Var("x")
        g.output[x] = g.input[x] + STEP
"""


@pytest.fixture
def write(tmp_path):
    def written(ending, step="1"):
        (tmp_path / "own.py").write_text(INCREMENT.replace("STEP", step) + ending)
        return tmp_path / "own.py"

    return written


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("Increment", "workload = hexrig.Workload(Increment, reference=lambda input: input)"),
        ("increment", "check = hexrig.Workload('own.py', reference=lambda input: input)"),
        ("increment", "def workload(size: int = 1): return hexrig.Workload(Increment, reference=lambda input: input)"),
    ],
)
def test_naming_the_generator_keeps_its_reference(write, name, ending):
    result = hexrig.run(f"{write(ending)}:{name}", target="host").result
    assert (result.status, result.validation.against) == ("failed", "reference")


def test_an_environment_variable_that_a_generator_reads_counts(write, monkeypatch):
    path = write("", step="int(os.environ.get('INCREMENT_BY', 1))")
    assert hexrig.run(path, {"input": [10]}, target="host").outputs["output"] == [11]
    monkeypatch.setenv("INCREMENT_BY", "5")
    assert hexrig.run(path, {"input": [10]}, target="host").outputs["output"] == [15]


def test_a_file_that_a_generator_only_looks_for_counts(write, tmp_path):
    path = write("", step="int(os.path.exists('tuned'))")
    assert hexrig.run(path, {"input": [10]}, target="host").outputs["output"] == [10]
    (tmp_path / "tuned").touch()
    assert hexrig.run(path, {"input": [10]}, target="host").outputs["output"] == [11]


def test_a_script_in_a_package_imports_its_neighbour(write, tmp_path):
    (tmp_path / "__init__.py").touch()
    (tmp_path / "neighbour.py").write_text("STEP = 3")
    path = write("import neighbour", step="neighbour.STEP")
    assert hexrig.run(path, {"input": [10]}, target="host").outputs["output"] == [13]


def test_an_error_in_a_generator_shows_only_the_users_frames(write):
    with pytest.raises(hexrig.BuildError, match=r"(?s)'nowhere' is not defined.*own\.py\(14\): generate$"):
        hexrig.run(write("", step="nowhere"), target="host")


def test_an_annotation_that_cannot_be_read(write):
    with pytest.raises(hexrig.UsageError, match="'Path' is not defined"):
        hexrig.run(write("def workload(data: Path = None): return hexrig.Workload(Increment)"))


def test_an_unknown_target_feature_is_bad_usage(generators):
    with pytest.raises(hexrig.UsageError, match=r"no target feature 'strict_flaot'\. Did you mean 'strict_float'"):
        hexrig.run(generators / "blur.py", target="host-strict_flaot")


def test_an_export_spares_a_header_of_the_users(generators, tmp_path):
    for _ in range(2):
        hexrig.build(generators / "blur.py", output=tmp_path)
    (tmp_path / "Blur.h").write_text("#define RADIUS 1\n")
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        hexrig.build(generators / "blur.py", output=tmp_path)
    assert (tmp_path / "Blur.h").read_text() == "#define RADIUS 1\n"
