"""A reference checks the whole output, in the right place, and is never dropped."""

import numpy as np
import pytest

import hexrig

IMAGE = np.random.default_rng(1).integers(0, 256, (10, 40), np.uint8)


@pytest.fixture
def indexing(generators):
    def run(kind, reference=None, arguments=(("input", IMAGE),), **fields):
        workload = hexrig.Workload(f"{generators}/indexing.py:indexing", reference=reference, **fields)
        return hexrig.attempt(workload, {"kind": kind, **dict(arguments)}, target="host")

    return run


@pytest.mark.parametrize("kind", ["left", "right"])
@pytest.mark.parametrize("arguments", [{}, {"input": IMAGE}, {"output": "40x10"}, {"input": IMAGE, "output": "40x10"}])
def test_an_index_that_is_off_by_one_does_not_pass_as_a_copy(indexing, kind, arguments):
    assert indexing(kind, lambda input: input, arguments).result.status != "passed"
    assert indexing("copy", lambda input: input, arguments).result.status == "passed"


@pytest.mark.parametrize(
    ("kind", "reference"),
    [("transposed", lambda input: input.T), ("enlarged", lambda input: input.repeat(2, 0).repeat(2, 1))],
)
def test_the_reference_sizes_the_output(indexing, kind, reference):
    calls = []
    run = indexing(kind, lambda input: calls.append(1) or reference(input))
    assert (run.result.status, len(calls)) == ("passed", 1)
    np.testing.assert_array_equal(run.outputs["output"], reference(IMAGE))


def test_every_bin_of_a_histogram_is_kept_and_checked(generators):
    source, counts = f"{generators}/indexing.py:histogram", np.bincount(IMAGE.ravel(), minlength=256)
    np.testing.assert_array_equal(hexrig.run(source, {"input": IMAGE}, target="host").outputs["counts"], counts)
    wrong = hexrig.Workload(source, reference=lambda: counts + (np.arange(256) == 200))
    assert hexrig.run(wrong, {"input": IMAGE}, target="host").result.validation.mismatches[0].first == [200]


@pytest.mark.parametrize(("edge", "status"), [("edge", "passed"), ("constant", "failed"), ("reflect", "failed")])
@pytest.mark.parametrize("arguments", [{}, {"output": "40x10"}])
def test_padding_does_not_stand_in_for_the_edge_of_a_reference(generators, edge, status, arguments):
    def blurred(input):
        np.testing.assert_array_equal(input, IMAGE)
        padded, (height, width) = np.pad(input.astype(int), 1, mode=edge), input.shape
        return sum(padded[y : y + height, x : x + width] for x in range(3) for y in range(3)) // 9

    workload = hexrig.Workload(generators / "blur.py", inputs={"input": IMAGE}, reference=blurred)
    assert hexrig.run(workload, arguments, pad=True).result.status == status
    with pytest.raises(hexrig.UsageError, match="needs 'input' to be 42x12"):
        hexrig.run(workload, arguments)


def test_sizes_that_the_pipeline_fixes(indexing):
    assert indexing("fixed", arguments={}).outputs["output"].shape == (8, 16)
    np.testing.assert_array_equal(
        indexing("four_rows", None, {"input": IMAGE[:3]}).outputs["output"], IMAGE[[0, 1, 2, 2]]
    )


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("fixed", {}, "refuses these buffers: 'input' is 40x10"),
        ("mirrored", {}, "--pad does not help"),
        ("copy", {"reference": lambda input: input[:5]}, r"shape \(5, 40\), but it is \(10, 40\)"),
        ("copy", {"reference": lambda input: input + 9j, "tolerance": 1}, "real numbers"),
        ("copy", {"reference": lambda input: None}, "returned nothing"),
        ("copy", {"tolerance": float("nan")}, "tolerance must be"),
        ("copy", {"review": lambda outputs: None}, "must return a hexrig.Review"),
        ("copy", {"c_sources": "extra.c"}, "c_sources is a list"),
        ("copy", {"outputs": {"output": [3.5, 2]}}, "Cannot read"),
        ("copy", {"params": {"colour": 1}}, "indexing.py has no generator parameter 'colour'"),
        ("copy", {"params": {"autoscheduler": "adams"}}, "no autoscheduler 'adams'"),
    ],
)
def test_slips_are_usage_errors(indexing, kind, fields, message):
    with pytest.raises(hexrig.UsageError, match=message):
        raise indexing(kind, **fields).error
