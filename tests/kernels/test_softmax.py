import numpy as np
import pytest
import scipy.special
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.shape import Shape
from hexrig_kernels.softmax import MAX_CLASSES, exponential_table, softmax_reference
from hexrig_kernels.workloads.softmax import softmax
from support.operators import extreme_tensor, output_of, steps_off

scales = st.floats(-8, 2).map(lambda power: 2**power)


def exact(logits, scale):
    return 256 * scipy.special.softmax(logits * scale, axis=-1)


@settings(max_examples=8)
@given(st.integers(1, 700), st.integers(1, 9), scales)
@example(1, 1, 1.0)
@example(24, 2, 0.02)
@example(25, 2, 0.02)
@example(127, 3, 0.02)
@example(129, 40, 0.1)
def test_any_shape(classes, rows, scale):
    workload = softmax(classes, rows, scale)
    logits = workload.inputs["input"].copy()
    logits[1::2] = extreme_tensor(Shape(classes, rows, 1))[0, 0, 1::2]
    assert steps_off(output_of(workload, input=logits), exact(logits, scale)) < 1


@pytest.mark.parametrize("classes", [2, 1000, MAX_CLASSES])
@pytest.mark.parametrize("scale", [0.0, 0.03, 0.06, 0.2])
def test_one_large_logit_among_many_small_ones_is_within_a_step(classes, scale):
    for level in range(0, 256, 17):
        logits = np.full(classes, level, np.uint8)
        logits[0] = 255
        assert steps_off(softmax_reference(logits, exponential_table(scale)), exact(logits, scale)) < 1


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
