import numpy as np
import pytest
import scipy.special
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.shape import Shape
from hexrig_kernels.softmax.arithmetic import FEW_CLASSES, MAX_CLASSES, softmax_reference
from hexrig_kernels.softmax.workload import softmax
from support.draws import draws
from support.operators import extreme_tensor, output_of, passing, steps_off

scales = st.floats(-8, 2).map(lambda power: 2**power)


def exact(logits, scale):
    return 256 * scipy.special.softmax(logits * scale, axis=-1)


@draws(2, 5)
@given(st.integers(1, 700), st.integers(1, 300), scales)
@example(1, 1, 1.0)
@example(127, 3, 0.02)
@example(129, 41, 0.1)
@example(2, 300, 0.3)  # from here on, rows lie in the lanes
@example(21, 700, 0.02)
@example(48, 100, 0.05)
@example(180, 130, 0.1)  # too many classes to keep their exponentials
@example(19_777, 2, 0.3)  # a row is cut into tasks
def test_any_shape(classes, rows, scale):
    workload = softmax(classes, rows, scale)
    logits = workload.inputs["input"].copy()
    logits[1::2] = extreme_tensor(Shape(classes, rows, 1))[0, 0, 1::2]
    assert steps_off(output_of(workload, input=logits), exact(logits, scale)) < 1


@pytest.mark.parametrize("classes", [2, FEW_CLASSES, FEW_CLASSES + 1, 1000, MAX_CLASSES])
@pytest.mark.parametrize("scale", [0.0, 0.001, 0.03, 0.06, 0.2, 12.0, 1e300])
def test_one_large_logit_among_many_small_ones_is_within_a_step(classes, scale):
    for level in range(256) if classes < 1000 else range(16, 255, 17):
        logits = np.full(classes, level, np.uint8)
        logits[0] = 255
        assert steps_off(softmax_reference(logits, scale), exact(logits, scale)) < 1


@settings(max_examples=200)
@given(st.integers(2, 2 * FEW_CLASSES), st.integers(1, 3), st.floats(-14, 5).map(lambda power: 2**power))
def test_the_arithmetic_is_within_a_step_at_any_scale(classes, leaders, scale):
    logits = np.arange(256, dtype=np.uint8).repeat(classes).reshape(256, classes)
    logits[:, :leaders] = 255
    assert steps_off(softmax_reference(logits, scale), exact(logits, scale)) < 0.9


@pytest.mark.parametrize("target", ["arm", "host"])
def test_many_short_rows_on_a_cpu(target):
    passing("softmax", {"classes": 21, "rows": 300}, target)


def test_the_most_classes_do_not_overflow_the_sum():
    logits = np.full((2, MAX_CLASSES), 255, np.uint8)
    logits[1, 1:] = 100
    assert steps_off(output_of(softmax(MAX_CLASSES, 2), input=logits), exact(logits, 0.08)) < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classes": 0}, "classes must be at least 1"),
        ({"classes": MAX_CLASSES + 1}, "classes must be at most"),
        ({"input_scale": -1}, "input_scale must be"),
    ],
)
def test_impossible_parameters_are_named(arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("softmax", arguments)
