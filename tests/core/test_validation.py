import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hexrig.checking.rounding import tolerance_for
from hexrig.checking.validation import compare, weakness
from hexrig.model.layouts import Layout, region_of
from hexrig.model.workload import Tolerance


@given(arrays.arrays(np.int16, arrays.array_shapes(min_dims=0, max_dims=4)), st.data())
def test_compare_counts_exactly_the_cells_beyond_the_tolerance(expected, data):
    errors = data.draw(arrays.arrays(np.int64, expected.shape, elements=st.integers(-3, 3)))
    mismatch = compare("out", np.asarray(expected + errors), expected, Tolerance(1), region_of(expected.shape[::-1]))
    wrong = np.argwhere(abs(errors) > 1)
    assert (mismatch and (mismatch.count, mismatch.first)) == (
        (len(wrong), wrong[0][::-1].tolist()) if len(wrong) else None
    )


def test_the_first_mismatch_is_found_beyond_the_first_chunk():
    expected = np.zeros((1000, 1000), np.uint8)
    actual = expected.copy()
    actual[900, 7] = actual[950, 1] = 1
    mismatch = compare("out", actual, expected, Tolerance(), (range(-1, 999), range(1000)))
    assert (mismatch.count, mismatch.first) == (2, [6, 900])


@pytest.mark.parametrize(
    ("actual", "expected", "right"),
    [
        (np.uint64(2**63 + 1), np.uint64(2**63), False),
        (np.uint8(0), np.int64(256), False),
        (np.float32("nan"), np.float32(1), False),
        (np.float32("nan"), np.float32("nan"), True),
        (np.float32("inf"), np.float32("-inf"), False),
        (np.float32(1.00001), np.float64(1), True),
        (np.float32(1.001), np.float64(1), False),
        (np.float32(1e-30), np.float32(2e-30), False),
    ],
)
def test_default_tolerances(actual, expected, right):
    actual, expected = np.array([actual]), np.array([expected])
    mismatch = compare("out", actual, expected, tolerance_for(None, actual, expected, None, "out"), region_of([1]))
    assert (mismatch is None) == right


def test_a_tolerance_does_not_round_large_integers():
    assert compare("out", np.array([2**62 + 100]), np.array([2**62]), Tolerance(1), region_of([1])).count == 1


def test_outputs_that_prove_nothing():
    assert "NaN" in weakness("out", np.full(9, np.nan))
    assert "is 7" in weakness("out", np.full(9, 7))
    assert weakness("out", np.arange(9, dtype=np.uint8)) is None


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 3)), max_size=3), st.sampled_from([None, 1, 3]))
def test_a_layout_keeps_its_cells_apart_from_its_spare_bytes(tmp_path_factory, sides, items):
    strides, span = [], 1
    for extent, gap in sides:
        strides.append(span + gap)
        span = strides[-1] * extent
    layout = Layout(region_of([extent for extent, _ in sides]), tuple(strides), np.dtype("<u2"), items)
    values = np.arange(1, np.prod(layout.shape, dtype=int) + 1, dtype="<u2").reshape(layout.shape)
    path = tmp_path_factory.getbasetemp() / "layout"
    layout.write(values, path)
    memory = np.fromfile(path, np.uint8)
    assert (layout.view(memory) == values).all()
    assert np.count_nonzero(memory.view("<u2") == 0) == layout.spare_cells
    assert layout.spare_cells_hold(memory, 0)
    assert layout.spare_cells_hold(memory, 1) == (layout.spare_cells == 0)
