"""The default tolerance of floats passes rounding, and hides no region of small values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hexrig
from hexrig.checking.nudges import Nudges
from hexrig.checking.rounding import default_tolerance
from hexrig.checking.validation import wrong_mask
from support.rounding_cases import FAULTS, right_computations, small_regions

REGIONS = small_regions(np.random.default_rng(0))


def wrong_cells(run, expect, *arguments):
    """Judges the function `run` by `expect`, which gets the same arguments as float64."""
    nudges = Nudges(
        {str(index): array for index, array in enumerate(arguments)},
        lambda inputs: {"out": expect(*(array.astype(float) for array in inputs.values()))},
        lambda inputs: {"out": run(*inputs.values())},
    )
    actual, expected = nudges.run(nudges.inputs)["out"], nudges.expect(nudges.inputs)["out"]
    return wrong_mask(actual, expected, default_tolerance(actual, expected, nudges, "out"))


@settings(max_examples=3)
@given(st.integers(0, 2**32))
def test_rounding_raises_no_alarm(seed):
    cases = right_computations(np.random.default_rng(seed))
    assert [name for name, (compute, *data) in cases.items() if wrong_cells(compute, compute, *data).any()] == []


@pytest.mark.parametrize("name", ["matmul 256", "Laplacian of flat parts", "Sobel of photograph"])
def test_rounding_passes_against_stored_values(name):
    compute, *data = right_computations(np.random.default_rng(0))[name]
    stored = compute(*(array.astype(float) for array in data))
    assert not wrong_cells(compute, lambda *_: stored, *data).any()


@settings(max_examples=100)
@given(
    st.sampled_from(list(REGIONS)),
    st.sampled_from(list(FAULTS)),
    st.integers(0, 25),
    st.permutations(range(3)),
    st.integers(0, 2**32),
)
def test_a_fault_in_small_values_is_found(region, fault, decades, order, seed):
    mask = REGIONS[region].transpose(order)

    def right(a):
        return a * np.where(mask, 10.0**-decades, 1).astype(a.dtype)

    def faulty(a):
        values = right(a)
        values[mask] = FAULTS[fault](values[mask])
        return values

    wrong = wrong_cells(faulty, right, np.random.default_rng(seed).standard_normal(mask.shape, np.float32))
    assert wrong[mask].mean() > 0.5
    assert not wrong[~mask].any()


def test_one_wrong_value_in_a_small_channel_is_found():
    expected = np.random.default_rng(0).random((500, 500, 3), np.float32) * np.float32([1, 1, 1e-7])
    actual = expected.copy()
    actual[7, 9, 2] = 0
    assert np.argwhere(wrong_mask(actual, expected, default_tolerance(actual, expected))).tolist() == [[7, 9, 2]]


def test_a_step_in_the_algorithm_does_not_excuse_a_fault():
    def right(a):
        return np.stack([a * 1e6, np.floor(a)])

    whole_numbers = np.arange(1, 500, dtype=np.float32)
    assert wrong_cells(lambda a: right(a) * np.float32([[1], [0.99]]), right, whole_numbers)[1].all()


def test_a_workload_may_give_each_cell_a_tolerance_after_the_run(generators):
    def judged(absolute):
        workload = hexrig.Workload(
            f"{generators}/indexing.py:indexing",
            inputs={"input": np.uint8([[1, 2, 3]])},
            reference=lambda input: input + np.array([0, 0, 2]),
            tolerance=lambda outputs: {"output": hexrig.Tolerance(np.array(absolute) * outputs["output"])},
        )
        result = hexrig.run(workload, target="host").result
        return result.status, result.validation.absolute

    assert judged([0, 0, 1]) == ("passed", 3)
    assert judged([9, 0, 0]) == ("failed", 9)
